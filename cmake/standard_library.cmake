# Checks that the standard library has what we use. CONSOOMER_STANDARD_LIBRARY_FLAGS is then what every file that
# includes our headers must be compiled with, which is nothing except on libc++ 18 and 19 and on an old MinGW.

include(CheckCXXSourceCompiles)

function(_consoomer_check_standard_library result flags)
    if(NOT CMAKE_CXX_STANDARD OR CMAKE_CXX_STANDARD MATCHES "^(98|1.)$")
        set(CMAKE_CXX_STANDARD 20)
    endif()
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    string(APPEND CMAKE_REQUIRED_FLAGS " ${flags}")
    set(CMAKE_REQUIRED_QUIET ON)
    check_cxx_source_compiles([[
        #include <charconv>
        #include <stop_token>
        bool stop() { return std::stop_source{}.request_stop(); }
        char* print(char* text) { return std::to_chars(text, text + 32, 0.5).ptr; }
    ]] ${result})
endfunction()

set(CONSOOMER_STANDARD_LIBRARY_FLAGS "")
_consoomer_check_standard_library(CONSOOMER_STANDARD_LIBRARY_WORKS "")
if(NOT CONSOOMER_STANDARD_LIBRARY_WORKS)
    set(CONSOOMER_STANDARD_LIBRARY_FLAGS -fexperimental-library)
    _consoomer_check_standard_library(CONSOOMER_EXPERIMENTAL_LIBRARY_WORKS ${CONSOOMER_STANDARD_LIBRARY_FLAGS})
    if(NOT CONSOOMER_EXPERIMENTAL_LIBRARY_WORKS)
        # So that the next run checks again, with whatever was changed.
        unset(CONSOOMER_STANDARD_LIBRARY_WORKS CACHE)
        unset(CONSOOMER_EXPERIMENTAL_LIBRARY_WORKS CACHE)
        message(FATAL_ERROR "consoomer needs std::stop_token and std::to_chars for floating point, and "
            "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} lacks one of them with these flags. Use libstdc++ 12, "
            "libc++ 18, Xcode 16 or later ones. On macOS, CMAKE_OSX_DEPLOYMENT_TARGET must be 13.3 or later.")
    endif()
endif()

# On Windows, the libstdc++ of GCC 12 can lose a semaphore's wake-up, and ~stop_callback then hangs.
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    set(CONSOOMER_STANDARD_LIBRARY_FLAGS -D_GLIBCXX_USE_POSIX_SEMAPHORE)
endif()
