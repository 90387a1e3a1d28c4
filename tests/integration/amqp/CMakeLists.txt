file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(integration_tests SOURCES ${sources} LABELS broker threads SPLIT delays ladder policies queue_types waits)
