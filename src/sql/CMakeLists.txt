file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_library(sql
    SOURCES ${sources}
    PUBLIC consoomer::messenger
    PRIVATE fmt libpq SQLite3 OpenSSL Threads)
