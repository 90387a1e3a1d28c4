consoomer_add_program(example_federation SOURCES main.cpp handlers.cpp LINK consoomer::sql spdlog)
target_compile_definitions(example_federation PRIVATE MESSENGER_YAML="${CMAKE_CURRENT_SOURCE_DIR}/messenger.yaml")
