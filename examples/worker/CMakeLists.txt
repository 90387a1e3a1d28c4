consoomer_add_program(example_worker SOURCES worker.cpp LINK consoomer::messenger)
