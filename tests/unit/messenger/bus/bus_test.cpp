#include "unit/messenger/rig.hpp"

#include <cmath>
#include <limits>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

struct Anything {
    nlohmann::json value{};
};
void to_json(nlohmann::json& json, const Anything& message) {
    json = message.value;
}

const std::string traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

} // namespace

TEST_CASE("a dispatch has Symfony's shape, and its stamps") {
    Config config = memory_config();
    config.bus_name = "command.bus";
    Rig rig{config};
    rig.bus.dispatch(Ping{7, "Grüße"}, DelayStamp{5s}, PriorityStamp{3}, HeaderStamp{"tenant", "acme"});

    const Envelope sent = rig.bus.in_memory("async").sent().at(0);
    CHECK(sent.body() == R"({"id":7,"text":"Grüße"})");
    CHECK(sent.headers().text("type") == ping_class);
    CHECK(sent.headers().text("tenant") == "acme");
    CHECK(sent.headers().text(stamp_header("BusNameStamp")) == R"([{"busName":"command.bus"}])");
    CHECK(sent.headers().text(stamp_header("DelayStamp")) == R"([{"delay":5000}])");
    CHECK(sent.properties().content_type == "application/json");
    CHECK(sent.stamp<DelayStamp>()->delay == 5s);
    CHECK(sent.stamp<PriorityStamp>()->priority == 3);
    CHECK(rig.bus.decode<Ping>(sent).text == "Grüße");
    CHECK(rig.bus.metrics().at("async").confirmed == 1);
}

TEST_CASE("a bus that was moved from is still the same bus") {
    Rig rig;
    const Bus moved{std::move(rig.bus)}; // NOLINT(*-move-const-arg)
    rig.bus.dispatch(Ping{1});           // NOLINT(*-use-after-move)
    CHECK(moved.in_memory("async").sent().size() == 1);
}

TEST_CASE("the test clock releases a delayed message when it is due, and higher priorities come first") {
    Rig rig;
    std::vector<int> seen;
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([&](const Ping& ping) { seen.push_back(ping.id); });
    rig.bus.dispatch(Ping{1}, DelayStamp{1h});
    rig.bus.dispatch(Ping{2}, DelayStamp{-1ms});
    rig.bus.dispatch(Ping{3}, PriorityStamp{9});

    rig.bus.clock().advance(1h - 1ms);
    CHECK(worker.drain() == 2);
    rig.bus.clock().advance(1ms);
    CHECK(worker.drain() == 1);
    CHECK(seen == std::vector{3, 2, 1});
    CHECK(rig.bus.in_memory("async").acked().size() == 3);
    CHECK_FALSE(rig.bus.clock().advance_to_next());
}

TEST_CASE("routing takes the class and its interfaces, and a wildcard only without them") {
    const auto destinations = [](const char* php_class, const std::vector<std::string>& interfaces) {
        Config config = memory_config();
        config.routing = {{R"(\App\Message\Ping)", {"async"}},
                          {R"(App\Audited)", {"other", "async"}},
                          {R"(App\Message\*)", {"failed"}},
                          {"*", {"dead"}}};
        Bus bus{config};
        bus.declare<Ping>(php_class, interfaces);
        bus.dispatch(Ping{});
        std::string names;
        for (const auto& [name, metrics] : bus.metrics()) {
            names += name + "=" + std::to_string(metrics.sent) + " ";
        }
        return names;
    };
    CHECK(destinations(ping_class, {}) == "async=1 ");
    CHECK(destinations(ping_class, {R"(App\Audited)"}) == "async=1 other=1 ");
    CHECK(destinations(R"(App\Message\Deep\Down)", {}) == "failed=1 ");
    CHECK(destinations("Elsewhere", {}) == "dead=1 ");
}

TEST_CASE("a synchronous dispatch runs the handler at once, and passes its exception on") {
    Rig rig;
    const TransportNamesStamp sync{{"async", "sync"}};
    CHECK_THROWS_AS(rig.bus.dispatch(Ping{1}, sync), NoHandler);
    CHECK(rig.waiting("async").empty());

    int handled = 0;
    {
        Worker worker{rig.bus, {.transports = {"async"}}};
        worker.on<Ping>([&](const Ping& ping) { handled = ping.id; });
        rig.bus.dispatch(Ping{2}, sync);
    }
    CHECK(handled == 2);
    CHECK(rig.waiting("async").size() == 1);
    CHECK_THROWS_AS(rig.bus.dispatch(Ping{3}, sync), NoHandler);

    rig.bus.on<Ping>(always_fail);
    CHECK_THROWS_WITH(rig.bus.dispatch(Ping{4}, TransportNamesStamp{}), "no luck");
}

TEST_CASE("what PHP could not read is refused before it is sent") {
    Rig rig;
    CHECK_THROWS_WITH(rig.bus.dispatch(Anything{}), ContainsSubstring("is not declared"));
    rig.bus.declare<Anything>("Anything").route_to("async", "other");
    const auto refused = [&](const nlohmann::json& value, const char* reason) {
        CHECK_THROWS_WITH(rig.bus.dispatch(Anything{value}), ContainsSubstring(reason));
    };
    refused("text", "must give an object");
    refused({{"a", {1, std::nan("")}}}, "not finite");
    refused({{"a", std::numeric_limits<std::uint64_t>::max()}}, "above 2^63-1");
    refused({{"a", "\xFF"}}, "not UTF-8");
    refused({{"a", nlohmann::json::parse(std::string(600, '[') + std::string(600, ']'))}}, "nests deeper");

    CHECK_THROWS_AS(rig.bus.dispatch(Ping{}, HeaderStamp{"type", "Other"}), InvalidArgument);
    CHECK_THROWS_AS(rig.bus.dispatch(Ping{}, HeaderStamp{"X-Message-Stamp-App\\S", "{}"}), InvalidArgument);
    CHECK_THROWS_AS(rig.bus.dispatch(Ping{}, PriorityStamp{256}), InvalidArgument);
    CHECK_THROWS_AS(rig.bus.dispatch(Ping{}, DelayStamp{std::chrono::milliseconds::max()}), InvalidArgument);
    CHECK_THROWS_WITH(rig.bus.dispatch(Ping{}, TransportNamesStamp{{"async", "nope"}}), ContainsSubstring("'nope'"));
    CHECK_THROWS_WITH(rig.bus.send("async", Envelope{"{}"}), ContainsSubstring("Symfony would delete it"));
    CHECK(rig.waiting("async").empty());

    rig.bus.dispatch(Anything{});
    CHECK(rig.waiting("other").at(0).body() == "{}");
}

TEST_CASE("declarations and configs that cannot work are refused") {
    Rig rig;
    CHECK_THROWS_WITH(rig.bus.declare<Ping>("Other"), ContainsSubstring("declared already"));
    CHECK_THROWS_WITH(rig.bus.declare<Anything>(ping_class), ContainsSubstring("declared already"));
    for (const char* name : {"", "App/Message", R"(App\\Message)", R"(App\)", "App\nMessage", "1st"}) {
        CHECK_THROWS_WITH(rig.bus.declare<Anything>(name), ContainsSubstring("not a PHP class name"));
    }
    CHECK_THROWS_WITH(rig.bus.declare<Anything>("A").route_to("asynk"), ContainsSubstring("the config has async, "));

    const auto refused = [](auto change, const char* reason) {
        Config config = memory_config();
        change(config);
        CHECK_THROWS_WITH(Bus{config}, ContainsSubstring(reason));
    };
    refused([](Config& config) { config.transports[1].name = "async"; }, "a name of its own");
    refused([](Config& config) { config.failure_transport = "gone"; }, "'gone'");
    refused([](Config& config) { config.routing["A"] = {"gone"}; }, "'gone'");
    refused([](Config& config) { config.transports[0].retry_strategy.multiplier = 0.5; }, "multiplier");
    refused([](Config& config) { config.transports[0].retry_strategy.jitter = 2; }, "jitter");
    refused([](Config& config) { config.transports[2].failure_transport = "failed"; }, "from 'failed' to 'failed'");
    refused([](Config& config) { config.transports[3].failure_transport = "failed"; }, "in a circle");
}

TEST_CASE("a trace goes from a handler's message to its dispatches, and through retries") {
    Config config = memory_config();
    std::vector<std::string> spans;
    config.tracer = [&](const SpanStart& start) {
        spans.push_back((start.kind == SpanKind::send ? "send " : "handle ") + std::string{start.destination});
        CHECK(start.parent.value_or(TraceContext{}).traceparent == traceparent);
        return std::unique_ptr<Span>{};
    };
    Rig rig{config};
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([&](const Ping& ping, const Context& context) {
        if (context.retry_count == 0) {
            always_fail(ping);
        }
        rig.bus.dispatch(ping, TransportNamesStamp{{"other"}}, DelayStamp{1s});
    });
    rig.bus.dispatch(Ping{}, HeaderStamp{"traceparent", traceparent});
    rig.work_off(worker);

    CHECK(rig.waiting("other").at(0).headers().text("traceparent") == traceparent);
    CHECK(spans == std::vector<std::string>{"send async", "handle async", "handle async", "send other"});
}
