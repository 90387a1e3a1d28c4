file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../platform/cli/${CONSOOMER_PLATFORM}/*.cpp)
if(WIN32)
    list(FILTER sources EXCLUDE REGEX "/work\\.cpp$")
else()
    list(FILTER sources EXCLUDE REGEX "/work_unavailable\\.cpp$")
endif()
consoomer_add_program(consoomer_cli
    SOURCES ${sources}
    LINK consoomer::sql consoomer::monitoring consoomer_common CLI11 fmt nlohmann_json spdlog
    OUTPUT_NAME consoomer
    INSTALL)
set_source_files_properties(commands/command_line.cpp PROPERTIES
    COMPILE_DEFINITIONS CONSOOMER_VERSION="${CONSOOMER_VERSION}")
if(MSVC) # the main thread reads deeply nested messages too, and would have only 1 MiB
    target_link_options(consoomer_cli PRIVATE LINKER:/STACK:8388608)
endif()
add_subdirectory(completion)

# An installed prometheus-cpp needs libcurl too, but a fetched one does not, and the program must build there as well.
find_package(CURL QUIET)
option(CONSOOMER_WITH_MANAGEMENT "Let the consoomer program use RabbitMQ's management API" ${CURL_FOUND})
if(CONSOOMER_WITH_MANAGEMENT)
    find_package(CURL 7.62 REQUIRED)
    target_link_libraries(consoomer_cli PRIVATE CURL::libcurl)
    set_source_files_properties(management/http.cpp PROPERTIES COMPILE_DEFINITIONS CONSOOMER_WITH_MANAGEMENT)
endif()
