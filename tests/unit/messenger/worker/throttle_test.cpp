#include "unit/messenger/rig.hpp"

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// "async" and "other" share the limiter.
Config limited_to(const RateLimiterConfig& limiter) {
    Config config = memory_config();
    config.rate_limiters["shared"] = limiter;
    config.transports.at(0).rate_limiter = config.transports.at(1).rate_limiter = "shared";
    return config;
}

void fill_with_pings(Rig& rig, const char* transport, int count) {
    for (int id = 0; id < count; ++id) {
        rig.bus.dispatch(Ping{id}, TransportNamesStamp{{transport}});
    }
}

} // namespace

TEST_CASE("a rate limiter counts for all the transports that name it, and holds up no other") {
    Rig rig{limited_to({.rate = {3, 1min}})};
    fill_with_pings(rig, "async", 4);
    fill_with_pings(rig, "other", 3);
    fill_with_pings(rig, "dead", 5);
    Worker worker{rig.bus, {.transports = {"async", "other", "dead"}}};
    worker.on<Ping>([](const Ping&) {}, {.max_concurrency = GENERATE(0U, 1U)});

    CHECK(worker.drain() == 3 + 5);
    rig.bus.clock().advance(59s);
    CHECK(worker.drain() == 0);
    rig.bus.clock().advance(1s);
    CHECK(worker.drain() == 3);
    rig.bus.clock().advance(1h);
    CHECK(worker.drain() == 1);
}

TEST_CASE("a token bucket allows its burst, and then its rate") {
    Rig rig{limited_to({.rate = {2, 10s}, .burst = 5})};
    fill_with_pings(rig, "async", 30);
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping&) {});

    std::vector<std::size_t> taken;
    for (const std::chrono::seconds wait : {0s, 9s, 1s, 25s, 5s, 3600s}) {
        rig.bus.clock().advance(wait);
        taken.push_back(worker.drain());
    }
    CHECK(taken == std::vector<std::size_t>{5, 0, 2, 4, 2, 5});
}

TEST_CASE("a running worker goes on when its rate limiter allows") {
    Rig rig{limited_to({.rate = {1, 1min}})};
    fill_with_pings(rig, "async", 2);
    Worker worker{rig.bus, {.transports = {"async"}, .threads = 2}};
    worker.on<Ping>([](const Ping&) {});
    const Running running{worker};

    REQUIRE(wait_until([&] { return worker.metrics().handled == 1; }));
    CHECK(rig.bus.clock().advance_to_next());
    CHECK(wait_until([&] { return worker.metrics().handled == 2; }));
}

TEST_CASE("a transport cools down for longer with each further failure, until a message succeeds") {
    Config config = memory_config(retries(0));
    config.transports.at(0).cooldown_strategy = {.failure_threshold = 2, .pauses = retries(0, 10s)};
    Rig rig{config};
    fill_with_pings(rig, "async", 20);
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping& ping) {
        if (ping.id == 0) {
            throw Unrecoverable{"this one does not count"};
        }
        if (ping.id != 4) {
            always_fail(ping);
        }
    });

    std::vector<std::size_t> taken;
    for (const std::chrono::seconds wait : {0s, 9s, 1s, 19s, 1s, 10s}) {
        rig.bus.clock().advance(wait);
        taken.push_back(worker.drain());
    }
    CHECK(taken == std::vector<std::size_t>{3, 0, 1, 0, 3, 1});
    CHECK(rig.log.contains("cools down for 20000 ms"));
}

TEST_CASE("a worker that names no transports takes them by priority") {
    Config config = memory_config();
    config.transports.at(1).priority = 1;
    Rig rig{config};
    fill_with_pings(rig, "async", 1);
    fill_with_pings(rig, "other", 1);
    Worker worker{rig.bus};
    std::vector<std::string> order;
    worker.on<Ping>([&order](const Ping&, const Context& context) { order.emplace_back(context.transport); });
    worker.drain();
    CHECK(order == std::vector<std::string>{"other", "async"});
}

TEST_CASE("a rate limiter that cannot work is refused") {
    CHECK_THROWS_WITH(Bus{limited_to({.rate = {1, 0s}})}, ContainsSubstring("period above zero"));
    CHECK_THROWS_WITH(Bus{limited_to({.burst = 1})}, ContainsSubstring("1 or more"));
    Config config = limited_to({});
    config.rate_limiters.clear();
    CHECK_THROWS_WITH(Bus{config}, ContainsSubstring("rate_limiter names 'shared'"));
}
