# Every dependency, with its oldest supported version and its pinned release.

include(${CMAKE_CURRENT_LIST_DIR}/providers.cmake)

# consoomer_link(<target> PUBLIC|PRIVATE|INTERFACE <name>...)
#
# target_link_libraries() that also knows the dependencies by these names:
#   asio  Catch2  civetweb  CLI11  fmt  libcurl  libmariadb  libpq  nlohmann_json  OpenSSL  prometheus-cpp
#   prometheus-cpp-pull  program-asio  rabbitmq-c  spdlog  SQLite3  Threads  yaml-cpp
function(consoomer_link target scope)
    foreach(name IN LISTS ARGN)
        set(provided ${name})
        set(package "")
        string(MAKE_C_IDENTIFIER "_consoomer_provide_${name}" provider)
        if(COMMAND ${provider})
            cmake_language(CALL ${provider})
        endif()
        target_link_libraries(${target} ${scope} ${provided})
        # What find_package(consoomer) has to load before this target.
        set_property(TARGET ${target} APPEND PROPERTY CONSOOMER_PACKAGES ${package})
        if(name MATCHES "^consoomer(::|_)(.+)$")
            set_property(TARGET ${target} APPEND PROPERTY CONSOOMER_COMPONENTS ${CMAKE_MATCH_2})
        endif()
    endforeach()
endfunction()

macro(_consoomer_provide_Threads)
    _consoomer_find_on_system(Threads Threads::Threads)
endmacro()

macro(_consoomer_provide_OpenSSL)
    _consoomer_find_on_system(OpenSSL OpenSSL::SSL OpenSSL::Crypto)
endmacro()

macro(_consoomer_provide_libcurl)
    _consoomer_find_on_system(CURL CURL::libcurl)
endmacro()

macro(_consoomer_provide_libmariadb)
    list(PREPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    _consoomer_find_on_system(libmariadb libmariadb::libmariadb)
endmacro()

macro(_consoomer_provide_libpq)
    _consoomer_find_on_system(PostgreSQL PostgreSQL::PostgreSQL)
endmacro()

macro(_consoomer_provide_SQLite3)
    _consoomer_find_on_system(SQLite3 SQLite::SQLite3)
    # CMake 4.3 renames the target and warns of the old name. An installation may be used with either CMake.
    set(provided $<IF:$<TARGET_EXISTS:SQLite3::SQLite3>,SQLite3::SQLite3,SQLite::SQLite3>)
endmacro()

macro(_consoomer_provide_rabbitmq_c)
    _consoomer_find_or_fetch(rabbitmq-c TARGETS rabbitmq::rabbitmq rabbitmq::rabbitmq-static
        # v0.16.0, and the later fixes to amqp_decode_properties and amqp_decode_bytes (GHSA-jgjf-7fwf-f3c7)
        GITHUB alanxz/rabbitmq-c COMMIT 1bb1b9b1b7bc69eede6295e95fa9527c731f0798
        SET BUILD_STATIC_LIBS=ON INSTALL_STATIC_LIBS=ON ENABLE_SSL_SUPPORT=OFF
            BUILD_API_DOCS=OFF BUILD_EXAMPLES=OFF BUILD_TOOLS=OFF)
endmacro()

macro(_consoomer_provide_fmt)
    _consoomer_find_or_fetch(fmt VERSION 9 TARGETS fmt::fmt
        GITHUB fmtlib/fmt COMMIT 407c905e45ad75fc29bf0f9bb7c5c2fd3475976f # 12.1.0
        SET FMT_INSTALL=ON)
endmacro()

macro(_consoomer_provide_spdlog)
    _consoomer_provide_fmt()
    _consoomer_find_or_fetch(spdlog VERSION 1.10 TARGETS spdlog::spdlog
        GITHUB gabime/spdlog COMMIT 79524ddd08a4ec981b7fea76afd08ee05f83755d # v1.17.0
        SET SPDLOG_FMT_EXTERNAL=ON SPDLOG_INSTALL=ON)
endmacro()

macro(_consoomer_provide_nlohmann_json)
    _consoomer_find_or_fetch(nlohmann_json VERSION 3.11 TARGETS nlohmann_json::nlohmann_json
        GITHUB nlohmann/json COMMIT 9cca280a4d0ccf0c08f47a99aa71d1b0e52f8d03 # v3.11.3
        SET JSON_Install=ON)
endmacro()

macro(_consoomer_provide_yaml_cpp)
    _consoomer_find_or_fetch(yaml-cpp VERSION 0.7 TARGETS yaml-cpp::yaml-cpp yaml-cpp
        GITHUB jbeder/yaml-cpp COMMIT 56e3bb550c91fd7005566f19c079cb7a503223cf # 0.9.0
        SET YAML_CPP_BUILD_TOOLS=OFF YAML_CPP_DISABLE_UNINSTALL=ON YAML_CPP_INSTALL=ON)
endmacro()

macro(_consoomer_provide_CLI11)
    _consoomer_find_or_fetch(CLI11 VERSION 2.1 TARGETS CLI11::CLI11 BUILD_ONLY
        GITHUB CLIUtils/CLI11 COMMIT 37bb6edc5317e99af72ef48405e65d9ca5218861) # v2.6.2
endmacro()

macro(_consoomer_provide_prometheus_cpp)
    _consoomer_find_or_fetch(prometheus-cpp TARGETS prometheus-cpp::core prometheus-cpp::pull
        GITHUB jupp0r/prometheus-cpp COMMIT e5fada43131d251e9c4786b04263ce98b6767ba5 # v1.3.0
        SUBMODULES 3rdparty/civetweb
        SET ENABLE_PULL=ON ENABLE_PUSH=OFF ENABLE_COMPRESSION=OFF ENABLE_TESTING=OFF)
endmacro()

macro(_consoomer_provide_prometheus_cpp_pull)
    _consoomer_provide_prometheus_cpp()
    set(provided prometheus-cpp::pull)
endmacro()

# Its own build would bring CPack and CTest into the parent's, and the library is one file that also compiles as C++.
macro(_consoomer_provide_civetweb)
    if(NOT TARGET civetweb::civetweb AND NOT CONSOOMER_FETCH STREQUAL "always")
        find_package(civetweb CONFIG QUIET)
    endif()
    _consoomer_first_target(civetweb::civetweb)
    if(provided)
        set(package civetweb)
    else()
        _consoomer_download(consoomer_civetweb civetweb/civetweb d7ba35bbb649209c66e582d5a0244ba988a15159) # v1.16
        target_sources(${target} PRIVATE ${source_dir}/src/civetweb.c)
        target_include_directories(${target} SYSTEM PRIVATE ${source_dir}/include)
        set_source_files_properties(${source_dir}/src/civetweb.c PROPERTIES LANGUAGE CXX SKIP_UNITY_BUILD_INCLUSION ON
            COMPILE_OPTIONS -w COMPILE_DEFINITIONS "NO_CGI;NO_FILES;NO_SSL;USE_IPV6")
        _consoomer_provide_Threads()
    endif()
endmacro()

# Comes with main(). Not every package of Catch2 2 has that as a library.
macro(_consoomer_provide_Catch2)
    _consoomer_find_or_fetch(Catch2 TARGETS Catch2::Catch2WithMain consoomer_catch_main Catch2::Catch2 BUILD_ONLY
        GITHUB catchorg/Catch2 COMMIT fa43b77429ba76c462b1898d6cd2f2d7a9416b14 # v3.7.1
        SET CMAKE_CXX_STANDARD=20)
    if(provided STREQUAL "Catch2::Catch2")
        file(CONFIGURE OUTPUT catch_main.cpp CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
        add_library(consoomer_catch_main STATIC ${CMAKE_CURRENT_BINARY_DIR}/catch_main.cpp)
        target_link_libraries(consoomer_catch_main PUBLIC Catch2::Catch2)
        set(provided consoomer_catch_main)
    endif()
endmacro()

# The same Asio under its own names, as a program that includes consoomer/asio.hpp has it. For our tests and examples.
macro(_consoomer_provide_program_asio)
    _consoomer_provide_asio()
    if(NOT TARGET consoomer_program_asio)
        add_library(consoomer_program_asio INTERFACE)
        target_include_directories(consoomer_program_asio SYSTEM INTERFACE
            $<TARGET_PROPERTY:consoomer_renamed_asio,INTERFACE_INCLUDE_DIRECTORIES>)
        # Asio 1.22 does not know that Clang has coroutines.
        target_compile_definitions(consoomer_program_asio INTERFACE ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)
        target_link_libraries(consoomer_program_asio INTERFACE "$<$<PLATFORM_ID:Windows>:mswsock;ws2_32>")
    endif()
    set(provided consoomer_program_asio)
endmacro()

# Asio is header-only, so a program that uses another version would get a mix of the two at link time. Ours lives under
# other names.
macro(_consoomer_provide_asio)
    if(NOT TARGET consoomer_renamed_asio)
        add_library(consoomer_renamed_asio INTERFACE)
        find_path(CONSOOMER_ASIO_INCLUDE_DIR asio.hpp DOC "The folder that holds standalone Asio's asio.hpp")
        _consoomer_first_target(asio::asio asio)
        if(provided)
            target_include_directories(consoomer_renamed_asio SYSTEM INTERFACE
                $<TARGET_PROPERTY:${provided},INTERFACE_INCLUDE_DIRECTORIES>)
        elseif(CONSOOMER_ASIO_INCLUDE_DIR AND NOT CONSOOMER_FETCH STREQUAL "always")
            target_include_directories(consoomer_renamed_asio SYSTEM INTERFACE ${CONSOOMER_ASIO_INCLUDE_DIR})
        else()
            _consoomer_download(consoomer_asio chriskohlhoff/asio 03cf5f86a780dd102f1cdd3a59d1244d12143e46) # 1.38.0
            target_include_directories(consoomer_renamed_asio SYSTEM INTERFACE ${source_dir}/include)
        endif()
        set(global_names
            asio asio_detail_posix_thread_function asio_signal_handler
            asio_prefer_fn asio_query_fn asio_require_fn asio_require_concept_fn)
        foreach(operation bulk_execute connect execute schedule set_done set_error set_value start submit)
            list(APPEND global_names asio_execution_${operation}_fn)
        endforeach()
        list(TRANSFORM global_names REPLACE "^(.+)$" "\\1=consoomer_\\1" OUTPUT_VARIABLE renames)
        target_compile_definitions(consoomer_renamed_asio INTERFACE ASIO_STANDALONE ASIO_DISABLE_CO_AWAIT ${renames})
        if(WIN32)
            # A completion port for one thread counts a caller that has polled and is now busy in a handler, and would
            # not wake the I/O thread for the heartbeats.
            target_compile_definitions(consoomer_renamed_asio INTERFACE ASIO_DISABLE_IOCP)
        endif()
    endif()
    set(provided $<BUILD_INTERFACE:consoomer_renamed_asio>)
endmacro()
