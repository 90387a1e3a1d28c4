file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_library(consoomer
    SOURCES ${sources} ../platform/stop_on_signal.cpp
    PUBLIC Threads
    PRIVATE asio fmt OpenSSL rabbitmq-c spdlog)
