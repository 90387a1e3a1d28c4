consoomer_add_test(sql_tests
    SOURCES backlog_test.cpp content_test.cpp dsn_test.cpp logic_test.cpp million_test.cpp outage_test.cpp
            process_test.cpp stored_rows_test.cpp transport_test.cpp worker_test.cpp
    LINK consoomer::sql SQLite3
    LABELS postgres threads
    SPLIT outage timing worker million_postgresql million_sqlite)
target_include_directories(sql_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)

set_tests_properties(sql_tests.million_postgresql sql_tests.million_sqlite PROPERTIES LABELS "postgres;million")
