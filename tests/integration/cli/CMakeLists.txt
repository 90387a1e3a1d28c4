file(GLOB sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(cli_tests
    SOURCES ${sources}
    LINK consoomer::sql consoomer::prometheus
    LABELS broker mysql postgres
    PROGRAMS consoomer_cli
    SPLIT consume dsn failed prune work)
