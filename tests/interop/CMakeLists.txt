consoomer_add_test(interop_tests
    SOURCES messages_test.cpp project_test.cpp topology_test.cpp
    LINK consoomer::sql
    LABELS broker mysql postgres
    SPLIT retry)

if(TARGET example_federation)
    target_sources(interop_tests PRIVATE federation_test.cpp)
    add_dependencies(interop_tests example_federation)
endif()

add_subdirectory(formats)
add_subdirectory(php)
