execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/opentelemetry prefix
    OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE)

# The package's own CMake file would ask for the dependencies of every exporter.
add_library(test_opentelemetry_sdk INTERFACE)
if(NOT EXISTS ${prefix}/lib/libopentelemetry_trace.so)
    add_test(NAME opentelemetry_tests
        COMMAND sh -c "echo 'The SDK is missing: run scripts/opentelemetry install, and configure again'; exit 1")
    set_tests_properties(opentelemetry_tests PROPERTIES LABELS "opentelemetry")
    return()
endif()
target_include_directories(test_opentelemetry_sdk SYSTEM INTERFACE ${prefix}/include)
foreach(library opentelemetry_trace opentelemetry_metrics opentelemetry_resources opentelemetry_common)
    target_link_libraries(test_opentelemetry_sdk INTERFACE ${prefix}/lib/lib${library}.so)
endforeach()
target_link_libraries(test_opentelemetry_sdk INTERFACE ${prefix}/lib/libstdc++.so.6)

consoomer_add_test(opentelemetry_tests
    SOURCES opentelemetry_test.cpp
    LINK consoomer::messenger test_opentelemetry_sdk
    LABELS broker opentelemetry)
