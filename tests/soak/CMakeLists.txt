foreach(role producer consumer)
    consoomer_add_program(soak_${role} SOURCES ${role}.cpp LINK consoomer::consoomer fmt)
endforeach()
consoomer_add_program(soak_async SOURCES async.cpp LINK consoomer::consoomer fmt program-asio)
consoomer_add_program(soak_outbox SOURCES outbox.cpp LINK consoomer::sql fmt SQLite3)
consoomer_add_program(soak_worker SOURCES worker.cpp LINK consoomer::messenger fmt)

# The soak itself, on a cluster, is scripts/soak.
add_test(NAME soak_checker COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_checker.py)
add_test(NAME soak_ack_first
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_ack_first.py $<TARGET_FILE_DIR:soak_producer>)
set_tests_properties(soak_checker PROPERTIES LABELS unit TIMEOUT 60)
set_tests_properties(soak_ack_first PROPERTIES LABELS broker TIMEOUT 300)
