file(GLOB sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_library(consoomer
    SOURCES ${sources}
    PUBLIC Threads
    PRIVATE asio fmt OpenSSL rabbitmq-c spdlog)
