#include "fixtures.hpp"
#include "support/relay.hpp"

#include <fmt/format.h>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

const std::vector each_database{
#ifdef CONSOOMER_WITH_MYSQL
    Application::Database::mysql,
#endif
    Application::Database::postgresql, Application::Database::sqlite};

constexpr const char* deliver = R"(App\Message\Deliver)";
constexpr const char* resolve = R"(App\Message\Resolve)";

/// Rows 1 to 3 are `deliver`, and row 4 is `resolve`.
struct Failures : Application {
    explicit Failures(Database database = Database::postgresql) : Application{database} {
        add_failed("[1]\n[2]\n[3]\n", deliver, "inbox is gone");
        add_failed("[4]\n", resolve, "no parent");
    }
};

} // namespace

TEST_CASE("failed list and show select by id and type, and change nothing", "[failed]") {
    const Failures failures{GENERATE(from_range(each_database))};

    const std::string all = failures.ok({"failed", "list", "failed", "--json"});
    CHECK(json_size(all) == 4);
    CHECK(json_at(all, "/3/id") == "4");
    CHECK(json_at(all, "/3/type") == resolve);
    CHECK(json_at(all, "/3/error") == "no parent");
    CHECK(json_at(all, "/3/original_transport") == "async");
    CHECK(json_size(failures.ok({"failed", "list", "failed", "--type", deliver, "--json"})) == 3);
    CHECK(json_size(failures.ok({"failed", "list", "failed", "--limit", "2", "--json"})) == 2);
    CHECK(json_at(failures.ok({"failed", "show", "failed", "2", "--json"}), "/0/body") == "[2]");
    CHECK_THAT(failures.ok({"failed", "show", "failed", "4"}),
               ContainsSubstring("RuntimeException") && ContainsSubstring("no parent") && ContainsSubstring("[4]"));

    const std::string groups = failures.ok({"failed", "list", "failed", "--group", "--json"});
    CHECK(json_size(groups) == 2);
    CHECK(json_at(groups, "/0/count") == "3");
    CHECK(json_at(groups, "/0/error") == "inbox is gone");

    const ProcessResult missing = failures.run({"failed", "show", "failed", "1", "99"});
    CHECK(missing.status == 1);
    CHECK_THAT(missing.err, ContainsSubstring("id 99"));
    CHECK_THAT(failures.run({"failed", "list", "dead"}).err, ContainsSubstring("has messages in failed"));
    CHECK(failures.rows_in("failed") == 4);
}

TEST_CASE("failed list fits a terminal, and neither it nor show passes on control characters", "[failed]") {
    const Application application;
    std::string bodies;
    for (int i = 0; i < 60; ++i) {
        bodies += "\"\x1b[2J\"\n";
    }
    application.add_failed(bodies, R"(App\Message\ActivityPub\Outbox\DeliverToEveryFollowerMessage)",
                           "\x1b[2Jfirst\nsecond " + std::string(300, 'e'));

    const Words lines = lines_of(OnTerminal{application.with_config({"failed", "list", "failed"})}.finish().out);
    REQUIRE(lines.size() == 52);
    CHECK(lines[1].size() == 80);
    CHECK_THAT(lines[1], ContainsSubstring("FollowerMessage") && ContainsSubstring(R"(\x1b[2Jfirst\nsecond)"));
    CHECK_THAT(lines.back(), ContainsSubstring("showing 50 of 60"));
    CHECK(lines_of(application.ok({"failed", "list", "failed"})).size() == 61);
    CHECK_THAT(application.ok({"failed", "show", "failed", "1"}), !ContainsSubstring("\x1b"));
}

TEST_CASE("failed retry sends messages back to their transport and removes their rows", "[failed]") {
    Failures failures{GENERATE(from_range(each_database))};

    failures.ok({"failed", "retry", "failed", "2"});
    const PeerMessage message = failures.peer.get(failures.queue);
    CHECK(message.body == "[2]");
    CHECK(message.headers.text("type") == deliver);
    CHECK_FALSE(
        message.headers.contains(R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\SentToFailureTransportStamp)"));

    failures.ok({"failed", "retry", "failed", "--type", resolve});
    CHECK(failures.peer.drain_bodies(failures.queue) == Words{"[4]"});
    CHECK_THAT(failures.run({"failed", "retry", "failed", "--all"}).err, ContainsSubstring("retried 2 messages"));
    CHECK(failures.peer.drain_bodies(failures.queue) == Words{"[1]", "[3]"});
    CHECK(failures.rows_in("failed") == 0);
}

TEST_CASE("failed retry keeps every row whose message was not confirmed", "[failed]") {
    Failures failures;

    SECTION("the broker is down") {
        const Socket closed = Socket::reserve_port();
        const ProcessResult result =
            failures.run({"failed", "retry", "failed", "--all", "--to", dsn_for(closed.port(), "x")});
        CHECK(result.status == 1);
        CHECK_THAT(result.err, ContainsSubstring("stopped after 0 of 4"));
    }
    SECTION("the queue is gone, and nothing declares it") {
        failures.peer.delete_queue(failures.queue);
        std::string yaml = read_file(failures.config);
        yaml.insert(yaml.find(failures.queue) + failures.queue.size(), "?auto_setup=false");
        failures.folder.write("messenger.yaml", yaml);
        CHECK(failures.run({"failed", "retry", "failed", "--all"}).status == 1);
    }
    CHECK(json_at(failures.ok({"stats", "failed", "--json"}), "/0/ready") == "4");
}

TEST_CASE("failed retry goes on past a message whose transport is gone, and --to takes that", "[failed]") {
    Application application;
    application.add_failed("[1]\n", deliver, "boom", "renamed");
    application.add_failed("[2]\n", deliver, "boom");

    const ProcessResult result = application.run({"failed", "retry", "failed", "--all"});
    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("message 1 stays") && ContainsSubstring("renamed"));
    application.ok({"failed", "retry", "failed", "1", "--to", "async"});
    CHECK(application.peer.drain_bodies(application.queue) == Words{"[2]", "[1]"});
}

TEST_CASE("failed retry --all ends although its messages come straight back", "[failed]") {
    const Failures failures;

    CHECK_THAT(failures.run({"failed", "retry", "failed", "--all", "--to", "failed"}).err,
               ContainsSubstring("retried 4 messages"));
    CHECK(json_at(failures.ok({"failed", "list", "failed", "--json"}), "/0/id") == "5");
}

TEST_CASE("failed retry asks before a flood, and shows its progress", "[failed]") {
    Application application;
    std::string bodies;
    for (int i = 0; i < 1001; ++i) {
        bodies += "{}\n";
    }
    application.add_failed(bodies, deliver, "boom");
    // Makes the run long on any machine.
    shared_postgres().psql("CREATE FUNCTION slow_" + application.table +
                           "() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1.1); RETURN NULL; END';"
                           "CREATE TRIGGER slow AFTER DELETE ON " +
                           application.table + " FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION slow_" +
                           application.table + "()");
    // It asks on stderr, so where stdout goes makes no difference.
    OnTerminal terminal{application.with_config({"failed", "retry", "failed", "--all"}), R"(exec "$@" >/dev/null)"};
    REQUIRE(terminal.wait_for("send 1001 messages back"));
    terminal.type("y\n");
    const ProcessResult result = terminal.finish();

    CHECK(result.status == 0);
    CHECK_THAT(result.out, ContainsSubstring(" of 1001, ") && ContainsSubstring("retried 1001 messages"));
    CHECK(application.peer.message_count(application.queue) == 1001);
}

TEST_CASE("failed remove says how many and needs a yes", "[failed]") {
    const Failures failures;

    const ProcessResult refused = failures.run({"failed", "remove", "failed", "--type", deliver});
    CHECK(refused.status == 2);
    CHECK_THAT(refused.err, ContainsSubstring("delete 3 messages") && ContainsSubstring("--yes"));
    failures.ok({"failed", "remove", "dead", "--all", "--yes"});
    CHECK(failures.run({"failed", "remove", "dead", "1", "--yes"}).status == 1);
    CHECK(failures.rows_in("failed") == 4);

    failures.ok({"failed", "remove", "failed", "1", "4", "--yes"});
    OnTerminal terminal{failures.with_config({"failed", "remove", "failed", "--all"})};
    REQUIRE(terminal.wait_for("delete 2 messages"));
    failures.add_failed("[5]\n", deliver, "late");
    terminal.type("yes\n");
    CHECK(terminal.finish().status == 0);
    CHECK(failures.rows_in("failed") == 1);
}

TEST_CASE("failed remove leaves a row that a worker holds, unless told otherwise", "[failed]") {
    const Failures failures;
    shared_postgres().psql("UPDATE " + failures.table + " SET delivered_at = now() AT TIME ZONE 'UTC' WHERE id = 2");

    const ProcessResult result = failures.run({"failed", "remove", "failed", "--all", "--yes"});
    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("deleted 3 messages") && ContainsSubstring("--claimed"));
    CHECK_THAT(failures.ok({"failed", "list", "failed"}), ContainsSubstring("(claimed)"));
    failures.ok({"failed", "remove", "failed", "2", "--claimed", "--yes"});
    CHECK(failures.rows_in("failed") == 0);
}

TEST_CASE("A message that fails into SQL comes back with its key, properties and header types", "[failed]") {
    Application application;
    const Table headers{{"type", deliver}, {"price", Decimal::of(-15, 1)}, {"n", std::int16_t{7}}, {"raw", Bytes{"b"}}};
    const Properties properties{.delivery_mode = DeliveryMode::transient, .priority = 2, .message_id = "m-1"};
    application.peer.publish(application.queue, "eu.paid",
                             {.body = "{}", .headers = headers, .properties = properties});
    application.ok({"work", "async", "--limit", "2", "--", "false"});
    const std::string shown = application.ok({"failed", "show", "failed", "1", "--json"});
    CHECK(json_at(shown, "/0/headers/price") == "-1.5");
    CHECK(json_at(shown, "/0/routing_key") == "eu.paid");

    Words retry{"failed", "retry", "failed", "1"};
    if (GENERATE(false, true)) {
        retry.insert(retry.end(), {"--to", "async"});
    }
    application.ok(retry);
    const PeerMessage back = application.peer.get(application.queue);
    CHECK(back.headers.text("consoomer-route-key") == "eu.paid"); // which a consumer's ReceivedStamp shows
    CHECK(back.properties == properties);
    for (const auto& [name, value] : headers) {
        CHECK(back.headers.at(name) == value);
    }
}

TEST_CASE("failed retry --to uses a message's key if a queue is bound for it, and else the default", "[failed]") {
    const Application application;
    BoundQueue target;
    target.peer.bind(target.name, target.name, "bound");
    for (const char* key : {"bound", "unbound"}) {
        shared_postgres().psql(
            fmt::format(R"(INSERT INTO {} (body, headers, queue_name, created_at, available_at) VALUES ('',)"
                        R"( '{{"X-Consoomer-Properties":"{{\"routing_key\":\"{}\"}}"}}', 'failed', now(), now()))",
                        application.table, key));
    }
    application.ok({"failed", "retry", "failed", "--all", "--to", target.dsn()});
    CHECK(target.peer.get(target.name).routing_key == "bound");
    CHECK(target.peer.get(target.name).routing_key.empty());
}

TEST_CASE("failed retry asks for the queue of a message that PHP parked, if there are several", "[failed]") {
    Application application;
    const std::string europe = application.peer.temporary_name("eu");
    const std::string america = application.peer.temporary_name("us");
    std::string yaml = read_file(application.config);
    yaml.insert(yaml.find("        failure_transport: failed"),
                fmt::format("        options: {{queues: {{'{}': ~, '{}': ~}}}}\n", america, europe));
    application.folder.write("messenger.yaml", yaml);
    application.ok({"setup"});
    application.add_failed("[1]\n", deliver, "boom");

    Words retry{"failed", "retry", "failed", "1"};
    const std::string dsn = shared_broker().dsn(
        application.queue, fmt::format("exchange_type=fanout&queues[]={}&queues[]={}", america, europe));
    if (const std::string to = GENERATE("", "async", "DSN"); !to.empty()) {
        retry.insert(retry.end(), {"--to", to == "DSN" ? dsn : to});
    }
    const ProcessResult refused = application.run(retry);
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, ContainsSubstring("--queue") && ContainsSubstring(europe));
    retry.insert(retry.end(), {"--queue", "mistyped"});
    CHECK(application.run(retry).status != 0);
    retry.back() = europe;
    application.ok(retry);
    CHECK(application.peer.drain_bodies(europe) == Words{"[1]"});
    CHECK(application.peer.message_count(america) == 0);
}

TEST_CASE("failed retry leaves a row that its destination would lose", "[failed]") {
    Application application;
    BoundQueue target;

    SECTION("PHP would drop it at its next failure, for the stamp in its body") {
        application.ok(
            {"send", "failed",
             R"(O:36:\"Symfony\\Component\\Messenger\\Envelope\":2:{s:44:\"\0Symfony\\Component\\Messenger\\Envelope)"
             R"(\0stamps\";a:1:{s:61:\"Symfony\\Component\\Messenger\\Stamp\\SentToFailureTransportStamp\";a:0:{}}})"});
        CHECK(application.run({"failed", "retry", "failed", "1", "--to", target.dsn()}).status == 1);
        CHECK(application.run({"failed", "retry", "failed", "1", "--to", "dead"}).status == 1);
    }
    SECTION("it is above max_body_bytes") {
        application.add_failed("[123456789]\n", deliver, "boom");
        const auto result = application.run({"failed", "retry", "failed", "1", "--to", target.dsn("max_body_bytes=5")});
        CHECK(result.status == 1);
        CHECK_THAT(result.err, ContainsSubstring("message 1 stays") && ContainsSubstring("max_body_bytes"));
    }
    CHECK(application.rows_in("failed") == 1);
    CHECK(target.peer.message_count(target.name) == 0);
}

TEST_CASE("failed list reads no bodies", "[failed]") {
    const Application application;
    constexpr std::size_t size = 500'000;
    application.add_failed('"' + std::string(size, 'x') + "\"\n", deliver, "boom");
    const Relay relay{shared_postgres().port()};
    const std::string dsn = shared_postgres().url(relay.port()) + "?queue_name=failed&table_name=" + application.table;

    CHECK_THAT(cli_ok({"failed", "list", dsn}), ContainsSubstring("boom"));
    CHECK(json_size(cli_ok({"failed", "list", dsn, "--type", deliver, "--json"})) == 1);
    CHECK(cli({"failed", "list", dsn, "1", "99"}).status == 1);
    CHECK(relay.bytes(testing::Direction::both) < size);
}
