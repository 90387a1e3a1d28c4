# The pkg-config file of each library, made from what its CMake target asks its users to link. So a static library
# lists its private dependencies too, and `pkg-config --libs` is enough for either kind.

# Appends to `requires` and `libs` what a program needs beside this target's own file.
function(_consoomer_pkg_config_dependencies target)
    # A part of an imported target's name, and that library's name for pkg-config.
    set(modules
        CURL::=libcurl fmt::=fmt libmariadb::=libmariadb nlohmann_json::=nlohmann_json OpenSSL::Crypto=libcrypto
        OpenSSL::SSL=libssl PostgreSQL::=libpq prometheus-cpp::core=prometheus-cpp-core rabbitmq::=librabbitmq
        spdlog::=spdlog SQLite::=sqlite3 yaml-cpp=yaml-cpp)
    get_property(items TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
    list(TRANSFORM items REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1")
    foreach(item IN LISTS items)
        set(module "")
        foreach(entry IN LISTS modules)
            string(REGEX MATCH "^(.+)=(.+)$" entry ${entry})
            set(candidate ${CMAKE_MATCH_2})
            if(item MATCHES "${CMAKE_MATCH_1}")
                set(module ${candidate})
            endif()
        endforeach()
        set(imported TRUE)
        if(TARGET ${item})
            get_property(imported TARGET ${item} PROPERTY IMPORTED)
            get_property(type TARGET ${item} PROPERTY TYPE)
        endif()

        if(item STREQUAL "consoomer::consoomer")
            list(APPEND requires "consoomer = ${CONSOOMER_VERSION}")
        elseif(item MATCHES "^consoomer::(.+)$")
            list(APPEND requires "consoomer-${CMAKE_MATCH_1} = ${CONSOOMER_VERSION}")
        elseif(NOT imported)
            # It was fetched, and is installed beside us. Its own .pc file would not survive a move.
            if(NOT type STREQUAL "INTERFACE_LIBRARY")
                list(APPEND libs "-l$<TARGET_LINKER_FILE_BASE_NAME:${item}>")
            endif()
            _consoomer_pkg_config_dependencies(${item})
        elseif(module)
            list(APPEND requires ${module})
        elseif(item STREQUAL "Threads::Threads" AND NOT MSVC)
            list(APPEND libs -pthread)
        elseif(item STREQUAL "civetweb::civetweb")
            list(APPEND libs -lcivetweb) # Debian has no .pc file for it
        elseif(item MATCHES "^[A-Za-z0-9_]+$")
            list(APPEND libs -l${item})
        elseif(item MATCHES "^-")
            list(APPEND libs ${item})
        endif()
    endforeach()
    set(requires ${requires} PARENT_SCOPE)
    set(libs ${libs} PARENT_SCOPE)
endfunction()

# Installs consoomer.pc for the core, and consoomer-NAME.pc for another part.
function(consoomer_install_pkg_config target)
    string(REPLACE "_" "-" name ${target})
    set(requires "")
    set(libs "-l$<TARGET_LINKER_FILE_BASE_NAME:${target}>")
    _consoomer_pkg_config_dependencies(${target})
    list(REMOVE_DUPLICATES requires)
    list(JOIN requires ", " requires)
    # A linker reads static libraries from left to right, so the last mention is the one to keep.
    list(REVERSE libs)
    list(REMOVE_DUPLICATES libs)
    list(REVERSE libs)
    list(JOIN libs " " libs)
    get_property(definitions TARGET ${target} PROPERTY INTERFACE_COMPILE_DEFINITIONS)
    list(TRANSFORM definitions PREPEND -D)
    string(JOIN " " cflags "-I\${includedir}" ${definitions} ${CONSOOMER_STANDARD_LIBRARY_FLAGS})

    file(RELATIVE_PATH prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
    string(REGEX REPLACE "/$" "" prefix "${prefix}")
    file(RELATIVE_PATH libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
    file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
    string(CONFIGURE [[
prefix=${pcfiledir}/@prefix@
libdir=${prefix}/@libdir@
includedir=${prefix}/@includedir@

Name: @name@
Description: @PROJECT_DESCRIPTION@
Version: @CONSOOMER_VERSION@
Requires: @requires@
Cflags: @cflags@
Libs: -L${libdir} @libs@
]] content @ONLY)
    # The names of fetched libraries depend on the configuration.
    set(file ${CMAKE_CURRENT_BINARY_DIR}/package/pkgconfig-$<CONFIG>/${name}.pc)
    file(GENERATE OUTPUT ${file} CONTENT "${content}")
    install(FILES ${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
