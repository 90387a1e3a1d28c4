# The unit tests share this program, which saves compiling their headers twice.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ${PROJECT_SOURCE_DIR}/tests/unit/sql/*.cpp)
consoomer_add_test(sql_tests
    SOURCES ${sources}
    LINK consoomer_sql_internals SQLite3
    LABELS postgres threads
    SPLIT outage timing worker million_postgresql million_sqlite)

set_tests_properties(sql_tests.million_postgresql sql_tests.million_sqlite PROPERTIES LABELS "postgres;million")
