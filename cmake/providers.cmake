# How a dependency is obtained: the parent build's target if there is one, else the system's package, else a pinned
# release. CONSOOMER_FETCH can rule out either of the last two. Each of these sets `provided` to the targets to link,
# and `package` to their name for find_package().

include(FetchContent)

macro(_consoomer_first_target)
    set(provided "")
    foreach(candidate ${ARGN})
        if(NOT provided AND TARGET ${candidate})
            set(provided ${candidate})
        endif()
    endforeach()
endmacro()

# Sets `source_dir` and `binary_dir`, without adding the project to the build. Further arguments name the git
# submodules that it needs.
function(_consoomer_download name repository commit)
    string(REGEX REPLACE "^consoomer_" "" dependency ${name})
    if(CONSOOMER_FETCH STREQUAL "never")
        message(FATAL_ERROR "consoomer needs ${dependency}, which was not found in a version that it supports. Install "
            "it, or add its folder to CMAKE_PREFIX_PATH, or set CONSOOMER_FETCH to 'missing' to have it downloaded.")
    endif()
    message(STATUS "consoomer: taking ${dependency} from github.com/${repository}")
    FetchContent_Declare(${name}
        GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${commit} GIT_SUBMODULES "${ARGN}"
        SOURCE_SUBDIR do-not-add)
    FetchContent_MakeAvailable(${name})
    FetchContent_GetProperties(${name} SOURCE_DIR source_dir BINARY_DIR binary_dir)
    # A package of the program must carry the licences of what was compiled into it.
    if(PROJECT_IS_TOP_LEVEL AND CONSOOMER_INSTALL AND NOT name STREQUAL "Catch2")
        file(GLOB licences ${source_dir}/LICENSE*)
        list(FILTER licences EXCLUDE REGEX "/LICENSES$")
        install(FILES ${licences} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/consoomer/third-party/${dependency}
            COMPONENT consoomer_runtime)
    endif()
    set(source_dir ${source_dir} PARENT_SCOPE)
    set(binary_dir ${binary_dir} PARENT_SCOPE)
endfunction()

# Adds a downloaded project as static libraries, with the given NAME=VALUE options. Several of them force a build type
# or cache options such as BUILD_SHARED_LIBS, which would reach the parent build, so that is undone.
function(_consoomer_add_downloaded source_dir binary_dir install)
    set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
    set(BUILD_SHARED_LIBS OFF)
    set(BUILD_TESTING OFF)
    # spdlog includes CPack, which would replace the configuration of the parent's own packages.
    set(CPACK_OUTPUT_CONFIG_FILE ${binary_dir}/CPackConfig.cmake)
    set(CPACK_SOURCE_OUTPUT_CONFIG_FILE ${binary_dir}/CPackSourceConfig.cmake)
    foreach(setting IN LISTS ARGN)
        string(REPLACE "=" ";" name_and_value ${setting})
        set(${name_and_value})
    endforeach()

    set(build_type "$CACHE{CMAKE_BUILD_TYPE}")
    get_property(entries_before DIRECTORY PROPERTY CACHE_VARIABLES)
    if(install)
        add_subdirectory(${source_dir} ${binary_dir})
    else()
        add_subdirectory(${source_dir} ${binary_dir} EXCLUDE_FROM_ALL)
    endif()

    if(DEFINED CACHE{CMAKE_BUILD_TYPE})
        set_property(CACHE CMAKE_BUILD_TYPE PROPERTY VALUE "${build_type}")
    endif()
    get_property(entries DIRECTORY PROPERTY CACHE_VARIABLES)
    list(REMOVE_ITEM entries ${entries_before})
    list(FILTER entries EXCLUDE REGEX "^CMAKE_C_")
    foreach(entry IN LISTS entries)
        get_property(type CACHE ${entry} PROPERTY TYPE)
        if(type MATCHES "^(BOOL|STRING|PATH)$" OR entry MATCHES "^CMAKE_PROJECT_VERSION")
            unset(${entry} CACHE)
        endif()
    endforeach()
endfunction()

# Keeps our warnings away from the headers of these targets.
function(_consoomer_treat_as_system)
    foreach(target IN LISTS ARGN)
        if(TARGET ${target})
            get_property(aliased TARGET ${target} PROPERTY ALIASED_TARGET)
            if(aliased)
                set(target ${aliased})
            endif()
            get_property(folders TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
            set_property(TARGET ${target} APPEND PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES ${folders})
        endif()
    endforeach()
endfunction()

# _consoomer_find_or_fetch(<package> TARGETS <target>... GITHUB <repository> COMMIT <hash>
#                          [VERSION <oldest>] [SET <NAME=VALUE>...] [SUBMODULES <path>...] [BUILD_ONLY])
#
# The first of TARGETS that exists is the one to link. What was fetched is installed with us, unless it is BUILD_ONLY.
function(_consoomer_find_or_fetch name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "BUILD_ONLY" "VERSION;GITHUB;COMMIT" "TARGETS;SET;SUBMODULES")
    _consoomer_first_target(${arg_TARGETS})
    if(NOT provided AND NOT CONSOOMER_FETCH STREQUAL "always")
        find_package(${name} ${arg_VERSION} CONFIG QUIET)
        _consoomer_first_target(${arg_TARGETS})
    endif()
    if(NOT provided)
        _consoomer_download(${name} ${arg_GITHUB} ${arg_COMMIT} ${arg_SUBMODULES})
        # If the parent had declared it to FetchContent, its own version has just been added.
        _consoomer_first_target(${arg_TARGETS})
    endif()
    if(NOT provided)
        set(install ${CONSOOMER_INSTALL})
        if(arg_BUILD_ONLY)
            set(install OFF)
        endif()
        _consoomer_add_downloaded(${source_dir} ${binary_dir} ${install} ${arg_SET})
        _consoomer_treat_as_system(${arg_TARGETS})
        _consoomer_first_target(${arg_TARGETS})
    endif()
    set(provided ${provided} PARENT_SCOPE)
    set(package ${name} PARENT_SCOPE)
endfunction()

# For what is never fetched, because the system's security updates must reach it.
macro(_consoomer_find_on_system name first_target)
    if(NOT TARGET ${first_target})
        find_package(${name} REQUIRED)
    endif()
    set(provided ${first_target} ${ARGN})
    set(package ${name})
endmacro()
