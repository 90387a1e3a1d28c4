# How consoomer's own libraries and programs are built. LINK, PUBLIC and PRIVATE take what consoomer_link() takes.

include(${CMAKE_CURRENT_LIST_DIR}/standard_library.cmake)

# The folder in src/platform, and in others that follow its layout, with this system's sources.
if(WIN32)
    set(CONSOOMER_PLATFORM windows)
    # The libraries share a thread_local variable, which a DLL cannot export.
    if(BUILD_SHARED_LIBS)
        message(FATAL_ERROR "consoomer builds only static libraries on Windows. Configure with -DBUILD_SHARED_LIBS=OFF, "
            "or set(BUILD_SHARED_LIBS OFF) before you add it to your project.")
    endif()
else()
    set(CONSOOMER_PLATFORM posix)
endif()

# C++20 and our warnings, which stay private to the target.
function(consoomer_configure_target target)
    target_compile_features(${target} PUBLIC cxx_std_20)
    if(CONSOOMER_STANDARD_LIBRARY_FLAGS)
        target_compile_options(${target} PUBLIC $<$<COMPILE_LANGUAGE:CXX>:${CONSOOMER_STANDARD_LIBRARY_FLAGS}>)
    endif()
    set_target_properties(${target} PROPERTIES
        CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF COMPILE_WARNING_AS_ERROR ${CONSOOMER_WARNINGS_AS_ERRORS})
    # Most of a file's compile time goes to the headers that its neighbours include too.
    if(NOT DEFINED CMAKE_UNITY_BUILD)
        set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
    endif()
    if(WIN32)
        target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00)
    endif()
    if(MSVC)
        target_compile_options(${target} PRIVATE /W4 /permissive- /utf-8 /bigobj /Zc:__cplusplus
            $<$<CXX_COMPILER_ID:MSVC>:/Zc:preprocessor>)
        # It would have its own functions used in place of the standard's, such as std::getenv.
        target_compile_definitions(${target} PRIVATE _CRT_SECURE_NO_WARNINGS)
    else()
        _consoomer_set_gnu_options(${target})
    endif()
endfunction()

function(_consoomer_set_gnu_options target)
    if(MINGW)
        target_compile_options(${target} PRIVATE -Wa,-mbig-obj)
    endif()
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
    # When optimising, GCC 12 sees an overlap in "text" + std::string (its bug 105329).
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
        target_compile_options(${target} PRIVATE -Wno-restrict)
    endif()
    # Clang 19 warns of a deprecated call inside the std::stable_sort of libstdc++ 12. GCC still checks our own code.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
    # ThreadSanitizer cannot see Asio's fences, which can only make it report more.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endfunction()

function(_consoomer_hide_symbols target)
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# consoomer_add_library(<name> SOURCES <file>... [PUBLIC <name>...] [PRIVATE <name>...])
#
# The installed library consoomer::<name>, whose real target is consoomer_<name>, or plain consoomer for the core.
function(consoomer_add_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
    set(target consoomer_${name})
    if(name STREQUAL "consoomer")
        set(target consoomer)
    endif()
    add_library(${target} ${arg_SOURCES})
    # For the tests of its insides, which a shared library hides.
    add_library(${target}_internals INTERFACE)
    target_include_directories(${target}_internals INTERFACE ${PROJECT_SOURCE_DIR}/src)
    if(BUILD_SHARED_LIBS)
        _consoomer_hide_symbols(${target})
        set_target_properties(${target} PROPERTIES SOVERSION ${CONSOOMER_SOVERSION})
        target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:consoomer_common>)
        if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
            target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
        endif()
        target_link_libraries(${target}_internals INTERFACE $<TARGET_OBJECTS:${target}>)
        consoomer_link(${target}_internals INTERFACE ${arg_PRIVATE} consoomer_common)
    endif()
    target_link_libraries(${target}_internals INTERFACE ${target})
    add_library(consoomer::${name} ALIAS ${target})
    consoomer_configure_target(${target})
    set_target_properties(${target} PROPERTIES
        EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON VERSION ${CONSOOMER_VERSION})
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    consoomer_link(${target} PUBLIC ${arg_PUBLIC})
    consoomer_link(${target} PRIVATE ${arg_PRIVATE})
    set_property(GLOBAL APPEND PROPERTY CONSOOMER_LIBRARIES ${target})
endfunction()

# consoomer_add_program(<target> SOURCES <file>... [LINK <name>...] [OUTPUT_NAME <file name>] [INSTALL])
#
# The program lands in bin/ of consoomer's build folder.
function(consoomer_add_program target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "INSTALL" "OUTPUT_NAME" "SOURCES;LINK")
    add_executable(${target} ${arg_SOURCES})
    consoomer_configure_target(${target})
    consoomer_link(${target} PRIVATE ${arg_LINK})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    if(arg_OUTPUT_NAME)
        set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_OUTPUT_NAME})
    endif()
    if(arg_INSTALL AND CONSOOMER_INSTALL)
        consoomer_install_program(${target})
    endif()
endfunction()
