file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(messenger_tests SOURCES ${sources} LINK consoomer_messenger_internals LABELS unit threads)
