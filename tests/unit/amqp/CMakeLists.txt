file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(unit_tests SOURCES ${sources} LINK consoomer_internals asio OpenSSL rabbitmq-c LABELS unit)
