consoomer_add_test(cli_tests
    SOURCES
        consume_test.cpp doctor_test.cpp failed_test.cpp fixtures.cpp metrics_test.cpp queues_test.cpp
        rights_test.cpp send_test.cpp usage_test.cpp work_test.cpp
    LINK consoomer::sql consoomer::prometheus
    LABELS broker postgres
    PROGRAMS consoomer_cli
    SPLIT consume failed work)
