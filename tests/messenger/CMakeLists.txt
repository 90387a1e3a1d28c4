consoomer_add_test(messenger_tests
    SOURCES bus_test.cpp config_test.cpp failure_road_test.cpp limits_test.cpp wire_test.cpp worker_test.cpp
    LINK consoomer::messenger LABELS unit threads)

consoomer_add_program(crashing_worker SOURCES crashing_worker.cpp LINK consoomer::messenger)
consoomer_add_test(messenger_broker_tests SOURCES broker_test.cpp refusals_test.cpp
    LINK consoomer::messenger LABELS broker threads PROGRAMS crashing_worker SPLIT crash rights)

if(TARGET example_worker)
    consoomer_add_test(messenger_example_tests SOURCES example_test.cpp LABELS broker PROGRAMS example_worker)
endif()

if(TARGET consoomer::sql)
    consoomer_add_test(messenger_sql_tests SOURCES hostile_test.cpp sql_test.cpp
        LINK consoomer::sql LABELS broker postgres threads SPLIT hostile)
endif()
