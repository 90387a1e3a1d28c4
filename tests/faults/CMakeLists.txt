consoomer_add_program(fault_actor SOURCES actor.cpp LINK consoomer::consoomer fmt)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
consoomer_add_test(fault_tests
    SOURCES ${tests} io/fake_resolver.cpp raw_publish.cpp scene.cpp traffic.cpp
    LINK ${CMAKE_DL_LIBS} spdlog
    PROGRAMS fault_actor
    LABELS broker threads
    SPLIT cluster million sick_broker silence connecting process sweep delays backlog outcomes consumers descriptors
        credentials oauth)

set_tests_properties(fault_tests.cluster PROPERTIES LABELS "broker;cluster" PROCESSORS 2)
set_tests_properties(fault_tests.million PROPERTIES LABELS "broker;million" PROCESSORS 2)
set_tests_properties(fault_tests.backlog PROPERTIES LABELS broker)
# UndefinedBehaviorSanitizer needs a free descriptor of its own.
set_tests_properties(fault_tests.descriptors PROPERTIES LABELS "broker")
