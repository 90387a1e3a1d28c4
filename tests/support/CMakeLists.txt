file(GLOB sources CONFIGURE_DEPENDS *.cpp ${CONSOOMER_PLATFORM}/*.cpp)
list(FILTER sources EXCLUDE REGEX "_test.cpp$")
add_library(test_support STATIC ${sources})
consoomer_configure_target(test_support)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
consoomer_link(test_support PUBLIC consoomer::consoomer consoomer_common)
consoomer_link(test_support PRIVATE fmt rabbitmq-c spdlog)
set_source_files_properties(paths.cpp PROPERTIES COMPILE_DEFINITIONS
    "CONSOOMER_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";CONSOOMER_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")

# Catch2 and the standard library take longer to parse than most test files do. The header is compiled for a program,
# since a library's may differ in its code generation flags.
file(CONFIGURE OUTPUT precompiled_header.cpp CONTENT "")
add_executable(test_precompiled_header EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/precompiled_header.cpp)
consoomer_configure_target(test_precompiled_header)
consoomer_link(test_precompiled_header PRIVATE Catch2 Threads)
target_include_directories(test_precompiled_header PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_precompile_headers(test_precompiled_header PRIVATE
    <support/catch.hpp> <algorithm> <atomic> <chrono> <condition_variable> <filesystem> <fstream> <functional> <future>
    <map> <memory> <mutex> <optional> <random> <set> <stop_token> <string> <thread> <variant> <vector>)

if(NOT WIN32)
    consoomer_add_test(support_tests SOURCES support_test.cpp LABELS broker threads)
endif()
