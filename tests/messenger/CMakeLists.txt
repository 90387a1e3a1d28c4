add_subdirectory(../integration/messenger ${PROJECT_BINARY_DIR}/tests/integration/messenger)
