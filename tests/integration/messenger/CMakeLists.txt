consoomer_add_program(crashing_worker SOURCES worker/crashing_worker.cpp LINK consoomer::messenger)
consoomer_add_test(messenger_broker_tests SOURCES worker/broker_test.cpp worker/refusals_test.cpp
    LINK consoomer::messenger LABELS broker threads PROGRAMS crashing_worker SPLIT crash rights)

if(TARGET example_worker)
    consoomer_add_test(messenger_example_tests SOURCES worker/example_test.cpp LABELS broker PROGRAMS example_worker)
endif()

if(TARGET consoomer::sql)
    consoomer_add_test(messenger_sql_tests SOURCES worker/hostile_test.cpp backends/sql_test.cpp
        LINK consoomer::sql LABELS broker postgres threads SPLIT hostile)
    consoomer_add_test(scheduling_server_tests SOURCES worker/scheduling_test.cpp
        LINK consoomer::sql LABELS broker postgres threads SPLIT restart)
endif()
