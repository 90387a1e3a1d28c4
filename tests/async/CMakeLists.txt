find_package(Boost 1.77 CONFIG QUIET)
if(Boost_FOUND)
    set(boost_test boost_asio_test.cpp)
    set(boost Boost::headers)
    set_source_files_properties(boost_asio_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

# One program, which also shows that the two kinds of Asio and the library's own get along.
consoomer_add_test(async_tests
    SOURCES bus_test.cpp callbacks_test.cpp claim_check_test.cpp faults_test.cpp lifetime_test.cpp
            operations_test.cpp ${boost_test} ../faults/io/fake_resolver.cpp ../faults/scene.cpp
    LINK consoomer::sql program-asio ${boost} ${CMAKE_DL_LIBS}
    LABELS broker threads
    SPLIT sick_broker sweep)
