file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(NOT CONSOOMER_WITH_S3)
    list(FILTER sources EXCLUDE REGEX "/store/s3_[a-z]+\\.cpp$")
endif()
consoomer_add_library(consoomer
    SOURCES ${sources} ../platform/${CONSOOMER_PLATFORM}/stop_on_signal.cpp
    PUBLIC Threads
    PRIVATE asio fmt OpenSSL rabbitmq-c spdlog)
if(CONSOOMER_WITH_S3)
    target_compile_definitions(consoomer PRIVATE CONSOOMER_WITH_S3)
    consoomer_link(consoomer PRIVATE libcurl)
    if(BUILD_SHARED_LIBS)
        consoomer_link(consoomer_internals INTERFACE libcurl)
    endif()
endif()
