#include "../../interop/symfony_app.hpp"
#include "common/pacer.hpp"
#include "common/scope_exit.hpp"
#include "fixtures.hpp"
#include "support/random.hpp"
#include "support/relay.hpp"

#include <consoomer/messenger/dead_letters.hpp>

#include <fmt/format.h>

#include <csignal>
#include <set>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

Table quorum_with_limit(std::optional<std::int32_t> limit) {
    Table arguments{{"x-queue-type", "quorum"}};
    if (limit) {
        arguments.set("x-delivery-limit", *limit);
    }
    return arguments;
}

/// As a worker declares its failure queue.
Table own_quorum() {
    return quorum_with_limit(1'000'000'000);
}

/// A queue that another client has declared.
struct ForeignQueue {
    explicit ForeignQueue(Table arguments = {}, const Broker& broker = shared_broker())
        : peer{broker.port()}, dsn{broker.dsn("amq.default", "queue=" + name)} {
        peer.declare_queue(name, {.arguments = std::move(arguments)});
    }

    void fill(std::size_t count) {
        peer.publish_numbered("", name, count);
        REQUIRE(comes_to(count));
    }
    [[nodiscard]] bool comes_to(std::size_t count) {
        return wait_until([&] { return peer.message_count(name) == count; });
    }

    Peer peer;
    std::string name = peer.temporary_name("dead");
    std::string dsn;
};

/// `work` and `sibling` get every message of one exchange, and `work` dead-letters into this queue under another key.
struct DeadLettered : ForeignQueue {
    explicit DeadLettered(Table arguments = {}) : ForeignQueue{std::move(arguments)} {
        peer.declare_exchange(work, {.type = "fanout"});
        peer.declare_queue(work, {.arguments = {{"x-dead-letter-exchange", ""}, {"x-dead-letter-routing-key", name}}});
        peer.declare_queue(sibling);
        peer.bind(work, work);
        peer.bind(sibling, work);
    }

    void publish(const std::string& body, const std::string& type, bool expires = false) {
        Properties properties{.message_id = "id-" + body, .type = type};
        properties.expiration = expires ? std::optional{0ms} : std::nullopt;
        peer.publish(work, "eu.paid", {.body = body, .properties = properties});
    }

    void reject(std::size_t count) {
        Transport transport{shared_broker().dsn(work, "auto_setup=0&queue=" + work)};
        for (std::size_t i = 0; i < count; ++i) {
            transport.reject(transport.get(patience).at(0));
        }
    }

    /// "a" and "b" are rejected, and "c" expires.
    void kill_three() {
        publish("a", "order");
        publish("b", "refund");
        reject(2);
        REQUIRE(comes_to(2));
        publish("c", "order", true);
        REQUIRE(comes_to(3));
        peer.purge(sibling);
    }

    std::string work = peer.temporary_name("work");
    std::string sibling = peer.temporary_name("sibling");
};

PeerMessage message_of_every_type() {
    const Table nested{{"base64", "dGV4dA=="}};
    return {.body = std::string{"\0\xff\n\x1b", 4},
            .headers = {{"a", std::int8_t{-8}},
                        {"b", std::uint8_t{200}},
                        {"c", std::int16_t{-300}},
                        {"d", std::uint16_t{60000}},
                        {"e", std::int32_t{7}},
                        {"f", std::uint32_t{4'000'000'000}},
                        {"g", INT64_MIN},
                        {"h", 0.1F},
                        {"i", 2.0},
                        {"j", Decimal::of(-1500, 2)},
                        {"k", Bytes{"text"}},
                        {"l", "not \xff text"},
                        {"m", Timestamp{1'700'000'000}},
                        {"n", nullptr},
                        {"o", true},
                        {"p", Array{std::int16_t{1}, "two", nested, Array{}}},
                        {"q", Table{{"inner", Bytes{"\xfe"}}, {"empty", Table{}}}}},
            .properties = {.content_type = "application/x",
                           .content_encoding = "none",
                           .delivery_mode = DeliveryMode::transient,
                           .priority = 3,
                           .correlation_id = "c",
                           .reply_to = "r",
                           .expiration = 1h,
                           .message_id = "m",
                           .timestamp = Timestamp{1'600'000'000},
                           .type = "t",
                           .user_id = "guest",
                           .app_id = "app"}};
}

void check_is_of_every_type(const PeerMessage& message) {
    const PeerMessage original = message_of_every_type();
    CHECK(message.body == original.body);
    CHECK(message.properties == original.properties);
    CHECK(message.headers.size() == original.headers.size());
    for (const auto& [name, value] : original.headers) {
        CAPTURE(name);
        CHECK(message.headers.at(name) == value);
    }
}

/// The program with no more than 200 MiB of data.
Words in_little_memory(const Words& arguments, const std::string& pipeline = {}) {
    return in_shell(R"(/usr/bin/python3 -c '
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"peak {peak} KiB", file=sys.stderr)
sys.exit(status or peak > 200 * 1024)' "$@")" +
                        pipeline,
                    arguments);
}

} // namespace

TEST_CASE("failed reads what the broker dead-lettered, and selects by type, error, age and id", "[dead]") {
    DeadLettered dead{GENERATE(Table{}, own_quorum())};
    dead.kill_three();
    const auto listed = [&](Words selectors) {
        selectors.insert(selectors.begin(), {"failed", "list", dead.dsn, "--json"});
        return cli_ok(selectors);
    };

    const std::string all = listed({});
    REQUIRE(json_size(all) == 3);
    CHECK(json_at(all, "/0/original_queue") == dead.work);
    CHECK(json_at(all, "/0/routing_key") == "eu.paid");
    CHECK(json_at(all, "/0/death_reason") == "rejected");
    CHECK(json_at(all, "/0/death_count") == "1");
    CHECK(json_at(all, "/2/death_reason") == "expired");
    CHECK(listed({}) == all);
    CHECK(json_size(listed({"--type", "order"})) == 2);
    CHECK(json_size(listed({"--type", "order", "--error", "EXPIRED"})) == 1);
    CHECK(json_size(listed({"--message-id", "id-b"})) == 1);
    CHECK(json_size(listed({"--newer-than", "1h"})) == 3);
    CHECK(json_size(listed({"--older-than", "1h"})) == 0);
    CHECK(json_size(listed({"--group"})) == 3);
    CHECK_THAT(cli_ok({"failed", "list", dead.dsn}), ContainsSubstring(dead.work) && ContainsSubstring("refund"));
    const std::string id = json_at(all, "/1/id");
    CHECK(json_at(cli_ok({"failed", "show", dead.dsn, id, "--json"}), "/0/body") == "b");

    const ProcessResult unasked = cli({"failed", "remove", dead.dsn, "--type", "order"});
    CHECK(unasked.status == 2);
    CHECK_THAT(unasked.err, ContainsSubstring("delete 2 messages"));
    cli_ok({"failed", "remove", dead.dsn, id, "--yes"});
    const ProcessResult again = cli({"failed", "remove", dead.dsn, id, "--yes"});
    CHECK(again.status == 1);
    CHECK_THAT(again.err, ContainsSubstring("id " + id));
    CHECK(dead.peer.drain_bodies(dead.name) == Words{"a", "c"});
}

TEST_CASE("failed retry sends a dead letter to the one queue that it came from", "[dead]") {
    DeadLettered dead{GENERATE(Table{}, own_quorum())};
    dead.kill_three();

    cli_ok({"failed", "retry", dead.dsn, "--type", "order", "--rate", "100/s"});
    Transport transport{shared_broker().dsn(dead.work, "auto_setup=0&queue=" + dead.work)};
    for (const char* body : {"a", "c"}) {
        const Envelope back = transport.get(patience).at(0);
        CHECK(back.body() == body);
        CHECK(back.headers().empty());
        CHECK(back.stamp<ReceivedStamp>()->routing_key == "eu.paid");
        CHECK(back.stamp<ReceivedStamp>()->exchange == dead.work);
        transport.ack(back);
    }
    CHECK(dead.peer.message_count(dead.sibling) == 0);
    CHECK(dead.peer.drain_bodies(dead.name) == Words{"b"});
}

TEST_CASE("failed retry keeps a dead letter whose copy is not confirmed", "[dead]") {
    DeadLettered dead;
    dead.kill_three();

    SECTION("its queue is gone") {
        dead.peer.delete_queue(dead.work);
        const ProcessResult result = cli({"failed", "retry", dead.dsn, "--all"});
        CHECK(result.status == 1);
        CHECK_THAT(result.err, ContainsSubstring("left 3") && ContainsSubstring("--to"));
    }
    SECTION("the connection is cut in place of the confirm") {
        Relay relay{shared_broker().port()};
        relay.cut_before("basic.ack");
        const ProcessResult result = cli({"failed", "retry", relay.dsn("x", "queue=" + dead.name), "--all"});
        CHECK(result.status == 1);
        CHECK_THAT(result.err, ContainsSubstring("stopped after 0"));
    }
    REQUIRE(dead.comes_to(3));
    CHECK(dead.peer.drain_bodies(dead.name) == Words{"a", "b", "c"});
}

TEST_CASE("a signal ends a slow retry with each message in one place", "[dead]") {
    DeadLettered dead{own_quorum()};
    dead.kill_three();

    Process retry{cli_words({"failed", "retry", dead.dsn, "--all", "--rate", "1/h"})};
    CHECK(dead.peer.get(dead.work).body == "a");
    retry.signal(SIGINT);
    CHECK_THAT(retry.wait().err, ContainsSubstring("stopped after 1"));
    REQUIRE(dead.comes_to(2));
    CHECK(dead.peer.drain_bodies(dead.name) == Words{"b", "c"});
    CHECK(dead.peer.message_count(dead.work) == 0);
}

TEST_CASE("a delay that a message has waited out is not where it came from", "[dead]") {
    DeadLettered dead;
    const std::string strategy = GENERATE("delay.strategy=ladder", "delay.queue_name_pattern=w{delay}{exchange}");
    Transport{
        shared_broker().dsn(dead.work, "exchange_type=fanout&confirm_timeout=30&delay.queue_type=classic&" + strategy)}
        .send(Envelope{"late"}.with(DelayStamp{6ms}).with(AmqpStamp{.routing_key = "eu.paid"}));
    dead.reject(1);
    REQUIRE(dead.comes_to(1));

    const std::string listed = cli_ok({"failed", "list", dead.dsn, "--json"});
    CHECK(json_at(listed, "/0/original_queue") == dead.work);
    CHECK(json_at(listed, "/0/routing_key") == "eu.paid");
}

TEST_CASE("what a worker parks on RabbitMQ bears any number of looks, and is retried with no config", "[dead]") {
    Peer peer;
    const std::string name = peer.temporary_name("dead");
    const std::string dsn = shared_broker().dsn(name, "exchange_type=fanout&queue_type=quorum&queue=" + name);
    CHECK(cli_ok({"failed", "list", dsn, "--parked", "--json"}) == "[]\n");
    cli_ok({"setup", dsn});
    peer.publish(name, "mail.sent", {.body = "\x1b[2J"});
    cli_ok({"work", dsn, "--retry-delays", "none", "--limit", "1", "--", "sh", "-c", "echo no inbox >&2; exit 1"});

    messenger::DeadLetterQueue parked{shared_broker().dsn(name, "queue=" + name + ".failed")};
    for (int look = 0; look < 25; ++look) {
        REQUIRE(parked.group().groups.size() == 1);
    }
    CHECK_THAT(cli_ok({"failed", "show", dsn, "--parked", "--error", "no inbox"}),
               ContainsSubstring("mail.sent") && !ContainsSubstring("\x1b"));
    CHECK_THAT(cli({"failed", "list", dsn}).err, ContainsSubstring("add --parked for the 1 failed message"));
    cli_ok({"failed", "retry", dsn, "--parked", "--all"});
    CHECK(cli_ok({"work", dsn, "--limit", "1", "--", "printenv", "CONSOOMER_TYPE", "CONSOOMER_RETRY_COUNT"}) ==
          "mail.sent\n0\n");
    CHECK(parked.size() == 0);
    peer.delete_queue(name + ".failed");
}

TEST_CASE("a message whose headers were packed into its body is retried as it first was", "[dead]") {
    ForeignQueue queue;
    const Table headers{
        {"price", Decimal::of(-15, 1)},
        {"list", Array{Bytes{"\xff"}, Timestamp{7}, Table{{"n", std::int64_t{-1}}}, 0.5, true, nullptr}},
        {"large", std::string(126'750, 'x')}}; // no room is left for the worker's own
    queue.peer.publish("", queue.name,
                       {.body = "a\nb", .headers = headers, .properties = {.priority = 2, .type = "t"}});
    cli_ok({"work", queue.dsn, "--retry-delays", "none", "--limit", "1", "--", "false"});
    REQUIRE(json_at(cli_ok({"peek", queue.dsn, "--undecodable", "--json"}), "/headers/X-Consoomer-Packed") == "true");

    cli_ok({"failed", "retry", queue.dsn, "--undecodable", "--all"});
    const PeerMessage back = queue.peer.get(queue.name);
    CHECK(back.body == "a\nb");
    CHECK(back.properties.type == "t");
    CHECK(back.properties.priority == 2);
    for (const auto& [name, value] : headers) {
        CHECK(back.headers.at(name) == value);
    }
    queue.peer.delete_queue(queue.name + ".failed");
    queue.peer.delete_queue(queue.name + ".failed.undecodable");
}

TEST_CASE("what Symfony parks on RabbitMQ is retried with no config", "[dead]") {
    Peer peer;
    const std::string work = peer.temporary_name("async");
    const std::string failed = peer.temporary_name("failed");
    const std::string server = fmt::format("amqp://guest:guest@127.0.0.1:{}/%2f/", shared_broker().port());
    const SymfonyApp app{{{"MESSENGER_TRANSPORT_DSN", server + work},
                          {"MESSENGER_FAILURE_DSN", server + failed},
                          {"RETRIES", "1"},
                          {"RETRY_DELAY", "10"}}};
    app.console({"app:dispatch", R"(new App\Message\Ping(7))"});
    app.console({"messenger:consume", "async", "--limit=2", "--sleep=0.05"}, {{"FAIL", "1"}});
    REQUIRE(wait_until([&] { return peer.message_count(failed) == 1; }));

    const std::string listed = cli_ok({"failed", "list", server + failed, "--newer-than", "1h", "--json"});
    CHECK(json_at(listed, "/0/type") == R"(App\Message\Ping)");
    CHECK(json_at(listed, "/0/original_queue") == work);
    CHECK_THAT(json_at(listed, "/0/error"), ContainsSubstring("PHP failed"));
    cli_ok({"failed", "retry", server + failed, "--all"});
    CHECK_THAT(app.console({"messenger:consume", "async", "--limit=1"}), ContainsSubstring("handling Ping 7"));
    CHECK(peer.message_count(failed) == 0);
}

TEST_CASE("failed retry follows a config from a RabbitMQ failure transport to a table", "[dead]") {
    ForeignQueue failed;
    const TempDir folder;
    const std::string config = folder.write(
        "messenger.yaml",
        fmt::format(
            "framework:\n  messenger:\n    serializer: {{default_serializer: messenger.transport.symfony_serializer}}\n"
            "    failure_transport: failed\n    transports:\n"
            "      async: {{dsn: 'sqlite:///{}', retry_strategy: {{max_retries: 0}}}}\n      failed: '{}'\n",
            folder.file("app.db"), failed.dsn));
    cli_ok({"send", "async", "{}", "-H", "type=Ping", "-c", config});
    cli_ok({"work", "async", "-c", config, "--limit", "1", "--", "false"});
    REQUIRE(failed.comes_to(1));

    cli_ok({"failed", "retry", "async", "--parked", "--type", "Ping", "-c", config});
    CHECK(cli_ok({"peek", "async", "-c", config}) == "{}\n");
    CHECK(failed.comes_to(0));
}

TEST_CASE("looks and removals of any depth keep a queue's order", "[dead]") {
    ForeignQueue queue{GENERATE(Table{}, own_quorum())};
    queue.fill(1500);
    Words expected = numbered(1500);
    Random random;
    Transport transport{queue.dsn};

    for (int round = 0; round < 6; ++round) {
        // Small pages make for several channels.
        QueueBrowser browser{transport, queue.name, {.page_size = round % 2 == 0 ? 500U : 20U}};
        const auto depth = static_cast<std::size_t>(random.between(1, 1400));
        const int one_in = random.between(2, 200);
        Words seen;
        Words kept;
        while (seen.size() < std::min(depth, expected.size())) {
            const std::vector<Envelope> batch = browser.next(300);
            REQUIRE(!batch.empty());
            for (const Envelope& envelope : batch) {
                seen.push_back(envelope.body());
                random.between(1, one_in) == 1 ? browser.remove(envelope) : kept.push_back(envelope.body());
            }
        }
        CHECK_THROWS_AS(browser.remove(Envelope{}), InvalidArgument);
        browser.close();
        REQUIRE(std::equal(seen.begin(), seen.end(), expected.begin()));
        kept.insert(kept.end(), expected.begin() + static_cast<std::ptrdiff_t>(seen.size()), expected.end());
        expected = kept;
        REQUIRE(queue.comes_to(expected.size()));
    }
    CHECK(cli_ok({"peek", queue.dsn, "--count", "2"}) == expected[0] + '\n' + expected[1] + '\n');
    CHECK(run_checked(in_shell(R"("$@" | head -n 1)", {"peek", queue.dsn})) == expected[0] + '\n');
    CHECK(lines_of(cli_ok({"peek", queue.dsn})) == expected);
}

TEST_CASE("a look is refused before it can do harm", "[dead]") {
    SECTION("a quorum queue that may have a delivery limit") {
        ForeignQueue queue{quorum_with_limit(GENERATE(std::optional<std::int32_t>{}, std::optional{2}))};
        queue.fill(2);
        for (const Words& words : {Words{"peek", queue.dsn}, Words{"failed", "list", queue.dsn},
                                   Words{"failed", "remove", queue.dsn, "--type", "x", "--yes"}}) {
            const ProcessResult result = cli(words);
            CHECK(result.status == 1);
            CHECK_THAT(result.err, ContainsSubstring("delivery limit") && ContainsSubstring("--force"));
        }
        CHECK(json_at(cli_ok({"peek", queue.dsn, "--force", "--json", "--count", "1"}), "/redelivered") == "false");
    }
    SECTION("a limit of -1, which is none only since RabbitMQ 4") {
        ForeignQueue queue{quorum_with_limit(-1)};
        queue.fill(1);
        CHECK(cli({"peek", queue.dsn}).status == (shared_broker().major_version() >= 4 ? 0 : 1));
        CHECK(queue.comes_to(1));
    }
    SECTION("an auto-delete queue") {
        Peer peer;
        const std::string name = peer.temporary_name();
        peer.declare_queue(name, {.arguments = {{"x-message-ttl", 600'000}}, .auto_delete = true});
        peer.publish_numbered("", name, 1);
        CHECK_THAT(cli({"peek", shared_broker().dsn("x", "queue=" + name), "--force"}).err,
                   ContainsSubstring("auto-delete"));
        CHECK(peer.message_count(name) == 1);
    }
}

TEST_CASE("a retry that is repeated does not use up a delivery limit", "[dead]") {
    ForeignQueue queue{quorum_with_limit(1)};
    queue.fill(3);

    messenger::DeadLetterQueue letters{queue.dsn};
    for (int attempt = 0; attempt < 4; ++attempt) {
        CHECK(letters.retry({}).declined == 3); // they do not say where they came from
        REQUIRE(queue.comes_to(3));
    }
    ForeignQueue other;
    cli_ok({"failed", "retry", queue.dsn, "--all", "--queue", other.name});
    CHECK(other.peer.drain_bodies(other.name) == numbered(3));
    CHECK(queue.comes_to(0));
}

TEST_CASE("remove deletes every message only if it is told so", "[dead]") {
    ForeignQueue queue;
    queue.fill(3);
    messenger::DeadLetterQueue letters{queue.dsn};

    CHECK_THROWS_WITH(letters.remove({.ids = {}}), ContainsSubstring("{.all = true}"));
    CHECK(letters.remove({.limit = 1}).removed == 1);
    CHECK(letters.remove({.all = true}).removed == 2);
}

TEST_CASE("peek reads a stream, and a queue with many arguments", "[dead]") {
    const bool stream = GENERATE(true, false);
    ForeignQueue queue{stream ? Table{{"x-queue-type", "stream"}}
                              : Table{{"x-max-priority", 5},
                                      {"x-dead-letter-exchange", ""},
                                      {"x-dead-letter-routing-key", "12"},
                                      {"x-single-active-consumer", true},
                                      {"x-overflow", "reject-publish"}}};
    queue.peer.publish_numbered("", queue.name, 40);

    CHECK(lines_of(cli_ok({"peek", queue.dsn + (stream ? "&queue_type=stream" : ""), "--count", "40"})) ==
          numbered(40));
}

TEST_CASE("send --json restores every header type and property of consume --json and peek --json", "[dead]") {
    ForeignQueue from;
    ForeignQueue to;
    from.peer.publish("", from.name, message_of_every_type());

    const std::string peeked = cli_ok({"peek", from.dsn, "--json"});
    const std::string consumed = cli_ok({"consume", from.dsn, "--json", "--count", "1"});
    cli_ok({"send", to.dsn, "--json"}, {.input = peeked + consumed});
    check_is_of_every_type(to.peer.get(to.name));
    check_is_of_every_type(to.peer.get(to.name));

    const std::string lines = R"({"body":"1"})"
                              "\r\nnot JSON\n"
                              R"({"body":"","headers":{"n":300},"header_types":{"n":"int8"}})"
                              "\n" +
                              std::string(1000, '[') + "\n" + R"({"body":"2","properties":{"user_id":"other"}})";
    const ProcessResult mixed = cli({"send", to.dsn, "--json"}, {.input = lines});
    CHECK(mixed.status == 1);
    CHECK_THAT(mixed.err, ContainsSubstring("line 2 not sent") && ContainsSubstring("line 3 not sent: header 'n'") &&
                              ContainsSubstring("line 4 not sent") && ContainsSubstring("user_id"));
    CHECK(to.peer.drain_bodies(to.name) == Words{"1", "2"});
}

TEST_CASE("move keeps a message whole between queues and tables", "[dead]") {
    ForeignQueue from;
    ForeignQueue to;
    const TempDir folder;
    const std::string sqlite = "sqlite:///" + folder.file("moved.db");
    const std::string postgres = shared_postgres().url() + "?table_name=" + unique_table();
    from.peer.publish("", from.name, message_of_every_type());

    cli_ok({"move", from.dsn, sqlite});
    cli_ok({"move", sqlite, postgres});
    cli_ok({"move", postgres, to.dsn});
    CHECK(cli_ok({"peek", from.dsn}) + cli_ok({"peek", sqlite}) + cli_ok({"peek", postgres}) == "");
    check_is_of_every_type(to.peer.get(to.name));
}

TEST_CASE("a dead letter that was backed up and moved can still be retried", "[dead]") {
    DeadLettered dead;
    dead.kill_three();
    ForeignQueue restored;
    ForeignQueue moved;

    cli_ok({"send", restored.dsn, "--json"}, {.input = cli_ok({"peek", dead.dsn, "--json"})});
    cli_ok({"move", restored.dsn, moved.dsn, "--type", "order"});
    cli_ok({"failed", "retry", moved.dsn, "--all"});
    CHECK(dead.peer.drain_bodies(dead.work) == Words{"a", "c"});
    CHECK(restored.peer.drain_bodies(restored.name) == Words{"b"});
}

TEST_CASE("move loses nothing when its destination fails, and continues", "[dead]") {
    ForeignQueue from{GENERATE(Table{}, own_quorum())};
    ForeignQueue to;
    from.fill(1200);

    cli_ok({"move", from.dsn, to.dsn, "--limit", "100"});
    CHECK(to.peer.drain_bodies(to.name) == numbered(100));
    Relay relay{shared_broker().port()};
    relay.cut_after_frames(testing::Direction::both, 1000);
    CHECK(cli({"move", from.dsn, relay.dsn("amq.default", "queue=" + to.name)}).status == 1);
    cli_ok({"move", from.dsn, to.dsn});
    const Words arrived = to.peer.drain_bodies(to.name);
    CHECK(std::set<std::string>(arrived.begin(), arrived.end()).size() == 1100);
    CHECK(from.comes_to(0));
}

TEST_CASE("failed selects rows by error, age and message id", "[dead]") {
    Application application;
    application.add_failed("[1]\n[2]\n", "Ping", "Connection timed out");
    application.add_failed("[3]\n", "Ping", "no parent");
    shared_postgres().psql("UPDATE " + application.table +
                           " SET created_at = created_at - interval '2 days' WHERE id = 1");
    const auto listed = [&](Words selectors) {
        selectors.insert(selectors.begin(), {"failed", "list", "failed", "--json"});
        return application.ok(selectors);
    };

    CHECK(json_size(listed({"--error", "TIMED OUT"})) == 2);
    CHECK(json_size(listed({"--newer-than", "1d"})) == 2);
    CHECK(json_at(listed({"--message-id", json_at(listed({}), "/2/message_id")}), "/0/id") == "3");
    application.ok({"failed", "retry", "failed", "--error", "timed", "--newer-than", "1d", "--rate", "100/s"});
    CHECK(application.peer.drain_bodies(application.queue) == Words{"[2]"});
    application.ok({"failed", "remove", "failed", "--older-than", "1d", "--yes"});
    CHECK(application.ok({"peek", "failed"}) == "[3]\n");
}

TEST_CASE("a rate spreads steps evenly, and a pause earns no burst", "[dead]") {
    detail::Pacer pacer{10, 1s};
    const Clock::time_point start{1h};

    CHECK(pacer.reserve(start) == 0ms);
    CHECK(pacer.reserve(start + 30ms) == 70ms);
    CHECK(pacer.reserve(start + 101ms) == 99ms);
    CHECK(pacer.reserve(start + 5s) == 0ms);
    CHECK(pacer.reserve(start + 5s) == 100ms);
    CHECK(pacer.steps_in(1s, 500) == 10);
}

TEST_CASE("the management API decides whether a quorum queue can be looked at", "[dead]") {
    const ManagedBroker broker{"collect_statistics_interval = 500\n"};
    broker.api("PUT", "policies/%2f/limit", R"({"pattern":"^limited","definition":{"delivery-limit":3}})");
    broker.api("PUT", "policies/%2f/ample", R"({"pattern":"^dead","definition":{"delivery-limit":2000000}})");
    ForeignQueue ample{quorum_with_limit({}), broker};
    ample.fill(1);
    const std::string limited = "limited / \xC3\xA9";
    ample.peer.declare_queue(limited, {.arguments = own_quorum()});
    ample.peer.publish_numbered("", limited, 1);
    const auto peek = [&](const std::string& url, const std::string& query = {}) {
        return cli({"peek", ample.dsn + query}, {.env = {{"CONSOOMER_MANAGEMENT_URL", url}}});
    };

    CHECK(peek("").status == 1);
    CHECK(peek(" " + broker.management_url() + "/#/queues\n").out == "0\n");
    CHECK_THAT(
        cli({"peek", broker.dsn("x", "queue=limited%20/%20%C3%A9"), "--management", broker.management_url()}).err,
        ContainsSubstring("delivery limit of 3"));
    CHECK(cli_ok({"peek", broker.tls_dsn("x", "queue=" + ample.name), "--management", broker.management_tls_url()}) ==
          "0\n");
    CHECK_THAT(peek(broker.management_tls_url()).err, ContainsSubstring("certificate"));

    const std::string wrong_login = "http://guest:s3c/r@et@" + broker.management_url().substr(7);
    CHECK_THAT(peek(wrong_login).err,
               ContainsSubstring("401") && !ContainsSubstring("s3c") && !ContainsSubstring("@et"));
    const ProcessResult malformed = peek("guest:s3cret@127.0.0.1");
    CHECK(malformed.status == 2);
    CHECK_THAT(malformed.err, ContainsSubstring("CONSOOMER_MANAGEMENT_URL") && !ContainsSubstring("s3cret"));
    const Socket silent = Socket::listen();
    CHECK_THAT(peek(fmt::format("http://127.0.0.1:{}", silent.port()), "&rpc_timeout=1").err,
               ContainsSubstring("timed out"));

    // Another broker has a queue of the same name, which is classic here.
    ForeignQueue elsewhere{quorum_with_limit(3)};
    elsewhere.fill(1);
    ample.peer.declare_queue(elsewhere.name);
    const ProcessResult misled = cli({"peek", elsewhere.dsn, "--management", broker.management_url()});
    CHECK(misled.status == 1);
    CHECK_THAT(misled.err, ContainsSubstring("another broker's") && ContainsSubstring("delivery limit of 3"));

    // A user who may only read cannot find out over AMQP what kind of queue it is.
    broker.api("PUT", "users/reader", R"({"password":"guest","tags":"monitoring"})");
    broker.api("PUT", "permissions/%2f/reader", R"({"configure":"^$","write":"^$","read":".*"})");
    ForeignQueue classic{{}, broker};
    classic.fill(1);
    classic.dsn.replace(classic.dsn.find("guest"), 5, "reader");
    CHECK_THAT(cli({"peek", classic.dsn}).err, ContainsSubstring("right to configure"));
    CHECK(cli_ok({"peek", classic.dsn, "--management", broker.management_url()}) == "0\n");
}

TEST_CASE("a worker's failure queue bears many looks in a vhost whose default queue type is quorum", "[dead]") {
    const std::string vhost = Peer{}.temporary_name("vhost");
    const auto eval = [&vhost](const std::string& script) {
        shared_broker().ctl(
            {"eval", fmt::format(R"(V = <<"{}">>, By = <<"tests">>, All = <<".*">>, {}.)", vhost, script)});
    };
    // RabbitMQ 3.10 has no such default, and makes classic queues.
    eval(R"(ok = rabbit_vhost:add(V, By),
            ok = rabbit_auth_backend_internal:set_permissions(<<"guest">>, V, All, All, All, By),
            catch rabbit_vhost:update_metadata(V, #{default_queue_type => <<"quorum">>}, By))");
    const detail::ScopeExit remove_vhost{[&] { CHECK_NOTHROW(eval("ok = rabbit_vhost:delete(V, By)")); }};
    const std::string dsn =
        fmt::format("amqp-consoomer://127.0.0.1:{}/{}/shop?queue=billing", shared_broker().port(), vhost);
    cli_ok({"setup", dsn, "--retry-delays", "none"});
    cli_ok({"send", dsn, "kept"});
    cli_ok({"work", dsn, "--retry-delays", "none", "--limit", "1", "--", "false"});

    messenger::DeadLetterQueue parked{dsn + ".failed"};
    for (int look = 0; look < 25; ++look) {
        REQUIRE(parked.for_each({}, [](const messenger::DeadLetter&) {}).selected == 1);
    }
    CHECK(cli_ok({"peek", dsn, "--parked"}) == "kept\n");
}

TEST_CASE("large messages behind small ones are read in bounded memory", "[.][long_queue]") {
    ForeignQueue queue;
    queue.fill(400);
    const std::size_t size = std::size_t{4} << 20U;
    for (int i = 0; i < 100; ++i) {
        queue.peer.publish("", queue.name, {.body = std::string(size - 1, 'x')});
    }
    CHECK(run_checked(in_little_memory({"peek", queue.dsn}, " | tail -n 100 | wc -c"), {}, 5min) ==
          fmt::format("{}\n", 100 * size));
}

TEST_CASE("a queue of a million is read in bounded memory, and keeps its order", "[.][long_queue]") {
    constexpr std::size_t million = 1'000'000;
    const PrivateBroker broker;
    ForeignQueue queue{GENERATE(Table{}, own_quorum()), broker};
    queue.peer.publish_numbered("", queue.name, million);
    queue.peer.publish("", queue.name, {.body = "rare", .properties = {.type = "rare"}});
    REQUIRE(queue.comes_to(million + 1));

    CHECK(cli_ok({"peek", queue.dsn, "--count", "2"}) == "0\n1\n");
    run_checked(in_little_memory({"failed", "remove", queue.dsn, "--type", "rare", "--yes"}), {}, 15min);
    run_checked(in_little_memory({"peek", queue.dsn}, " | cmp - <(seq 0 999999)"), {}, 15min);
    CHECK(queue.comes_to(million));
}
