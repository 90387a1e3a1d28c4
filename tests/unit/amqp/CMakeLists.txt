file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(unit_tests SOURCES ${sources} LINK asio OpenSSL rabbitmq-c LABELS unit)
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
