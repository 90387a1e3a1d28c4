# Each dependency comes from the parent build's target if there is one, else from the system, else from a pinned release.

include(FetchContent)

# consoomer_link(<target> PUBLIC|PRIVATE|INTERFACE <name>...)
#
# target_link_libraries() that also knows the dependencies by these names:
#   asio  Catch2  CLI11  fmt  libpq  nlohmann_json  OpenSSL  prometheus-cpp  prometheus-cpp-pull  rabbitmq-c  spdlog
#   SQLite3  Threads  yaml-cpp
function(consoomer_link target scope)
    foreach(name IN LISTS ARGN)
        string(MAKE_C_IDENTIFIER "_consoomer_provide_${name}" provider)
        if(COMMAND ${provider})
            cmake_language(CALL ${provider})
            target_link_libraries(${target} ${scope} ${provided})
        else()
            target_link_libraries(${target} ${scope} ${name})
        endif()
    endforeach()
endfunction()

# Sets `provided` to the first of the given targets that exists.
macro(_consoomer_first_target)
    set(provided "")
    foreach(candidate ${ARGN})
        if(NOT provided AND TARGET ${candidate})
            set(provided ${candidate})
        endif()
    endforeach()
endmacro()

# Downloads a pinned commit and sets `source_dir` and `binary_dir`, without adding the project to the build.
function(_consoomer_download package repository commit)
    message(STATUS "consoomer: ${package} is not installed; using github.com/${repository}")
    FetchContent_Declare(${package}
        GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${commit} SOURCE_SUBDIR do-not-add ${ARGN})
    FetchContent_MakeAvailable(${package})
    FetchContent_GetProperties(${package} SOURCE_DIR source_dir BINARY_DIR binary_dir)
    set(source_dir ${source_dir} PARENT_SCOPE)
    set(binary_dir ${binary_dir} PARENT_SCOPE)
endfunction()

# Sets `provided` to one of TARGETS. SET lists the NAME=VALUE options of the pinned release.
function(_consoomer_find_or_fetch package)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "VERSION;GITHUB;COMMIT" "TARGETS;SET")
    _consoomer_first_target(${arg_TARGETS})
    if(NOT provided)
        find_package(${package} ${arg_VERSION} CONFIG QUIET)
        _consoomer_first_target(${arg_TARGETS})
    endif()
    if(NOT provided)
        _consoomer_download(${package} ${arg_GITHUB} ${arg_COMMIT})
        set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
        foreach(setting IN LISTS arg_SET)
            string(REPLACE "=" ";" setting ${setting})
            set(${setting})
        endforeach()
        add_subdirectory(${source_dir} ${binary_dir} EXCLUDE_FROM_ALL)
        _consoomer_first_target(${arg_TARGETS})
    endif()
    set(provided ${provided} PARENT_SCOPE)
endfunction()

macro(_consoomer_find_on_system package)
    if(NOT TARGET ${ARGV1})
        find_package(${package} REQUIRED)
    endif()
    set(provided ${ARGN})
endmacro()

macro(_consoomer_provide_Threads)
    _consoomer_find_on_system(Threads Threads::Threads)
endmacro()

macro(_consoomer_provide_OpenSSL)
    _consoomer_find_on_system(OpenSSL OpenSSL::SSL OpenSSL::Crypto)
endmacro()

macro(_consoomer_provide_libpq)
    _consoomer_find_on_system(PostgreSQL PostgreSQL::PostgreSQL)
endmacro()

macro(_consoomer_provide_SQLite3)
    _consoomer_find_on_system(SQLite3 SQLite::SQLite3)
endmacro()

macro(_consoomer_provide_rabbitmq_c)
    _consoomer_find_or_fetch(rabbitmq-c TARGETS rabbitmq::rabbitmq rabbitmq::rabbitmq-static
        GITHUB alanxz/rabbitmq-c COMMIT 800d57c9ca7352181167ec3c6aba66b8518c321c) # v0.16.0
endmacro()

macro(_consoomer_provide_fmt)
    _consoomer_find_or_fetch(fmt TARGETS fmt::fmt
        GITHUB fmtlib/fmt COMMIT 407c905e45ad75fc29bf0f9bb7c5c2fd3475976f) # 12.1.0
endmacro()

macro(_consoomer_provide_spdlog)
    _consoomer_find_or_fetch(spdlog TARGETS spdlog::spdlog
        GITHUB gabime/spdlog COMMIT 7c02e204c92545f869e2f04edaab1f19fe8b19fd) # v1.13.0
endmacro()

macro(_consoomer_provide_Catch2)
    _consoomer_find_or_fetch(Catch2 TARGETS Catch2::Catch2WithMain
        GITHUB catchorg/Catch2 COMMIT fa43b77429ba76c462b1898d6cd2f2d7a9416b14) # v3.7.1
endmacro()

macro(_consoomer_provide_nlohmann_json)
    _consoomer_find_or_fetch(nlohmann_json TARGETS nlohmann_json::nlohmann_json GITHUB nlohmann/json COMMIT v3.11.3)
endmacro()

macro(_consoomer_provide_yaml_cpp)
    _consoomer_find_or_fetch(yaml-cpp TARGETS yaml-cpp::yaml-cpp yaml-cpp GITHUB jbeder/yaml-cpp COMMIT 0.8.0)
endmacro()

macro(_consoomer_provide_CLI11)
    _consoomer_find_or_fetch(CLI11 TARGETS CLI11::CLI11 GITHUB CLIUtils/CLI11 COMMIT v2.4.2)
endmacro()

macro(_consoomer_provide_prometheus_cpp)
    _consoomer_find_or_fetch(prometheus-cpp TARGETS prometheus-cpp::core GITHUB jupp0r/prometheus-cpp COMMIT v1.3.0)
endmacro()

macro(_consoomer_provide_prometheus_cpp_pull)
    _consoomer_provide_prometheus_cpp()
    set(provided prometheus-cpp::pull)
endmacro()

# Asio is header-only, so a program that uses another version would get a mix of the two at link time. Ours lives under
# other names.
macro(_consoomer_provide_asio)
    if(NOT TARGET consoomer_renamed_asio)
        add_library(consoomer_renamed_asio INTERFACE)
        find_path(CONSOOMER_ASIO_INCLUDE_DIR asio.hpp DOC "The folder that holds standalone Asio's asio.hpp")
        if(CONSOOMER_ASIO_INCLUDE_DIR)
            target_include_directories(consoomer_renamed_asio SYSTEM INTERFACE ${CONSOOMER_ASIO_INCLUDE_DIR})
        else()
            _consoomer_download(consoomer_asio chriskohlhoff/asio 03cf5f86a780dd102f1cdd3a59d1244d12143e46) # 1.38.0
            target_include_directories(consoomer_renamed_asio SYSTEM INTERFACE ${source_dir}/include)
        endif()
        target_compile_definitions(consoomer_renamed_asio INTERFACE
            ASIO_STANDALONE
            ASIO_DISABLE_CO_AWAIT
            asio=consoomer_asio
            asio_detail_posix_thread_function=consoomer_asio_detail_posix_thread_function
            asio_signal_handler=consoomer_asio_signal_handler)
    endif()
    set(provided $<BUILD_INTERFACE:consoomer_renamed_asio>)
endmacro()
