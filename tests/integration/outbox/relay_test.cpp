#include "fixture.hpp"

#include "support/pgbouncer.hpp"
#include "support/relay.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

using Bodies = std::vector<std::string>;

struct Placed {
    int id = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placed, id)

struct Unrouted {
    int id = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Unrouted, id)

} // namespace

TEST_CASE("a relay sends the rows in order, in several batches, and deletes them") {
    ON_EACH_DATABASE(table);
    OutboxScene scene{table.dsn()};
    Bodies bodies = scene.add_numbers(1, 250);
    RunningRelay relay{scene.outbox, scene.transport, {.batch_size = 100}};
    REQUIRE(relay.has_sent(250));
    scene.add(bodies.emplace_back("later"));
    REQUIRE(relay.has_sent(251));

    CHECK(scene.peer.drain_bodies(scene.queue) == bodies);
    CHECK(table.count() == 0);
    CHECK(wait_until([&] { return relay->health().connected; }));
    CHECK(wait_until([&] { return relay->metrics().backlog.value_or(sql::OutboxBacklog{1}).waiting == 0; }));
    CHECK_THROWS_WITH(relay->run(), ContainsSubstring("running already"));
    relay.stop();
    CHECK_FALSE(relay->metrics().active);
    CHECK_FALSE(relay->health().connected);
}

TEST_CASE("a message comes out of the outbox as a transport would have sent it") {
    ON_EACH_DATABASE(table);
    OutboxScene scene{table.dsn()};
    const Headers headers{{"type", "order.placed"},
                          {"traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
                          {"small", std::int16_t{-7}},
                          {"bytes", Bytes{std::string{"\0\xff", 2}}},
                          {"nested", Table{{"text", "gr\xc3\xbc\xc3\x9f \xf0\x9f\x90\x87"}}}};
    const Properties properties{.content_type = "text/plain",
                                .delivery_mode = DeliveryMode::transient,
                                .correlation_id = "c",
                                .message_id = "\xc3\xa4",
                                .timestamp = Timestamp{5},
                                .type = "t"};
    const std::vector<Envelope> envelopes{
        Envelope{"\xf0\x9f\x90\x87 ' \\ $1 ?", headers, properties}.with(AmqpStamp{.routing_key = "\xc3\xa9.eu"}),
        Envelope{std::string{"\0\xff\x80", 3}, {}, {.message_id = std::string{"\0\xff", 2}}}.with(PriorityStamp{7}),
        Envelope{"", {}, {.message_id = "empty"}}.with(AmqpStamp{.routing_key = std::string{"a\0b", 3}}),
        Envelope{Random{}.bytes(300'000), {}, {.message_id = "large"}},
        Envelope{"direct", {}, {.message_id = "direct"}}.with(AmqpStamp{.routing_key = "", .queue = scene.queue})};
    for (const Envelope& envelope : envelopes) {
        scene.transport.send(envelope);
        CHECK(scene.outbox.add(scene.app.ref(), envelope) == envelope.properties().message_id);
    }
    const std::vector<PeerMessage> wanted = scene.peer.drain(scene.queue);

    const RunningRelay relay{scene.outbox, scene.transport};
    REQUIRE(wanted.size() == envelopes.size());
    for (const PeerMessage& direct : wanted) {
        const PeerMessage relayed = scene.peer.get(scene.queue);
        CHECK((relayed.body == direct.body));
        CHECK(relayed.headers == direct.headers);
        CHECK(relayed.properties == direct.properties);
        CHECK(relayed.routing_key == direct.routing_key);
        CHECK(relayed.exchange == direct.exchange);
    }
}

TEST_CASE("a delayed row is delayed at the broker, and holds up no other") {
    ON_EACH_DATABASE(table);
    OutboxScene scene{table.dsn()};
    Transport transport{dsn_for(shared_broker().port(), scene.queue, "exchange_type=topic&delay.queue_type=classic")};
    scene.outbox.add(scene.app.ref(), Envelope{"delayed"}.with(DelayStamp{700ms}));
    scene.add("prompt");

    const auto began = Clock::now();
    const RunningRelay relay{scene.outbox, transport};
    Bodies bodies{scene.peer.get(scene.queue).body, scene.peer.get(scene.queue).body};
    CHECK(Clock::now() - began >= 700ms);
    std::ranges::sort(bodies);
    CHECK(bodies == Bodies{"delayed", "prompt"});
}

TEST_CASE("another language needs to give only a body") {
    ON_EACH_DATABASE(table);
    OutboxScene scene{table.dsn()};
    const RunningRelay relay{scene.outbox, scene.transport};

    table.sql("INSERT INTO $T (body) VALUES ('one'), ('two')");
    table.sql(R"(INSERT INTO $T (body, routing_key, headers) VALUES ('three', 'eu', '{"type": "order.placed"}'))");

    const PeerMessage one = scene.peer.get(scene.queue);
    const PeerMessage two = scene.peer.get(scene.queue);
    const PeerMessage three = scene.peer.get(scene.queue);
    CHECK(one.properties.message_id.value_or("").size() >= 32);
    CHECK(one.properties.message_id != two.properties.message_id);
    CHECK(three.routing_key == "eu");
    CHECK(three.headers.text("type") == "order.placed");
}

TEST_CASE("a body in the database's own base64 arrives as bytes, and one that is not base64 is set aside",
          "[postgres]") {
    ON_EACH_SERVER(table);
    OutboxScene scene{table.dsn()};
    const std::string bytes(200, 'z'); // several lines
    const std::string insert = R"(INSERT INTO $T (headers, body) VALUES ('{"X-Consoomer-Body-Encoding": "base64"}', )";
    table.sql(insert + "'not base64!')");
    table.sql(insert + (database == "mysql" ? "TO_BASE64($1))" : "encode($1, 'base64'))"), {bytes});

    RunningRelay relay{scene.outbox, scene.transport};

    CHECK(scene.peer.get(scene.queue).body == bytes);
    CHECK(wait_until([&] { return relay->metrics().set_aside == 1; }));
}

TEST_CASE("on PostgreSQL a commit wakes the relay", "[postgres]") {
    const TestTable table{"postgresql"};
    OutboxScene scene{table.dsn()};
    const RunningRelay relay{scene.outbox, scene.transport, {.poll_interval = 1h}};
    for (const char* body : {"one", "two", "three"}) {
        scene.add(body);
        CHECK(scene.peer.get(scene.queue).body == body);
    }
}

TEST_CASE("a row that commits long after later ones is sent, and before those that follow its commit", "[postgres]") {
    ON_EACH_SERVER(table);
    OutboxScene scene{table.dsn()};
    RunningRelay relay{scene.outbox, scene.transport};
    const AppConnection slow{table.dsn()};
    scene.add("first");
    slow.begin();
    scene.outbox.add(slow.ref(), Envelope{"late"});
    scene.add_numbers(1, 30);
    REQUIRE(relay.has_sent(31));
    scene.peer.purge(scene.queue);

    // The relay reviews its gaps every second.
    CHECK(holds_for([&] { return relay->metrics().sent == 31; }, database == "postgresql" ? 2500ms : 0ms));
    slow.run("COMMIT");
    scene.add("after");

    REQUIRE(relay.has_sent(33));
    CHECK(scene.peer.drain_bodies(scene.queue) == Bodies{"late", "after"});
    CHECK(relay->metrics().failures == 0);
}

TEST_CASE("a relay finds rows whose ids start again", "[postgres]") {
    const TestTable table{"postgresql"};
    OutboxScene scene{table.dsn()};
    const RunningRelay relay{scene.outbox, scene.transport};
    scene.add_numbers(1, 5);
    REQUIRE(relay.has_sent(5));

    table.sql("ALTER TABLE $T ALTER id RESTART");
    scene.add("again");

    CHECK(relay.has_sent(6));
}

TEST_CASE("rows that are refused for good are set aside, and can be put back") {
    ON_EACH_DATABASE(table);
    OutboxScene scene{table.dsn()};
    const std::string missing = scene.peer.temporary_name("missing");
    scene.add("before");
    const std::string id = scene.outbox.add(scene.app.ref(), Envelope{"\xff", {{"n", std::int8_t{1}}}}.with(
                                                                 AmqpStamp{.routing_key = "k", .queue = missing}));
    scene.outbox.add(scene.app.ref(), Envelope{"forged", {}, {.user_id = "somebody"}});
    table.sql("INSERT INTO $T (body, headers) VALUES ('garbled', 'no JSON')");
    scene.outbox.add(scene.app.ref(), Envelope{"broadcast"}.with(AmqpStamp{.mandatory = false, .queue = missing}));
    scene.add("after");

    RunningRelay relay{scene.outbox, scene.transport};
    REQUIRE(wait_until([&] { return table.count() == 0; }));

    const Bodies arrived = scene.peer.drain_bodies(scene.queue);
    CHECK(std::set(arrived.begin(), arrived.end()) == std::set<std::string>{"before", "after"});
    CHECK(scene.outbox.backlog().set_aside == 3);
    sql::Transport failed{scene.outbox.failed_options()};
    std::map<std::string, sql::Row> rows;
    for (const sql::Row& row : failed.list().rows) {
        rows[row.envelope.body()] = row;
    }
    const auto error_of = [&rows](const char* body) {
        return messenger::history_of(rows.at(body).envelope).error.value();
    };
    CHECK(error_of("\xff").exception_class == "consoomer::Unroutable");
    CHECK_THAT(error_of("forged").message, ContainsSubstring("user_id"));
    CHECK_THAT(error_of("garbled").message, ContainsSubstring("JSON"));
    CHECK(wait_until([&] { return scene.log.contains("set aside"); }));

    scene.peer.declare_queue(missing);
    scene.outbox.put_back(rows.at("\xff").envelope);
    const PeerMessage again = scene.peer.get(missing);
    CHECK(again.body == "\xff");
    CHECK(again.properties.message_id == id);
    CHECK(again.headers.find("n")->get_if<std::int8_t>() != nullptr);
    CHECK_FALSE(again.headers.contains("X-Consoomer-Error"));
    CHECK_THROWS_AS(scene.outbox.put_back(rows.at("garbled").envelope), InvalidArgument);
}

TEST_CASE("a refusal that would meet every row ends the relay, and sets nothing aside") {
    const TestTable table{"sqlite"};
    OutboxScene scene{table.dsn()};
    scene.add_numbers(1, 3);
    scene.peer.delete_exchange(scene.queue);

    CHECK_THROWS_AS(sql::Relay(scene.outbox, scene.transport).run(), BrokerError);

    CHECK(table.count() == 3);
    CHECK_THROWS_AS(sql::Relay(scene.outbox, scene.transport, {.batch_size = 0}), InvalidArgument);
}

TEST_CASE("a relay creates its tables and its target's queue") {
    const TestTable table{"sqlite"};
    Peer peer;
    const std::string name = peer.temporary_name("outbox");
    Transport transport{shared_broker().dsn(name, "queue=" + name)};
    const sql::Outbox outbox{table.dsn()};
    CHECK_THROWS_AS(sql::Relay(sql::Outbox{table.dsn("auto_setup=0")}, transport).run(), sql::DatabaseError);

    RunningRelay relay{outbox, transport};
    REQUIRE(wait_until([&] { return relay->metrics().active; }));
    outbox.add(AppConnection{table.dsn()}.ref(), Envelope{"x"});

    REQUIRE(relay.has_sent(1));
    CHECK(peer.get(name).body == "x");
}

TEST_CASE("a full queue holds the rows in the outbox") {
    const TestTable table{"sqlite"};
    OutboxScene scene{table.dsn()};
    scene.peer.delete_queue(scene.queue);
    scene.peer.declare_queue(scene.queue, {.arguments = {{"x-max-length", 2}, {"x-overflow", "reject-publish"}}});
    scene.peer.bind(scene.queue, scene.queue, "#");
    const Bodies bodies = scene.add_numbers(1, 4);

    RunningRelay relay{scene.outbox, scene.transport, {.batch_size = 1}};
    REQUIRE(wait_until([&] { return relay->metrics().failures > 1; }));
    CHECK(table.count() == 2);
    for (const std::string& body : bodies) {
        CHECK(scene.peer.get(scene.queue).body == body);
    }
    CHECK(relay->metrics().set_aside == 0);
}

TEST_CASE("no row overtakes one whose body waits for the claim check's store") {
    ON_EACH_DATABASE(table);
    OutboxScene scene{table.dsn()};
    const std::string store = table.folder().file("bodies");
    std::ofstream{store} << "a file in the directory's way";
    const std::string dsn =
        scene.broker_dsn() + "&queue=" + scene.queue + "&claim_check_above=100&claim_check=file://" + store;
    Transport transport{parse_dsn(dsn, {.logger = scene.log.logger()})};
    const Bodies bodies{"before", Random{}.bytes(2'000'000), "between", std::string(101, 'x'), "after"};
    for (const std::string& body : bodies) {
        scene.add(body);
    }

    RunningRelay relay{scene.outbox, transport};
    REQUIRE(wait_until([&] { return relay->metrics().failures > 1; }));
    CHECK(relay->metrics().sent == 1);
    std::filesystem::remove(store);
    REQUIRE(relay.has_sent(bodies.size()));

    const std::shared_ptr<BlobStore> stored = open_blob_store(transport.options().claim_check);
    for (const std::string& body : bodies) {
        const PeerMessage message = scene.peer.get(scene.queue);
        CHECK(message.body.size() <= 100);
        CHECK((load_body(Envelope{message.body, message.headers}, *stored).body() == body));
    }
}

TEST_CASE("a relay reads fewer rows once a batch has taken too long", "[postgres]") {
    const TestTable table{"postgresql"};
    OutboxScene scene{table.dsn()};
    const Bodies bodies = scene.add_numbers(1, 15);
    // As with large rows or a slow network: all of them take longer than query_timeout.
    for (const char* statement :
         {"ALTER TABLE {0} RENAME TO {0}_rows",
          "CREATE FUNCTION {0}_slowly(value TEXT) RETURNS TEXT STABLE LANGUAGE plpgsql"
          " AS 'BEGIN PERFORM pg_sleep(0.07); RETURN value; END'",
          "CREATE VIEW {0} AS SELECT id, message_id, body, headers, {0}_slowly(routing_key) AS routing_key, transport,"
          " queue, mandatory, delay_ms, created_ms FROM {0}_rows"}) {
        table.sql(fmt::format(fmt::runtime(statement), table.name()));
    }

    RunningRelay relay{sql::Outbox{sql::parse_dsn(table.dsn("query_timeout=1"), {.logger = scene.log.logger()})},
                       scene.transport};

    REQUIRE(relay.has_sent(bodies.size()));
    CHECK(relay->metrics().failures > 0);
}

#ifdef CONSOOMER_WITH_MYSQL
TEST_CASE("a row near MySQL's max_allowed_packet can be set aside, and a larger one is refused") {
    constexpr std::size_t limit = std::size_t{2} << 20U;
    const PrivateMysql server{"max_allowed_packet = " + std::to_string(limit)};
    const TestTable table{server};
    OutboxScene scene{table.dsn()};
    const std::string body(limit * 3 / 5, '"'); // twice as long in a statement's text
    scene.app.begin();
    scene.add(body);
    CHECK_THROWS_WITH(scene.add(std::string(limit, 'x')), ContainsSubstring("raise the server's max_allowed_packet"));
    scene.add("after");
    scene.app.run("COMMIT");

    Transport transport{scene.broker_dsn() + "&max_body_bytes=1000"};
    const RunningRelay relay{scene.outbox, transport};

    REQUIRE(wait_until([&] { return table.count() == 0; }));
    CHECK(scene.peer.get(scene.queue).body == "after");
    CHECK((sql::Transport{scene.outbox.failed_options()}.list().rows.at(0).envelope.body() == body));
}
#endif

TEST_CASE("a row stays until its confirm, and its repeat has the same id") {
    const TestTable table{"sqlite"};
    OutboxScene scene{table.dsn()};
    Relay network{shared_broker().port()};
    Transport transport{parse_dsn(scene.broker_dsn(network.port()), {.logger = scene.log.logger()})};
    RunningRelay relay{scene.outbox, transport};
    scene.add("warm");
    REQUIRE(relay.has_sent(1));
    scene.peer.purge(scene.queue);

    network.refuse();
    network.cut_before("basic.ack");
    const std::string id = scene.add("twice");
    REQUIRE(wait_until([&] { return relay->metrics().failures > 0; }));
    CHECK_FALSE(relay->health().connected);
    CHECK(wait_until([&] { return relay->metrics().backlog.value_or(sql::OutboxBacklog{}).waiting == 1; }));
    CHECK(table.count() == 1);
    network.resume();

    REQUIRE(relay.has_sent(2));
    CHECK(scene.peer.get(scene.queue).properties.message_id == id);
    CHECK(scene.peer.get(scene.queue).properties.message_id == id);
}

TEST_CASE("a relay outlives its database, and repeats nothing for that", "[postgres]") {
    ON_EACH_SERVER(table);
    OutboxScene scene{table.dsn()};
    Relay to_database{table.port()};
    Relay to_broker{shared_broker().port()};
    Transport transport{scene.broker_dsn(to_broker.port())};
    RunningRelay relay{sql::Outbox{sql::parse_dsn(table.dsn_at(to_database.port()), {.logger = scene.log.logger()})},
                       transport};
    scene.add("warm");
    REQUIRE(relay.has_sent(1));

    to_broker.stall(testing::Direction::to_client);
    scene.add("once");
    REQUIRE(wait_until([&] { return scene.peer.message_count(scene.queue) == 2; }));
    to_database.refuse();
    to_database.cut();
    to_broker.resume();
    REQUIRE(wait_until([&] { return relay->metrics().failures > 1; }));
    scene.add("next");
    to_database.resume();

    REQUIRE(relay.has_sent(3));
    CHECK(scene.peer.drain_bodies(scene.queue) == Bodies{"warm", "once", "next"});
    CHECK_THAT(scene.log.text(), ContainsSubstring("will try again") && !ContainsSubstring(":consoomer@"));
}

TEST_CASE("a relay stops in time while the broker confirms nothing", "[takeover]") {
    const TestTable table{"sqlite"};
    OutboxScene scene{table.dsn()};
    Relay network{shared_broker().port()};
    Transport transport{parse_dsn(scene.broker_dsn(network.port()), {.logger = scene.log.logger()})};
    RunningRelay relay{scene.outbox, transport};
    scene.add("warm");
    REQUIRE(relay.has_sent(1));
    network.stall(testing::Direction::to_client);
    scene.add("unconfirmed");
    REQUIRE(wait_until([&] { return scene.peer.message_count(scene.queue) == 2; }));

    relay.stop();

    CHECK(transport.metrics().unconfirmed == 1); // so it did not wait for confirm_timeout
    CHECK(table.count() == 1);
    network.resume();
}

TEST_CASE("one relay is active, and one that stops hands over", "[takeover]") {
    ON_EACH_DATABASE(table);
    OutboxScene scene{table.dsn()};
    RunningRelay first{scene.outbox, scene.transport};
    REQUIRE(wait_until([&] { return first->metrics().active; }));
    std::atomic<int> changes = 0;
    RunningRelay second{scene.outbox, scene.transport, {.on_active = [&changes](bool) { ++changes; }}};
    REQUIRE(wait_until([&] { return second->health().connected; }));

    scene.add_numbers(1, 20);
    REQUIRE(first.has_sent(20));
    CHECK_FALSE(second->metrics().active);
    first.stop();
    scene.add("21");

    CHECK(second.has_sent(1));
    CHECK(changes == 2);
    CHECK(scene.peer.message_count(scene.queue) == 21);
}

TEST_CASE("a standby takes over from a relay that the network has cut off", "[takeover][postgres]") {
    const TestTable table{"postgresql"};
    OutboxScene scene{table.dsn()};
    Relay network{table.port()};
    RunningRelay first{sql::Outbox{sql::parse_dsn(table.dsn_at(network.port()), {.logger = scene.log.logger()})},
                       scene.transport};
    REQUIRE(wait_until([&] { return first->metrics().active; }));
    RunningRelay second{scene.outbox, scene.transport};

    network.go_silent();
    scene.add("x");
    CHECK(second.has_sent(1));

    network.resume();
    CHECK(wait_until([&] { return !first->metrics().active && first->health().connected; }));
}

TEST_CASE("relays work through PgBouncer in transaction mode", "[takeover][postgres]") {
    const TestTable table{"postgresql"};
    const PgBouncer bouncer{shared_postgres()};
    OutboxScene scene{table.dsn_at(bouncer.port(), GENERATE("", "use_notify=0"))};
    RunningRelay first{scene.outbox, scene.transport};
    REQUIRE(wait_until([&] { return first->metrics().active; }));
    RunningRelay second{scene.outbox, scene.transport};

    scene.outbox.add(scene.app.ref(), Envelope{}.with(AmqpStamp{.queue = scene.queue + ".missing"}));
    Bodies bodies = scene.add_numbers(1, 50);
    REQUIRE(first.has_sent(50));
    CHECK(wait_until([&] { return first->metrics().set_aside == 1; }));
    first.stop();
    scene.add(bodies.emplace_back("51"));

    REQUIRE(second.has_sent(1));
    CHECK(scene.peer.drain_bodies(scene.queue) == bodies);
    CHECK(first->metrics().failures + second->metrics().failures == 0);
}

TEST_CASE("what a bus encodes reaches the transports of its route, as a dispatch does") {
    const TestTable table{"sqlite"};
    OutboxScene scene{table.dsn()};
    messenger::Bus bus{
        {.transports = {{.name = "events", .dsn = scene.broker_dsn(), .format = messenger::Format::plain},
                        {.name = "audit", .dsn = "in-memory://"}}}};
    bus.declare<Placed>("App\\Placed").route_to("events", "audit");
    bus.declare<Unrouted>("App\\Unrouted");
    bus.on<Unrouted>([](const Unrouted&) {});
    bus.use([](messenger::DispatchContext& dispatch, const std::function<void()>& next) {
        dispatch.add(messenger::HeaderStamp{"tenant", "acme"});
        next();
    });
    CHECK_THROWS_WITH(bus.encode(Unrouted{}), ContainsSubstring("handled at once"));

    const Bodies ids = scene.outbox.add(scene.app.ref(), bus.encode(Placed{7}, PriorityStamp{3}));
    scene.add("no transport");
    CHECK(scene.peer.message_count(scene.queue) == 0);
    RunningRelay relay{scene.outbox, bus};
    REQUIRE(relay.has_sent(2));

    const PeerMessage relayed = scene.peer.get(scene.queue);
    bus.dispatch(Placed{7}, PriorityStamp{3});
    const PeerMessage dispatched = scene.peer.get(scene.queue);
    CHECK(relayed.body == dispatched.body);
    CHECK(relayed.headers == dispatched.headers);
    CHECK(relayed.routing_key == dispatched.routing_key);
    CHECK(relayed.properties.type == "App\\Placed");
    CHECK(relayed.properties.priority == 3);
    CHECK(relayed.properties.message_id == ids.at(0));
    const Envelope audited = bus.in_memory("audit").sent().at(0);
    CHECK(bus.decode<Placed>(audited).id == 7);
    CHECK(audited.properties().message_id == ids.at(1));
    CHECK(wait_until([&] { return relay->metrics().set_aside == 1; }));
}
