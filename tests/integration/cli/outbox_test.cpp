#include "fixtures.hpp"

#include <csignal>

using namespace consoomer::testing;

TEST_CASE("setup prints the tables of an outbox and an inbox, for a migration that the relay accepts") {
    const Postgres server = shared_postgres();
    const std::string table = unique_table();
    const std::string dsn = server.url() + "?auto_setup=0&table_name=" + table;
    BoundQueue queue;
    CHECK_THAT(cli({"relay", dsn, queue.dsn()}).err, ContainsSubstring("is missing"));

    server.psql(cli_ok({"setup", dsn, "--outbox", "--print-sql"}));
    server.psql("INSERT INTO " + table + " (body) VALUES ('migrated')");
    const Process relay{cli_words({"relay", dsn, queue.dsn()})};

    CHECK(queue.peer.get(queue.name).body == "migrated");
    const TempDir folder;
    CHECK_THAT(cli_ok({"setup", "sqlite://" + folder.file("shop.db"), "--outbox", "--inbox", "--print-sql"}),
               ContainsSubstring("consoomer_outbox") && ContainsSubstring("consoomer_inbox"));
    CHECK(std::filesystem::is_empty(folder.path()));
    for (const Words& wrong :
         {Words{"setup", dsn, "--print-sql"}, Words{"setup", dsn, "--outbox", "--inbox"},
          Words{"setup", queue.dsn(), "--outbox"}, Words{"relay", queue.dsn(), dsn}, Words{"relay", dsn}}) {
        CHECK(cli(wrong).status == 2);
    }
}

TEST_CASE("stats shows an outbox's backlog, and failed deals with the rows that its relay sets aside") {
    const Postgres server = shared_postgres();
    const std::string table = unique_table();
    const std::string dsn = server.url() + "?table_name=" + table;
    BoundQueue queue;
    CHECK(cli({"stats", dsn, "--outbox"}).status == 1);
    cli_ok({"setup", dsn, "--outbox"});
    server.psql("INSERT INTO " + table + " (body, routing_key) VALUES ('astray', 'eu'), ('good', ''); UPDATE " + table +
                " SET created_ms = created_ms - 7200000");

    const std::string stats = cli_ok({"stats", dsn, "--json"});
    CHECK(json_at(stats, "/0/queue") == table);
    CHECK(json_at(stats, "/0/ready") == "2");
    CHECK(std::stod(json_at(stats, "/0/oldest_age_seconds")) >= 7200);
    CHECK_THAT(cli_ok({"stats", dsn}), ContainsSubstring("OLDEST") && ContainsSubstring("2h"));

    Process relay{cli_words({"relay", dsn, queue.dsn()})};
    CHECK(queue.peer.get(queue.name).body == "good");
    REQUIRE(relay.wait_for_output("set aside"));
    CHECK(json_at(cli_ok({"stats", dsn, "--json"}), "/1/ready") == "1");
    const std::string failed = cli_ok({"failed", "list", dsn, "--outbox", "--json"});
    CHECK(json_at(failed, "/0/routing_key") == "eu");
    CHECK(json_at(failed, "/0/error_class") == "consoomer::Unroutable");

    queue.peer.bind(queue.name, queue.name, "eu");
    cli_ok({"failed", "retry", dsn, "--outbox", "--all"});
    CHECK(queue.peer.get(queue.name).properties.message_id == json_at(failed, "/0/message_id"));
    CHECK(json_size(cli_ok({"failed", "list", dsn, "--outbox", "--json"})) == 0);
    relay.signal(SIGTERM);
    const ProcessResult result = relay.wait();
    CHECK(result.status == 0);
    CHECK_THAT(result.err, ContainsSubstring("2 sent, 1 set aside") && !ContainsSubstring(":consoomer@"));
}

TEST_CASE("a relay with a config sends each row to its transport") {
    Application application;
    application.ok({"setup"});
    const std::string table = unique_table();
    const std::string dsn = shared_postgres().url() + "?table_name=" + table;
    cli_ok({"setup", dsn, "--outbox"});
    shared_postgres().psql("INSERT INTO " + table + " (body, headers, transport) VALUES " +
                           R"(('{"n":1}', '{"type":"Ping"}', 'failed'), ('{"n":2}', '{"type":"Ping"}', ''))");

    const Process relay{cli_words(application.with_config({"relay", dsn, "async"}))};

    CHECK(application.peer.get(application.queue).body == R"({"n":2})");
    CHECK(application.rows_in("failed") == 1);
}
