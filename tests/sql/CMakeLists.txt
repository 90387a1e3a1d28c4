consoomer_add_test(sql_tests
    SOURCES dsn_test.cpp logic_test.cpp outage_test.cpp stored_rows_test.cpp transport_test.cpp worker_test.cpp
    LINK consoomer::sql
    LABELS postgres threads
    SPLIT outage timing worker)
target_include_directories(sql_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
