#include "fixture.hpp"

#include <stdexcept>

namespace consoomer::testing {
namespace {

using namespace messenger;

/// It has no `to_json` and no `from_json`.
struct Reading {
    int degrees = 0;
};

struct ReadingCodec {
    std::string unit;

    [[nodiscard]] std::string encode(const Reading& reading) const { return std::to_string(reading.degrees) + unit; }
    [[nodiscard]] static Reading decode(std::string_view body) { return {std::stoi(std::string{body})}; }
    [[nodiscard]] static const char* content_type() { return "text/plain"; }
};

static_assert(Codec<ReadingCodec, Reading> && Codec<JsonCodec<Order>, Order> && !Codec<ReadingCodec, Order>);

TEST_CASE("a codec stands in for to_json and from_json") {
    const RecordingLog log;
    Config config = quick_config("in-memory://", log);
    config.transports[0].format = GENERATE(Format::plain, Format::cloud_events);
    Bus bus{config};
    bus.declare<Reading>("reading", ReadingCodec{" C"});
    bus.declare<Order>("order.created", JsonCodec<Order>{}, {"event"});
    bus.dispatch(Reading{21});
    const Envelope sent = bus.in_memory("default").sent().at(0);
    CHECK(sent.body() == "21 C");
    CHECK(sent.properties().content_type == "text/plain");
    CHECK(bus.decode<Reading>(sent).degrees == 21);
    CHECK_THROWS_AS(bus.decode<Order>(sent), DecodeError);
    bus.send("default", sent.with_body("warm"));
    bus.dispatch(Order{4});

    std::vector<int> seen;
    bus.on<Reading>([&](const Reading& reading) { seen.push_back(reading.degrees); });
    Worker{bus, {}}.on<Order>([&](const Order& order) { seen.push_back(order.id); }).drain();
    bus.dispatch(Reading{5}, TransportNamesStamp{}); // with no route, so on this thread
    CHECK(seen == std::vector{21, 4, 5});
    CHECK(bus.in_memory("failed").waiting(".undecodable").at(0).body() == "warm");
}

TEST_CASE("JsonCodec can be called, and keeps its limits") {
    CHECK(JsonCodec<Order>::decode(JsonCodec<Order>::encode({7})) == Order{7});
    CHECK(JsonCodec<std::vector<std::uint64_t>>::encode({UINT64_MAX}) == "[18446744073709551615]");
    CHECK_THROWS_AS(JsonCodec<nlohmann::json>::decode(std::string(512, '[') + std::string(512, ']')), DecodeError);
}

TEST_CASE("a name must be a PHP class only on a Symfony transport") {
    Config config{.transports = {{.name = "php", .dsn = "in-memory://"}}};
    CHECK_THROWS_WITH(Bus{config}.declare<Order>("order created"), ContainsSubstring("not a PHP class name"));
    config.transports.push_back({.name = "events", .dsn = "in-memory://", .format = Format::plain});
    Bus bus{config};
    bus.declare<Order>("order created").route_to("events", "php");
    bus.declare<Reading>("App\\Reading", ReadingCodec{}).route_to("php");
    CHECK_THROWS_WITH(bus.dispatch(Order{1}), ContainsSubstring("not a PHP class name"));
    CHECK_THROWS_WITH(bus.dispatch(Reading{1}), ContainsSubstring("must give a JSON object"));
    CHECK(bus.in_memory("events").sent().empty());
    bus.dispatch(Order{1}, TransportNamesStamp{{"events"}});
    CHECK(bus.in_memory("events").sent().size() == 1);
}

TEST_CASE("type_from comes before the format's own rule, and its type outlasts a parking") {
    const RecordingLog log;
    Config config = quick_config("in-memory://", log);
    config.transports[0].format = GENERATE(Format::plain, Format::symfony_json);
    config.transports[0].type_from = [](const Envelope& envelope) {
        if (envelope.headers().contains("poison")) {
            throw std::runtime_error{"unknown convention"};
        }
        return std::string{envelope.headers().text("__TypeId__").value_or("")};
    };
    Bus bus{config};
    bus.declare<Order>("com.shop.Order");
    const InMemoryTransport queue = bus.in_memory("default");
    queue.inject(Envelope{R"({"id": 1})", {{"poison", true}}});
    queue.inject(Envelope{R"({"id": 2})", {{"__TypeId__", "com.shop.Order"}}, {.type = "other"}});
    queue.inject(Envelope{R"({"id": 3})", {{"type", "com.shop.Order"}}});
    Worker{bus, {}}.on<Order>([](const Order&) { throw Unrecoverable{"no"}; }).drain();

    const History poison = history_of(bus.in_memory("failed").waiting(".undecodable").at(0));
    CHECK_THAT(poison.error.value_or(ErrorDetails{}).message, ContainsSubstring("unknown convention"));
    CHECK(history_of(bus.in_memory("failed").waiting().at(0)).type == "com.shop.Order");
    std::vector<int> seen;
    Worker{bus, {.transports = {"failed"}}}.on<Order>([&](const Order& order) { seen.push_back(order.id); }).drain();
    CHECK(seen == std::vector{2, 3});
}

TEST_CASE("a message stays readable through failure transports of any formats, and can be sent back") {
    const Format first = GENERATE(Format::symfony_json, Format::plain, Format::cloud_events);
    const Format second = GENERATE(Format::symfony_json, Format::plain, Format::cloud_events);
    const Format third = GENERATE(Format::symfony_json, Format::plain, Format::cloud_events);
    CAPTURE(first, second, third);
    const RecordingLog log;
    const RetryStrategy once{.delays = {0ms}};
    Bus bus{{.transports = {{.name = "work",
                             .dsn = "in-memory://",
                             .retry_strategy = once,
                             .failure_transport = "failed",
                             .format = first},
                            {.name = "failed",
                             .dsn = "in-memory://",
                             .retry_strategy = once,
                             .failure_transport = "dead",
                             .format = second},
                            {.name = "dead", .dsn = "in-memory://", .format = third}},
             .logger = log.logger()}};
    bus.declare<Order>("Order").route_to("work");
    if (first == Format::cloud_events) {
        bus.send("work",
                 Envelope{R"({"specversion": "1.0", "id": "1", "source": "/", "type": "Order", "data": {"id": 9}})",
                          {},
                          {.content_type = "application/cloudevents+json"}});
    } else if (first == Format::plain) {
        bus.send("work", Envelope{R"({"id": 9})"}.with(AmqpStamp{.routing_key = "Order"}));
    } else {
        bus.dispatch(Order{9});
    }
    Texts attempts;
    bus.on<Order>([&](const Order& order, const Context& context) {
        attempts.push_back(std::string{context.transport} + std::to_string(context.retry_count) + '=' +
                           std::to_string(order.id));
        throw std::runtime_error{attempts.back()};
    });
    Worker{bus, {.transports = {"work", "failed"}}}.drain();
    CHECK(attempts == Texts{"work0=9", "work1=9", "failed0=9", "failed1=9"});

    const Envelope dead = bus.in_memory("dead").waiting().at(0);
    CHECK(dead.body() == bus.in_memory("work").sent().at(0).body());
    CHECK(bus.decode<Order>(dead) == Order{9});
    const History history = history_of(dead);
    CHECK(history.type == "Order");
    CHECK(history.retry_count == 0);
    CHECK(history.original_transport == "work");
    CHECK(history.original_queue == "work");
    CHECK(history.error == ErrorDetails{"std::runtime_error", "failed1=9"});
    const History fresh = history_of(with_fresh_count(dead));
    CHECK(fresh.original_transport.empty());
    CHECK(fresh.failed_at.empty());
    CHECK(fresh.error == history.error);

    attempts.clear();
    bus.send_back(dead);
    Worker{bus, {.transports = {"work"}}}.drain();
    CHECK(attempts == Texts{"work0=9", "work1=9"});
    CHECK(history_of(bus.in_memory("failed").waiting().at(0)).error == ErrorDetails{"std::runtime_error", "work1=9"});
}

TEST_CASE("a message whose packed headers cannot be read is never sent back") {
    const RecordingLog log;
    Config config = quick_config("in-memory://", log);
    config.transports[0].format = GENERATE(Format::symfony_json, Format::plain, Format::cloud_events);
    Bus bus{config};
    const Envelope packed{"{\"headers\":[1]}\n{}",
                          {{"X-Consoomer-Packed", true}, {"X-Consoomer-Original-Transport", "default"}}};
    CHECK_THAT(error_of<InvalidArgument>([&] { static_cast<void>(with_fresh_count(packed)); }),
               ContainsSubstring("packed"));
    CHECK_THROWS_AS(bus.send_back(packed), InvalidArgument);
    CHECK(bus.in_memory("default").sent().empty());
}

TEST_CASE("a handler's error outlasts a failure transport whose format cannot hold the message") {
    const RecordingLog log;
    Config config = quick_config("in-memory://", log);
    config.transports[1].format = Format::symfony_json;
    Bus bus{config};
    bus.declare<Reading>("reading", ReadingCodec{" C"});
    bus.dispatch(Reading{21});
    Worker{bus, {}}.on<Reading>([](const Reading&) { throw std::range_error{"too warm"}; }).drain();

    const Envelope parked = bus.in_memory("failed").waiting(".undecodable").at(0);
    const ErrorDetails error = history_of(parked).error.value_or(ErrorDetails{});
    CHECK(error.exception_class == "std::range_error");
    CHECK_THAT(error.message, ContainsSubstring("too warm") && ContainsSubstring("not a JSON object"));
    CHECK(bus.decode<Reading>(parked).degrees == 21);
    CHECK_FALSE(with_fresh_count(parked).headers().contains("X-Consoomer-Undecodable-Class"));
}

TEST_CASE("a deferral costs no retry in any format") {
    const RecordingLog log;
    Config config = quick_config("in-memory://", log);
    config.transports[0].format = GENERATE(Format::symfony_json, Format::plain, Format::cloud_events);
    Bus bus{config};
    bus.declare<Order>("Order");
    bus.dispatch(Order{1});
    std::vector<std::size_t> counts;
    Worker worker{bus, {}};
    worker.on<Order>([&](const Order&, const Context& context) {
        counts.push_back(context.retry_count);
        if (counts.size() == 1) {
            throw std::runtime_error{"once"};
        }
        if (counts.size() == 2) {
            throw Defer{5s};
        }
    });
    worker.drain();
    bus.clock().advance(5s);
    worker.drain();
    CHECK(counts == std::vector<std::size_t>{0, 1, 1});
}

TEST_CASE("middleware wraps each dispatch, and can read it, stamp it or stop it") {
    const RecordingLog log;
    Bus bus{quick_config("in-memory://", log)};
    bus.declare<Order>("order.created");
    Texts steps;
    bus.use([&](DispatchContext& dispatch, const std::function<void()>& next) {
        steps.emplace_back(dispatch.type());
        dispatch.add(HeaderStamp{"tenant", "acme"});
        next();
        steps.push_back("sent " + std::to_string(bus.in_memory("default").sent().size()));
    });
    bus.use([&](const DispatchContext& dispatch, const std::function<void()>& next) {
        CHECK(dispatch.message<Reading>() == nullptr);
        CHECK(dispatch.headers().text("tenant") == "acme");
        if (dispatch.message<Order>()->id < 0) {
            throw std::out_of_range{"negative"};
        }
        if (dispatch.message<Order>()->id > 0) {
            next();
        }
    });
    bus.dispatch(Order{0});
    bus.dispatch(Order{1});
    CHECK_THROWS_AS(bus.dispatch(Order{-1}), std::out_of_range);
    CHECK(steps == Texts{"order.created", "sent 0", "order.created", "sent 1", "order.created"});
    CHECK(bus.in_memory("default").sent().at(0).headers().text("tenant") == "acme");
    CHECK_THROWS_AS(bus.use({}), InvalidArgument);
}

} // namespace
} // namespace consoomer::testing
