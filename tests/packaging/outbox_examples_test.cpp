#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/mysql.hpp"
#include "support/peer.hpp"
#include "support/postgres.hpp"
#include "support/process.hpp"

#include <string>

using namespace consoomer::testing;

TEST_CASE("the orders example charges each committed order once") {
    Peer peer;
    const std::string name = peer.temporary_name("example");
    const TempDir folder;

    const std::string out = run_checked({program("example_orders"), folder.path()},
                                        {.env = {{"CONSOOMER_DSN", shared_broker().dsn(name, "queue=" + name)}}});

    CHECK_THAT(out, ContainsSubstring("order 2 is rolled back") && ContainsSubstring("came again") &&
                        ContainsSubstring("2 charges, of 3200 cents"));
    peer.delete_queue(name + ".failed");
}

TEST_CASE("the example of each kind of connection adds one invoice for two deliveries") {
    const auto check = [](const char* example, const std::string& dsn) {
        CAPTURE(example);
        CHECK(run_checked({program(example), dsn}) == "invoices in the outbox: 1\n");
    };
    const auto in_new_schema = [] {
        const std::string schema = unique_table();
        shared_postgres().psql("CREATE SCHEMA " + schema);
        return shared_postgres().url() + "?options=-csearch_path%3D" + schema;
    };
    const TempDir folder;
    check("example_outbox_sqlite", "sqlite://" + folder.file("shop.db"));
    check("example_outbox_libpq", in_new_schema());
#ifdef WITH_LIBPQXX_EXAMPLE
    check("example_outbox_libpqxx", in_new_schema());
#endif
#ifdef WITH_MARIADB_EXAMPLE
    const std::string database = unique_table();
    const std::string url = shared_mysql().url();
    shared_mysql().sql("CREATE DATABASE " + database);
    check("example_outbox_mariadb", url.substr(0, url.rfind('/') + 1) + database);
#endif
}
