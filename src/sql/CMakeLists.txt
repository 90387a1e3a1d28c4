file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(CONSOOMER_WITH_MYSQL)
    set(mysql_client libmariadb)
else()
    set(mysql_client "")
    list(FILTER sources EXCLUDE REGEX "/mysql_client[^/]*$")
endif()
consoomer_add_library(sql
    SOURCES ${sources}
    PUBLIC consoomer::messenger
    PRIVATE fmt libpq SQLite3 OpenSSL Threads ${mysql_client})
if(CONSOOMER_WITH_MYSQL)
    target_compile_definitions(consoomer_sql PRIVATE CONSOOMER_WITH_MYSQL)
    target_compile_definitions(consoomer_sql_internals INTERFACE CONSOOMER_WITH_MYSQL)
endif()
