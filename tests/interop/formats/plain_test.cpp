#include "fixture.hpp"

#include "support/postgres.hpp"

#include <consoomer/sql/sql.hpp>

#include <cmath>
#include <map>
#include <stdexcept>

namespace consoomer::testing {
namespace {

using namespace messenger;

Envelope keyed(const Envelope& envelope, const std::string& key) {
    return envelope.with(AmqpStamp{.routing_key = key});
}

TEST_CASE("a plain message's type is its property, or else its header, or else its routing key") {
    const RecordingLog log;
    Bus bus{quick_config("in-memory://", log)};
    const InMemoryTransport queue = bus.in_memory("default");
    queue.inject(keyed(Envelope{"{}", {{"type", "header"}}, {.type = "property"}}, "key"));
    queue.inject(keyed(Envelope{"not JSON", {{"type", "header"}}, {.type = ""}}, "key"));
    queue.inject(keyed(Envelope{"\xFF", {{"type", 7}}}, "key"));
    queue.inject(Envelope{""});

    Texts seen;
    Worker worker{bus, {}};
    worker.on_any(
        [&](const Context& context) { seen.push_back(std::string{context.type} + '=' + context.envelope.body()); });
    CHECK(worker.drain() == 4);
    CHECK(seen == Texts{"property={}", "header=not JSON", "key=\xFF", "="});
}

TEST_CASE("one DSN gives a worker with retries and a failure queue, on every kind of transport") {
    Shop shop;
    const TempDir folder;
    const std::string kind = GENERATE("rabbitmq", "postgresql", "sqlite", "memory");
    CAPTURE(kind);
    const std::string dsn = kind == "rabbitmq"     ? shop.dsn("exchange_type=topic&binding_keys[]=order.*")
                            : kind == "postgresql" ? postgres_dsn()
                            : kind == "sqlite"     ? "sqlite://" + folder.file("shop.db")
                                                   : "in-memory://";
    Bus bus{quick_config(dsn, shop.log), sql::transports()};
    bus.declare<Order>("order.created");
    bus.dispatch(Order{1});
    bus.send("default", keyed(Envelope{R"({"id": 2})"}, "order.created"));
    bus.send("default", keyed(Envelope{"\xFF{"}, "order.created"));
    bus.send("default", keyed(Envelope{"{}"}, "order.unknown"));
    bus.dispatch(Order{3});

    Texts attempts;
    bool mended = false;
    Worker worker{bus, {}};
    worker.on<Order>([&](const Order& order, const Context& context) {
        attempts.push_back(std::to_string(order.id) + '/' + std::to_string(context.retry_count));
        if (order.id == 2 && !mended) {
            throw std::runtime_error{"no such account"};
        }
    });
    work_until_settled(worker, 5);
    std::ranges::sort(attempts);
    CHECK(attempts == Texts{"1/0", "2/0", "2/1", "3/0"});
    CHECK(worker.metrics().undecodable == 1);

    std::map<std::string, Envelope> parked;
    Worker collector{bus, {.transports = {"failed"}}};
    collector.on_any([&](const Context& context) { parked.emplace(context.type, context.envelope); });
    work_until_settled(collector, 2);
    const History history = history_of(parked.at("order.created"));
    CHECK(history.type == "order.created");
    CHECK(history.error == ErrorDetails{"std::runtime_error", "no such account"});
    CHECK(history.original_transport == "default");
    CHECK(history.original_queue == (kind == "rabbitmq" ? shop.name : "default"));
    CHECK(history.retry_count == 0);
    CHECK(history.failed_at.ends_with('Z'));
    CHECK(history_of(parked.at("order.unknown")).error.value_or(ErrorDetails{}).message.find("no handler") !=
          std::string::npos);
    CHECK(bus.decode<Order>(parked.at("order.created")) == Order{2});

    mended = true;
    attempts.clear();
    CHECK(bus.send_back(parked.at("order.created")) == "default");
    work_until_settled(worker, 6);
    CHECK(attempts == Texts{"2/0"});
}

TEST_CASE("a table's views know plain messages, and it keeps an undecodable one whole") {
    const TempDir folder;
    const RecordingLog log;
    const std::string database = "sqlite://" + folder.file("shop.db");
    Bus bus{quick_config(database + "?queue_name=billing", log), sql::transports()};
    bus.declare<Order>("order.created");
    bus.dispatch(Order{1});
    bus.send("default", keyed(Envelope{R"({"id": 2})"}, "order.created"));
    bus.send("default", keyed(Envelope{std::string{"\0\xFF", 2}, {{"tenant", 7}}}, "order.created"));
    Worker worker{bus, {}};
    worker.on<Order>([](const Order&) { throw Unrecoverable{"closed"}; });
    work_until_settled(worker, 3);

    sql::Transport failed{bus.describe("failed").sql_dsn};
    CHECK(failed.options().queue_name == "billing.failed");
    CHECK(failed.count({.type = "order.created"}).total() == 2);
    CHECK(failed.count({.type = "created"}).total() == 0);
    const auto groups = failed.group().groups;
    REQUIRE(groups.size() == 1);
    CHECK(groups[0].type == "order.created");
    CHECK(groups[0].error_message == "closed");

    const auto rows = sql::Transport{database + "?queue_name=billing.failed.undecodable"}.list().rows;
    REQUIRE(rows.size() == 1);
    CHECK(rows[0].envelope.body() == std::string{"\0\xFF", 2});
    CHECK(rows[0].envelope.headers().integer("tenant") == 7);
    CHECK(history_of(rows[0].envelope).type == "order.created");
    CHECK_THAT(history_of(rows[0].envelope).error.value_or(ErrorDetails{}).message, ContainsSubstring("not JSON"));
}

TEST_CASE("the failure queue is bound to nothing, and has none of its queue's limits") {
    Shop shop;
    const std::string query =
        GENERATE("queue_arguments[x-max-length]=5&queue_arguments[x-message-ttl]=60000&exchange_type=fanout",
                 "partitions=2&exchange_type=fanout");
    const Bus described{quick_config(shop.dsn(query), shop.log)};
    const TopologyOptions topology = described.describe("failed").amqp.value_or(Options{}).topology;
    REQUIRE(topology.queues.size() == 1);
    CHECK(topology.queues[0].name == shop.name + ".failed");
    CHECK(topology.exchange == "amq.default");
    CHECK_FALSE(topology.partitions);
    if (query.starts_with("queue_arguments")) {
        Bus bus = described;
        bus.setup_all();
        CHECK_NOTHROW(shop.peer.declare_queue(shop.name + ".failed")); // which other arguments would refuse
        shop.peer.publish(shop.name, "", {.body = "1"});
        CHECK(shop.peer.get(shop.name).body == "1");
        CHECK(shop.peer.message_count(shop.name + ".failed") == 0);
    }
}

TEST_CASE("a handler's error keeps its type when the failure queue refuses the message") {
    Shop shop;
    Bus bus{quick_config(shop.dsn(), shop.log)};
    bus.declare<Order>("order.created");
    shop.peer.declare_queue(shop.name + ".failed", {.arguments = {{"x-max-priority", 5}}});
    bus.dispatch(Order{1});
    Worker worker{bus, {}};
    worker.on<Order>([](const Order&) { throw std::range_error{"no such account"}; });
    work_until_settled(worker, 1);

    const PeerMessage parked = shop.peer.get(shop.name + ".undecodable");
    const History history = history_of(Envelope{parked.body, parked.headers, parked.properties});
    CHECK(history.error.value_or(ErrorDetails{}).exception_class == "std::range_error");
    CHECK_THAT(history.error.value_or(ErrorDetails{}).message, ContainsSubstring("no such account"));
    CHECK(history.retry_count == 1);
}

TEST_CASE("a dispatch finds its queue, or says what to bind") {
    Shop shop;
    const auto dispatch_through = [&](const std::string& dsn, const auto&... stamps) {
        Bus bus{quick_config(dsn, shop.log)};
        bus.declare<Order>("order.created");
        bus.dispatch(Order{1}, stamps...);
    };
    const std::string producer = shared_broker().dsn(shop.name);
    CHECK(Config::from_dsn(producer).transports.size() == 1);

    SECTION("a direct exchange with no binding keys") {
        dispatch_through(shop.dsn("exchange_type=direct"));
        CHECK(shop.peer.get(shop.name).properties.type == "order.created");
        CHECK_THAT(error_of<Unroutable>([&] { dispatch_through(producer); }),
                   ContainsSubstring("binding_keys[]=order.created"));
    }
    SECTION("a transport that was left in Symfony's format") {
        Config config = quick_config(shop.dsn("binding_keys[]=order.created"), shop.log);
        config.transports.front().format = Format::symfony_json;
        Bus bus{config};
        bus.declare<Order>("Order");
        CHECK_THAT(error_of<Unroutable>([&] { bus.dispatch(Order{1}); }), ContainsSubstring("the format 'plain'"));
    }
    SECTION("a producer with no queue, and keys that are given") {
        Bus{quick_config(shop.dsn("binding_keys[]=order.created&binding_keys[]=eu"), shop.log)}.setup("default");
        dispatch_through(producer);
        CHECK(shop.peer.get(shop.name).routing_key == "order.created");
        dispatch_through(producer, AmqpStamp{.routing_key = "eu"});
        CHECK(shop.peer.get(shop.name).routing_key == "eu");
        dispatch_through(shared_broker().dsn(shop.name, "default_publish_routing_key=eu"));
        CHECK(shop.peer.get(shop.name).routing_key == "eu");
    }
    SECTION("the nameless exchange") {
        dispatch_through(shared_broker().dsn("amq.default", "queue=" + shop.name));
        CHECK(shop.peer.get(shop.name).properties.type == "order.created");
    }
}

TEST_CASE("setup_for_worker declares a queue for each listed delay") {
    Shop shop;
    const std::string query = "delay[queue_type]=classic&delay[queue_name_pattern]=" + shop.name + ".{delay}";
    Config config = quick_config(shop.dsn(query), shop.log);
    config.transports[0].retry_strategy = {.max_retries = 0, .delays = {0ms, 1500ms, 7s}};
    Bus{config}.setup_for_worker("default");
    CHECK(shop.peer.queue_exists(shop.name + ".failed"));
    CHECK(shop.peer.queue_exists(shop.name + ".failed.undecodable"));

    config.transports[0].dsn += "&auto_setup=0";
    Bus bus{config};
    for (const auto delay : {1500ms, 7000ms}) {
        CHECK_NOTHROW(bus.send("default", Envelope{"{}"}.with(DelayStamp{delay}).with(AmqpStamp{.queue = shop.name})));
    }
}

TEST_CASE("what a typed handler cannot read is parked whole, and the next message is handled") {
    const std::string body =
        GENERATE(as<std::string>{}, "", "{", R"({"id": "one"})", "[1]", std::string{"{\"id\":1}\0x", 10},
                 R"({"id": 1, "deep": )" + std::string(600, '[') + std::string(600, ']') + '}');
    const RecordingLog log;
    Bus bus{quick_config("in-memory://", log)};
    bus.declare<Order>("order.created");
    bus.in_memory("default").inject(Envelope{body, {}, {.type = "order.created"}});
    bus.in_memory("default").inject(Envelope{"\xEF\xBB\xBF{\"id\": 2}", {}, {.type = "order.created"}});
    std::vector<Order> handled;
    Worker worker{bus, {}};
    worker.on<Order>([&](const Order& order) { handled.push_back(order); }).drain();

    CHECK(handled == std::vector{Order{2}});
    const auto parked = bus.in_memory("failed").waiting(".undecodable");
    REQUIRE(parked.size() == 1);
    CHECK(parked[0].body() == body);
    CHECK_THAT(history_of(parked[0]).error.value_or(ErrorDetails{}).message, ContainsSubstring("the body"));
}

TEST_CASE("no error or log line on the plain path speaks of another framework") {
    struct Opaque {};
    const RecordingLog log;
    Config config = quick_config("in-memory://", log);
    config.transports[0].format = GENERATE(Format::plain, Format::cloud_events);
    Bus bus{config};
    bus.declare<Order>("order.created");
    bus.declare<double>("ratio");
    bus.declare<std::string>("text");
    bus.declare<Opaque>("opaque");
    const auto from = [](const char* dsn) { return [dsn] { Worker{Bus{Config::from_dsn(dsn)}, {}}; }; };
    const Texts errors{
        error_of(from("")),
        error_of(from("localhost")),
        error_of(from("amqp://localhost/%2f/shop")),
        error_of(from("redis://localhost")),
        error_of(from("postgresql://localhost/shop")),
        error_of(from("amqp-consoomer://localhost/%2f/shop")),
        error_of(from("amqp-consoomer://localhost/%2f/shop?qeue=billing")),
        error_of([&] { bus.declare<int>(""); }),
        error_of([&] { bus.declare<int>("order.created"); }),
        error_of([&] { bus.dispatch(1); }),
        error_of([&] { bus.dispatch(std::nan("")); }),
        error_of([&] { bus.dispatch(std::string{"\xFF"}); }),
        error_of([&] { bus.dispatch(Opaque{}); }),
        error_of([&] { bus.on<Opaque>([](const Opaque&) {}); }),
        error_of([&] { bus.send("default", Envelope{"", {{"X-Consoomer-Packed", true}}}); }),
        error_of([&] { bus.send_back(Envelope{"{}"}); }),
        error_of([&] { static_cast<void>(bus.decode<Order>(Envelope{"{}"})); }),
    };
    bus.dispatch(Order{1});
    bus.dispatch(0.5);
    bus.in_memory("default").inject(Envelope{"{", {}, {.type = "order.created"}});
    bus.in_memory("default").inject(Envelope{""});
    Worker worker{bus, {}};
    worker.on<Order>([](const Order&) { throw std::runtime_error{"no"}; }).drain();
    CHECK(worker.metrics().parked == 4);

    std::string all = log.text();
    for (const std::string& error : errors) {
        CHECK(error != "nothing was thrown");
        all += error + '\n';
    }
    for (const Envelope& parked : bus.in_memory("failed").sent()) {
        for (const auto& [name, value] : parked.headers()) {
            all += name + ": " + std::string{value.text().value_or("")} + '\n';
        }
    }
    for (const char* word : {"PHP", "php", "Symfony", "symfony", "Doctrine", "doctrine", "YAML", "yaml"}) {
        CHECK_THAT(all, !ContainsSubstring(word));
    }
}

} // namespace
} // namespace consoomer::testing
