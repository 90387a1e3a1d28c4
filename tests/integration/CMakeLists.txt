file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(sources)
    consoomer_add_test(integration_tests SOURCES ${sources} LABELS broker threads)
endif()
