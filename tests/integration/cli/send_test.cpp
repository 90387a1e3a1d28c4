#include "fixtures.hpp"
#include "support/relay.hpp"

#include <csignal>

using namespace consoomer;
using namespace consoomer::testing;
using namespace std::string_literals;

TEST_CASE("send passes a body and its flags on unchanged") {
    BoundQueue queue;
    queue.peer.bind(queue.name, queue.name, "eu");
    const std::string body = GENERATE(as<std::string>{}, "[1,2]", "{}", "", "stats", "-5");
    const ProcessResult result = cli({"send", "-", "--routing-key", "eu", "--header", "tenant=a=b", "-H", "list=[a,b]",
                                      "--priority", "7", "--content-type", "text/plain", "--", body},
                                     {.env = {{"CONSOOMER_DSN", queue.dsn()}}});

    CHECK(result.status == 0);
    CHECK(result.out + result.err == "");
    const PeerMessage message = queue.peer.get(queue.name);
    CHECK(message.body == body);
    CHECK(message.routing_key == "eu");
    CHECK(message.headers.text("tenant") == "a=b");
    CHECK(message.headers.text("list") == "[a,b]");
    CHECK(message.properties.priority == 7);
    CHECK(message.properties.content_type == "text/plain");
}

TEST_CASE("send takes stdin byte for byte") {
    BoundQueue queue;
    const std::string body = "\xEF\xBB\xBF\0\xFF\r\n"s + Random{}.bytes(300'000) + "\n";
    cli_ok({"send", queue.dsn()}, {.input = body});

    CHECK((queue.peer.drain_bodies(queue.name) == Words{body}));
}

TEST_CASE("send --delay holds the message back") {
    BoundQueue queue;
    const auto start = std::chrono::steady_clock::now();
    cli_ok({"send", queue.dsn(), "later", "--delay", GENERATE("600ms", "0.5s100ms")});

    CHECK(queue.peer.get(queue.name).body == "later");
    CHECK(std::chrono::steady_clock::now() - start >= 600ms);
}

TEST_CASE("send --lines gives the same messages however the file was saved") {
    BoundQueue queue;
    const std::string input = GENERATE(as<std::string>{}, "a\nb c\n", "a\r\nb c\r\n", "a\nb c", "a\n\nb c\n\r\n",
                                       "\xEF\xBB\xBF"
                                       "a\r\nb c");
    cli_ok({"send", queue.dsn(), "--lines"}, {.input = input});

    CHECK(queue.peer.drain_bodies(queue.name) == Words{"a", "b c"});
}

TEST_CASE("send --lines refuses UTF-16 and sends nothing") {
    BoundQueue queue;
    const ProcessResult result = cli({"send", queue.dsn(), "--lines"}, {.input = "\xFF\xFEx\0\n\0"s});

    CHECK(result.status == 2);
    CHECK_THAT(result.err, ContainsSubstring("iconv"));
    CHECK(queue.peer.message_count(queue.name) == 0);
}

TEST_CASE("send --lines names a line past the size limit and sends its neighbours") {
    BoundQueue queue;
    const std::string largest(200'000, 'x');
    const std::string input = largest + "\r\n" + largest + "y\nsmall\n" + std::string(3'000'000, 'z');
    const ProcessResult result = cli({"send", queue.dsn("max_body_bytes=200000"), "--lines"}, {.input = input});

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("line 2 not sent") && ContainsSubstring("line 4 not sent") &&
                               ContainsSubstring("max_body_bytes") && ContainsSubstring("2 messages confirmed, 2 not"));
    CHECK((queue.peer.drain_bodies(queue.name) == Words{largest, "small"}));
}

TEST_CASE("send refuses endless input at the size limit") {
    const BoundQueue queue;
    const ProcessResult result = run(in_shell(R"("$@" </dev/zero)", {"send", queue.dsn()}));

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("max_body_bytes"));
}

TEST_CASE("send --lines keeps the order of thousands") {
    BoundQueue queue;
    CHECK(run(in_shell(R"(seq 0 4999 | "$@")", {"send", queue.dsn(), "--lines"})).status == 0);
    CHECK(queue.peer.drain_bodies(queue.name) == numbered(5000));
}

TEST_CASE("send --lines says which lines a full queue refused") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string dsn = shared_broker().dsn(
        name, "queue=" + name + "&queue_arguments[x-max-length]=3&queue_arguments[x-overflow]=reject-publish");
    cli_ok({"setup", dsn});
    const ProcessResult result = cli({"send", dsn, "--lines"}, {.input = "1\n2\n3\n4\n5\n6\n"});

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("lines 4-6 not confirmed") && ContainsSubstring("3 messages confirmed"));
    CHECK(peer.drain_bodies(name) == Words{"1", "2", "3"});
}

TEST_CASE("send fails for a message that reaches no queue, under Symfony's DSN too") {
    const BoundQueue queue;
    const std::string symfony =
        "amqp://127.0.0.1:" + std::to_string(shared_broker().port()) + "/%2f/" + queue.name + "?exchange[type]=direct";
    const ProcessResult result =
        cli({"send", GENERATE(true, false) ? symfony : queue.dsn(), "x", "--routing-key", "typo"});

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("not sent") && ContainsSubstring("typo"));
    CHECK(lines_of(result.err).size() == 1);
}

TEST_CASE("send --lines sends each line as it comes, and a signal says where it stopped") {
    BoundQueue queue;
    Process sender{cli_words({"send", queue.dsn(), "--lines"}), {.input = "first\nhalf a li", .keep_input_open = true}};
    CHECK(queue.peer.get(queue.name).body == "first");
    sender.signal(SIGINT);
    const ProcessResult result = sender.wait();

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("line 2 and all after it not sent"));
    CHECK(queue.peer.message_count(queue.name) == 0);
}

TEST_CASE("send does not claim success when confirms never come") {
    BoundQueue queue;
    Relay relay{shared_broker().port()};
    Process sender{cli_words({"send", relay.dsn(queue.name, "confirm_timeout=1"), "--lines"}),
                   {.input = "1\n", .keep_input_open = true}};
    REQUIRE(wait_until([&] { return relay.count("basic.ack") == 1; }));
    relay.go_silent(testing::Direction::to_broker);
    sender.write("2\n3\n");
    sender.close_input();
    const ProcessResult result = sender.wait(20s);

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("not confirmed, but may have arrived") &&
                               ContainsSubstring("1 message confirmed, 2 not"));
}

TEST_CASE("send writes rows to an SQL queue") {
    const std::string table = unique_table();
    const std::string dsn = shared_postgres().url() + "?queue_name=jobs&table_name=" + table;
    CHECK(run(in_shell(R"(seq 1 1200 | "$@")", {"send", dsn, "--lines", "-H", "type=Ping"})).status == 0);
    cli_ok({"send", dsn, "'; DROP TABLE x; --", "--delay", "1h"});

    CHECK(shared_postgres().psql("SELECT count(*), sum(body::int) FROM " + table +
                                 " WHERE queue_name = 'jobs' AND headers::json->>'type' = 'Ping'") == "1200|720600\n");
    CHECK(shared_postgres().psql("SELECT body FROM " + table + " WHERE available_at >= created_at + interval '1h'") ==
          "'; DROP TABLE x; --\n");
    CHECK(cli({"send", dsn, "x", "--priority", "1"}).status == 2);
}

TEST_CASE("send warns that Symfony deletes a message with no type") {
    const Application application;
    CHECK_THAT(application.run({"send", "async", "{}"}).err, ContainsSubstring("no type header"));
    CHECK(application.run({"send", "async", "{}", "-H", "type=Ping"}).err.empty());
}

TEST_CASE("send warns once that Symfony deletes a body that is not a JSON object") {
    const Application application;
    const ProcessResult result =
        application.run({"send", "async", "--lines", "-H", "type=Ping"}, {.input = "{}\n[]\n{id:1}\n7\n"});

    CHECK(result.status == 0);
    CHECK_THAT(result.err, ContainsSubstring("not a JSON object, as on line 3") && !ContainsSubstring("line 4"));
}

TEST_CASE("send may broadcast to nobody on a Symfony transport with no queues") {
    Peer peer;
    const TempDir folder;
    const std::string config = folder.write(
        "messenger.yaml", "framework:\n  messenger:\n    transports:\n      events:\n        dsn: '%env(EVENTS)%'\n"
                          "        options: {queues: []}\n");
    const std::string dsn =
        "amqp://127.0.0.1:" + std::to_string(shared_broker().port()) + "/%2f/" + peer.temporary_name();
    const Words words{"send", "events", "{}", "-c", config};

    CHECK(cli(words, {.env = {{"EVENTS", dsn}}}).status == 0);
    CHECK(cli(words, {.env = {{"EVENTS", dsn + "?mandatory=1"}}}).status == 1);
}

TEST_CASE("send --lines commits a steady trickle to SQL without waiting for a full batch") {
    const std::string table = unique_table();
    const std::string dsn = shared_postgres().url() + "?table_name=" + table;
    run_checked(in_shell(R"(for i in {1..100}; do echo $i; sleep 0.01; done | "$@")", {"send", dsn, "--lines"}));

    CHECK(shared_postgres().psql("SELECT count(*), count(DISTINCT xmin::text) > 1 FROM " + table) == "100|t\n");
}
