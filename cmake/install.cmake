# The install component consoomer_runtime has what the program needs to run. cpack.cmake packages it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/pkg-config.cmake)

# Lets an installed target in this folder find our shared libraries, wherever the installation is moved.
function(_consoomer_set_install_rpath target folder)
    if(BUILD_SHARED_LIBS AND NOT DEFINED CMAKE_INSTALL_RPATH)
        set(origin "$ORIGIN")
        if(APPLE)
            set(origin "@loader_path")
        endif()
        file(RELATIVE_PATH libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
        string(JOIN "/" rpath ${origin} ${libraries})
        set_target_properties(${target} PROPERTIES INSTALL_RPATH "${rpath}")
    endif()
endfunction()

function(consoomer_install_program target)
    _consoomer_set_install_rpath(${target} ${CMAKE_INSTALL_FULL_BINDIR})
    install(TARGETS ${target} COMPONENT consoomer_runtime)
endfunction()

# Each library is a component with a file of its own, so a user of the core needs none of the others' dependencies.
function(_consoomer_install_component target destination)
    get_property(name TARGET ${target} PROPERTY EXPORT_NAME)
    get_property(components TARGET ${target} PROPERTY CONSOOMER_COMPONENTS)
    get_property(packages TARGET ${target} PROPERTY CONSOOMER_PACKAGES)
    list(REMOVE_DUPLICATES packages)
    _consoomer_set_install_rpath(${target} ${CMAKE_INSTALL_FULL_LIBDIR})
    install(TARGETS ${target} EXPORT ${name}-targets
        RUNTIME COMPONENT consoomer_runtime
        LIBRARY COMPONENT consoomer_runtime NAMELINK_COMPONENT ${CMAKE_INSTALL_DEFAULT_COMPONENT_NAME}
        ARCHIVE
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT ${name}-targets NAMESPACE consoomer:: DESTINATION ${destination})
    configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/component.cmake.in package/${name}-component.cmake @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/package/${name}-component.cmake DESTINATION ${destination})
endfunction()

function(consoomer_install_package)
    set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/consoomer)
    get_property(libraries GLOBAL PROPERTY CONSOOMER_LIBRARIES)
    foreach(target IN LISTS libraries)
        _consoomer_install_component(${target} ${destination})
        consoomer_install_pkg_config(${target})
    endforeach()

    set(version_file ${CMAKE_CURRENT_BINARY_DIR}/package/consoomer-config-version.cmake)
    # Programs written for an earlier 0.x still compile, so a request for one is met.
    write_basic_package_version_file(${version_file} VERSION ${CONSOOMER_VERSION} COMPATIBILITY SameMajorVersion)
    install(FILES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/consoomer-config.cmake ${version_file} DESTINATION ${destination})
    if(CONSOOMER_WITH_MYSQL)
        install(FILES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Findlibmariadb.cmake DESTINATION ${destination})
    endif()
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/consoomer TYPE INCLUDE)
    if(CONSOOMER_WITH_PROMETHEUS)
        install(DIRECTORY ${PROJECT_SOURCE_DIR}/monitoring DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/consoomer
            COMPONENT consoomer_runtime)
    endif()
    install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/consoomer
        COMPONENT consoomer_runtime)
endfunction()
