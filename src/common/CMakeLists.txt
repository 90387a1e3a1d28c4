# consoomer_common: src/common and src/platform, for every part. They are in the core's static library. A shared library
# does not export them, so each has a copy of its own.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ../platform/${CONSOOMER_PLATFORM}/*.cpp)
list(FILTER sources EXCLUDE REGEX "stop_on_signal.cpp$") # public, and so the core's alone

if(BUILD_SHARED_LIBS)
    add_library(consoomer_common STATIC ${sources})
    consoomer_configure_target(consoomer_common)
    _consoomer_hide_symbols(consoomer_common)
    set_target_properties(consoomer_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_include_directories(consoomer_common PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    consoomer_link(consoomer_common PRIVATE fmt OpenSSL spdlog Threads)
else()
    target_sources(consoomer PRIVATE ${sources})
    if(WIN32)
        target_link_libraries(consoomer PRIVATE crypt32 ws2_32)
        # wincrypt.h has macros with the names of OpenSSL's types.
        set_source_files_properties(${PROJECT_SOURCE_DIR}/src/platform/windows/tls.cpp TARGET_DIRECTORY consoomer
            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
    add_library(consoomer_common INTERFACE)
    target_include_directories(consoomer_common INTERFACE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(consoomer_common INTERFACE consoomer)
endif()
