file(GLOB sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(outbox_tests
    SOURCES ${sources}
    LINK consoomer_sql_internals SQLite3 nlohmann_json
    LABELS broker postgres threads
    SPLIT takeover)
if(CONSOOMER_WITH_POSTGRESQL)
    consoomer_link(outbox_tests PRIVATE libpq)
endif()
if(CONSOOMER_WITH_MYSQL)
    consoomer_link(outbox_tests PRIVATE libmariadb)
endif()
