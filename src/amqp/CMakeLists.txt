file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../common/*.cpp ../platform/*.cpp)
consoomer_add_library(consoomer
    SOURCES ${sources}
    PUBLIC Threads
    PRIVATE asio fmt OpenSSL rabbitmq-c spdlog)
