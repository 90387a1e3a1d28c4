# The unit tests share this program, which saves compiling their headers twice.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ${PROJECT_SOURCE_DIR}/tests/unit/sql/*.cpp)
if(WIN32)
    list(FILTER sources EXCLUDE REGEX "/million_test.cpp$") # it asks POSIX for the peak of memory
    consoomer_add_test(sql_tests SOURCES ${sources} LINK consoomer_sql_internals SQLite3 LABELS threads SPLIT worker)
    return()
endif()
if(CONSOOMER_WITH_MYSQL)
    set(mysql_tags mysql million_mysql)
endif()
consoomer_add_test(sql_tests
    SOURCES ${sources}
    LINK consoomer_sql_internals SQLite3
    LABELS mysql postgres threads
    SPLIT descriptors outage timing worker million_postgresql million_sqlite ${mysql_tags})

# UBSan checks a type through a pipe, which it cannot open without a descriptor.
set_tests_properties(sql_tests.descriptors PROPERTIES LABELS "postgres")
set_tests_properties(sql_tests.million_postgresql sql_tests.million_sqlite PROPERTIES LABELS "postgres;million")
if(CONSOOMER_WITH_MYSQL)
    set_tests_properties(sql_tests.million_mysql PROPERTIES LABELS "mysql;million")
endif()
