consoomer_add_program(ledger_actor SOURCES actor.cpp LINK consoomer::sql libpq SQLite3)
target_include_directories(ledger_actor PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_dependencies(ledger_actor consoomer_cli)
consoomer_label_target(ledger_actor ledger)

set(databases postgresql sqlite)
if(CONSOOMER_WITH_MYSQL)
    consoomer_link(ledger_actor PRIVATE libmariadb)
    target_compile_definitions(ledger_actor PRIVATE CONSOOMER_WITH_MYSQL)
    list(APPEND databases mysql)
endif()

# The long run is scripts/ledger. A broker takes long to start, so only one of these kills it.
foreach(database IN LISTS databases)
    add_test(NAME ledger_${database}
        COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/driver.py --programs $<TARGET_FILE_DIR:ledger_actor>
            --database ${database} --transfers 1200 --kills 5 $<$<NOT:$<STREQUAL:${database},postgresql>>:--shared-broker>
        COMMAND_EXPAND_LISTS)
    set_tests_properties(ledger_${database} PROPERTIES LABELS ledger TIMEOUT 600)
endforeach()
