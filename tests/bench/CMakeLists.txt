# The baselines need rabbitmq-c's own TLS, which the copy that we build lacks.
if(NOT CONSOOMER_WITH_SQL OR TARGET rabbitmq-static)
    message(STATUS "consoomer: no benchmark, which needs consoomer::sql and the system's rabbitmq-c")
    return()
endif()

# An object library, so that the linker never leaves out the counting malloc.
add_library(bench_harness OBJECT allocations.cpp job.cpp meter.cpp)
consoomer_configure_target(bench_harness)
consoomer_link(bench_harness PRIVATE nlohmann_json)

consoomer_add_program(bench_plain SOURCES plain.cpp LINK bench_harness rabbitmq-c Threads)
consoomer_add_program(bench_outbox SOURCES outbox.cpp LINK bench_harness consoomer::sql libpq Threads)
consoomer_add_program(bench_stand_in SOURCES stand_in.cpp stand_in_session.cpp LINK bench_harness rabbitmq-c Threads)
consoomer_add_program(bench_transport SOURCES transport.cpp LINK bench_harness consoomer::consoomer Threads)
consoomer_add_program(bench_async SOURCES async.cpp ../faults/io/fake_resolver.cpp
    LINK bench_harness consoomer::consoomer program-asio Threads ${CMAKE_DL_LIBS})
consoomer_add_program(bench_worker SOURCES worker.cpp LINK bench_harness consoomer::sql Threads)

add_custom_target(bench_programs)
add_dependencies(bench_programs bench_async bench_outbox bench_plain bench_stand_in bench_transport bench_worker)

# Neither asserts anything about speed.
add_test(NAME bench_smoke COMMAND ${PROJECT_SOURCE_DIR}/scripts/bench --smoke --programs ${PROJECT_BINARY_DIR}/bin
    --peer peer=$<TARGET_FILE:bench_plain>)
add_test(NAME bench_driver_tests COMMAND python3 -B -m unittest driver_test WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(bench_smoke PROPERTIES LABELS postgres TIMEOUT 600)
set_tests_properties(bench_driver_tests PROPERTIES LABELS unit TIMEOUT 60)
consoomer_label_target(bench_programs postgres)
