file(GLOB sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_test(cli_tests
    SOURCES ${sources}
    LINK consoomer_common consoomer::sql consoomer::monitoring
    LABELS broker mysql postgres
    PROGRAMS consoomer_cli
    SPLIT completion consume dead dsn failed inspection probes prune work)
