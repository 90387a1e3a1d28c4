add_test(NAME alert_rules COMMAND promtool test rules ${CMAKE_CURRENT_SOURCE_DIR}/alerts_test.yml)
add_test(NAME dashboard_queries
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_queries.py $<TARGET_FILE:consoomer_cli>)
set_tests_properties(alert_rules PROPERTIES LABELS unit TIMEOUT 120)
set_tests_properties(dashboard_queries PROPERTIES LABELS "broker" TIMEOUT 300)
