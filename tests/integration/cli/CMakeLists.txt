file(GLOB sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(cli_tests
    SOURCES ${sources}
    LINK consoomer_common consoomer::sql consoomer::prometheus
    LABELS broker mysql postgres
    PROGRAMS consoomer_cli
    SPLIT consume dead dsn failed prune work)
