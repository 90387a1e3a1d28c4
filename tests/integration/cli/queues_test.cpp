// setup, stats and purge.
#include "fixtures.hpp"

#include <csignal>

using namespace consoomer;
using namespace consoomer::testing;

TEST_CASE("setup creates what a DSN names, and can be repeated") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string dsn = shared_broker().dsn(name, "auto_setup=0&routing_key=eu&queue=" + name);
    CHECK(cli_ok({"setup", dsn}).empty());
    peer.publish(name, "eu", {.body = "kept"});
    cli_ok({"setup", dsn});

    const ProcessResult conflict = cli({"setup", dsn + "&queue_arguments[x-max-priority]=5"});
    CHECK(conflict.status == 1);
    CHECK_THAT(conflict.err, ContainsSubstring("x-max-priority"));
    CHECK(peer.drain_bodies(name) == Words{"kept"});
}

TEST_CASE("setup and stats go on past a transport that they cannot use") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const TempDir folder;
    const std::string config =
        folder.write("messenger.yaml", "framework:\n  messenger:\n    transports:\n      cache: 'redis://localhost'\n"
                                       "      other: '%env(OTHER_DSN)%'\n      async: '%env(ASYNC_DSN)%'\n");
    ProcessOptions options{.env = {{"ASYNC_DSN", shared_broker().dsn(name, "queue=" + name)}}};

    const ProcessResult unset = cli({"setup", "-c", config}, options);
    CHECK(unset.status == 2);
    CHECK_THAT(unset.err, ContainsSubstring("OTHER_DSN") && ContainsSubstring("skipping 'cache'"));
    CHECK(peer.queue_exists(name));

    options.env["OTHER_DSN"] = "in-memory://";
    CHECK(json_size(cli_ok({"stats", "-c", config, "--json"}, options)) == 1);
}

TEST_CASE("stats counts the AMQP and SQL queues of a config") {
    Application application;
    application.publish("{}");
    application.add_failed("{}\n{}\n", "Ping", "boom");
    application.ok({"send", "dead", "{}", "--delay", "1h"});
    application.ok({"send", "failed.undecodable", "{"});
    const std::string json = application.ok({"stats", "--json"});

    REQUIRE(json_size(json) == 4);
    CHECK(json_at(json, "/0/queue") == application.queue);
    CHECK(json_at(json, "/0/ready") == "1");
    CHECK(json_at(json, "/0/consumers") == "0");
    CHECK(json_at(json, "/1/transport") == "failed");
    CHECK(json_at(json, "/1/ready") == "2");
    CHECK(json_at(json, "/2/queue") == "failed.undecodable");
    CHECK(json_at(json, "/3/ready") == "0");
    CHECK(json_at(json, "/3/delayed") == "1");
    CHECK(json_size(cli_ok({"stats", shared_postgres().url() + "?table_name=" + application.table, "--json"})) == 4);
}

TEST_CASE("stats shows the queues that exist beside one that does not, and creates nothing") {
    BoundQueue queue;
    const Process consumer{cli_words({"consume", queue.dsn()})};
    REQUIRE(wait_until([&] { return queue.peer.consumer_count(queue.name) == 1; }));
    const std::string missing = queue.peer.temporary_name();
    const ProcessResult result =
        cli({"stats", shared_broker().dsn(queue.name, "queues[]=" + missing + "&queues[]=" + queue.name), "--json"});

    CHECK(result.status == 1);
    CHECK(json_at(result.out, "/0/ready") == "null");
    CHECK(json_at(result.out, "/1/consumers") == "1");
    CHECK_THAT(result.err, ContainsSubstring(missing) && ContainsSubstring("consoomer setup"));
    CHECK_FALSE(queue.peer.queue_exists(missing));
}

TEST_CASE("stats fits a long queue name into the terminal") {
    Peer peer;
    const std::string name = peer.temporary_name(std::string(100, 'q'));
    peer.declare_queue(name);

    CHECK(OnTerminal{{"stats", shared_broker().dsn("amq.default", "queue=" + name)}}.finish().out ==
          "QUEUE" + std::string(59, ' ') + "READY  CONSUMERS\n" + std::string(59, 'q') + "...      0          0\n");
}

TEST_CASE("stats --watch redraws with rates until a signal") {
    BoundQueue queue;
    OnTerminal terminal{{"stats", queue.dsn(), "--watch", "--interval", "50ms"}};
    REQUIRE(terminal.wait_for("READY/S"));
    queue.peer.publish_numbered(queue.name, "", 10);
    CHECK(terminal.wait_for("  +"));
    terminal.process().signal(SIGINT);

    const ProcessResult result = terminal.finish();
    CHECK(result.status == 0);
    CHECK(result.out.rfind("\x1b[2J") > result.out.find("\x1b[2J"));
}

TEST_CASE("stats --watch --json prints one line for each reading, and ends with its pipe") {
    const BoundQueue queue;
    const Words lines = lines_of(run_checked(
        in_shell(R"("$@" | head -n 2)", {"stats", queue.dsn(), "--watch", "--json", "--interval", "10ms"})));

    CHECK(json_at(lines.at(0), "/0/ready_per_second") == "null");
    CHECK(json_at(lines.at(1), "/0/ready_per_second") == "0");
}

TEST_CASE("purge says how many and needs a yes") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 3);

    SECTION("without a terminal it refuses, whatever stdin says") {
        const ProcessResult result = cli({"purge", queue.dsn()}, {.input = "y\n", .keep_input_open = true});
        CHECK(result.status == 2);
        CHECK_THAT(result.err, ContainsSubstring("3 messages") && ContainsSubstring("--yes"));
        CHECK(queue.comes_to(3));
    }
    SECTION("with --yes") {
        CHECK_THAT(cli({"purge", queue.dsn(), "--yes"}).err, ContainsSubstring("deleted 3 messages"));
        CHECK(queue.comes_to(0));
    }
    SECTION("on a terminal") {
        const auto [answer, agreed] =
            GENERATE(table<std::string, bool>({{"y\n", true}, {"\n", false}, {"no\n", false}, {"\x04", false}}));
        OnTerminal terminal{{"purge", queue.dsn()}};
        REQUIRE(terminal.wait_for("[y/N]"));
        terminal.type(answer);
        const ProcessResult result = terminal.finish();
        CHECK_THAT(result.out, ContainsSubstring("delete 3 messages"));
        CHECK(result.status == (agreed ? 0 : 1));
        CHECK(queue.comes_to(agreed ? 0 : 3));
    }
    SECTION("a signal is a no") {
        OnTerminal terminal{{"purge", queue.dsn()}};
        REQUIRE(terminal.wait_for("[y/N]"));
        terminal.process().signal(SIGINT);
        CHECK(terminal.finish().status == 1);
        CHECK(queue.comes_to(3));
    }
}

TEST_CASE("purge of an SQL queue deletes only the rows that it asked about") {
    const Application application;
    application.add_failed("{}\n{}\n", "Ping", "boom");
    application.ok({"send", "dead", "{}"});
    OnTerminal terminal{application.with_config({"purge", "failed"})};
    REQUIRE(terminal.wait_for("[y/N]"));
    application.add_failed("{}\n", "Ping", "late");
    terminal.type("y\n");

    CHECK_THAT(terminal.finish().out, ContainsSubstring("deleted 2 messages"));
    CHECK(application.rows_in("failed") == 1);
    CHECK(application.rows_in("dead") == 1);
}

TEST_CASE("stats and purge do not pass off a missing table as an empty queue") {
    const TempDir folder;
    const std::string dsn = GENERATE(true, false) ? postgres_dsn() : "sqlite:///" + folder.file("typo.db");
    const ProcessResult stats = cli({"stats", dsn, "--json"});

    CHECK(stats.status == 1);
    CHECK(json_at(stats.out, "/0/ready") == "null");
    CHECK_THAT(json_at(stats.out, "/0/error"), ContainsSubstring("no table"));
    CHECK(cli({"purge", dsn, "--yes"}).status == 1);
    cli_ok({"setup", dsn});
    CHECK(json_at(cli_ok({"stats", dsn, "--json"}), "/0/error") == "null");
}

TEST_CASE("purge takes nothing that was typed before its question as the answer") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 3);
    // Bash reads the first line, by when the second waits too.
    OnTerminal terminal{{"purge", queue.dsn()}, R"(read -r _; exec "$@")"};
    terminal.type("\ny\n");
    REQUIRE(terminal.wait_for("[y/N]"));
    terminal.type("n\n");

    CHECK(terminal.finish().status == 1);
    CHECK(queue.comes_to(3));
}

TEST_CASE("stats shows what a worker set aside beside any RabbitMQ transport, while there is some") {
    Application application;
    CHECK(json_size(application.ok({"stats", "async", "--json"})) == 1);
    const std::string side = application.queue + GENERATE(".undecodable", ".suspect");
    application.peer.publish("", side, {});

    CHECK(json_at(application.ok({"stats", "async", "--json"}), "/1/queue") == side);
}

TEST_CASE("setup prepares the workers that a failed transport does not affect, and names the others") {
    BoundQueue conflicting;
    Peer& peer = conflicting.peer;
    const std::string sound = peer.temporary_name();
    const std::string dependent = peer.temporary_name();
    const auto dsn_of = [](const std::string& name) { return shared_broker().dsn(name, "queue=" + name); };
    const TempDir folder;
    const std::string config =
        folder.write("messenger.yaml", "framework: {messenger: {transports: {failed: '" +
                                           conflicting.dsn("queue_arguments[x-max-priority]=5") + "', sound: {dsn: '" +
                                           dsn_of(sound) + "', retry_strategy: {max_retries: 0}}, dependent: {dsn: '" +
                                           dsn_of(dependent) + "', failure_transport: failed}}}}");
    const ProcessResult result = cli({"setup", "-c", config});

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("dependent: a worker's queues are not set up, as failed is not"));
    CHECK(peer.queue_exists(sound + ".suspect"));
    CHECK_FALSE(peer.queue_exists(dependent + ".suspect"));
}
