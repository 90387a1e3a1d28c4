#include "unit/messenger/rig.hpp"

#include "messenger/worker/event_count.hpp"

#include <atomic>
#include <csignal>

using namespace consoomer;
using namespace consoomer::testing;

TEST_CASE("transports are served in order of priority") {
    Rig rig;
    std::vector<int> seen;
    Worker worker{rig.bus, {.transports = {"other", "async"}}};
    worker.on<Ping>([&](const Ping& ping) {
        seen.push_back(ping.id);
        if (ping.id == 1) {
            rig.bus.dispatch(Ping{4}, TransportNamesStamp{{"other"}});
        }
    });
    rig.bus.dispatch(Ping{1});
    rig.bus.dispatch(Ping{2});
    rig.bus.dispatch(Ping{3}, TransportNamesStamp{{"other"}});
    worker.drain();
    CHECK(seen == std::vector{3, 1, 4, 2});
}

TEST_CASE("middleware wraps the handler, and callbacks come after the ack") {
    Rig rig;
    std::string trail;
    Worker worker{rig.bus, {.transports = {"async"}}};
    rig.bus.on<Ping>([&](const Ping&) { trail += "handler "; });
    worker.on_any([&](const Context& context) { trail += std::string{context.type} + " "; });
    for (const std::string name : {"outer", "inner"}) {
        worker.use([&trail, name](const Context&, const std::function<void()>& next) {
            trail += name + "( ";
            next();
            trail += ") ";
        });
    }
    worker.on_handled([](const Outcome&) { throw std::runtime_error{"a careless callback"}; });
    worker.on_handled(
        [&](const Outcome&) { trail += std::to_string(rig.bus.in_memory("async").acked().size()) + " "; });
    rig.bus.dispatch(Ping{});
    rig.bus.send("async", Envelope{"{}", {{"type", "Other"}}});
    worker.drain();
    CHECK(trail == "outer( inner( handler ) ) 1 outer( inner( Other ) ) 2 ");
    CHECK(rig.log.count("a careless callback") == 2);
}

TEST_CASE("one wake-up for many messages sets all threads to work, and each message is handled once") {
    constexpr int threads = 8;
    constexpr int count = 2000;
    Rig rig;
    std::atomic<int> entered = 0;
    std::atomic<bool> all_met = true;
    std::vector<std::atomic<int>> seen(count);
    Worker worker{rig.bus, {.transports = {"async"}, .threads = threads}};
    worker.on<Ping>([&](const Ping& ping) {
        ++seen[static_cast<std::size_t>(ping.id)];
        if (++entered < threads && !wait_until([&] { return entered >= threads; })) {
            all_met = false;
        }
    });
    Running running{worker};
    REQUIRE(wait_until([&] { return worker.health().connected; }));
    for (int id = 0; id < count; ++id) {
        rig.bus.dispatch(Ping{id}, DelayStamp{id < count / 2 ? 1s : 0s});
        if (id == (count / 2) - 1) {
            rig.bus.clock().advance(1s);
            REQUIRE(wait_until([&] { return entered >= threads; }));
        }
    }
    CHECK(wait_until([&] { return worker.metrics().handled == count; }));
    CHECK_THROWS_WITH(worker.on_any([](const Context&) {}), ContainsSubstring("while the worker"));
    CHECK_THROWS_WITH(worker.run(), ContainsSubstring("while the worker"));
    CHECK(running.stop().reason == StopReason::requested);
    CHECK(all_met);
    CHECK(std::ranges::all_of(seen, [](const auto& times) { return times == 1; }));
    CHECK_FALSE(worker.health().connected);
    CHECK(worker.health().last_activity.has_value());
}

TEST_CASE("a worker stops at its limits") {
    Rig rig;
    SECTION("exactly that many messages, whose handlers are not told to hurry") {
        Worker worker{rig.bus, {.transports = {"async"}, .threads = 4, .message_limit = 7}};
        worker.on<Ping>([](const Ping&, const Context& context) {
            if (!holds_for([&] { return !context.stopping.stop_requested(); }, 20ms)) {
                throw Cancelled{"told to stop"};
            }
        });
        for (int i = 0; i < 20; ++i) {
            rig.bus.dispatch(Ping{i});
        }
        CHECK(Running{worker}.wait().reason == StopReason::message_limit);
        CHECK(worker.metrics().handled == 7);
        CHECK(Running{worker}.wait().reason == StopReason::message_limit);
        CHECK(rig.waiting("async").size() == 6);
    }
    SECTION("time") {
        Worker worker{rig.bus, {.transports = {"async"}, .time_limit = 50ms}};
        const auto start = Clock::now();
        CHECK(Running{worker}.wait().reason == StopReason::time_limit);
        CHECK(Clock::now() - start >= 50ms);
    }
    SECTION("memory") {
        Worker tight{rig.bus, {.transports = {"async"}, .memory_limit = 1024}};
        CHECK(Running{tight}.wait().reason == StopReason::memory_limit);
        Worker roomy{rig.bus, {.transports = {"async"}, .time_limit = 150ms, .memory_limit = std::size_t{1} << 40U}};
        CHECK(Running{roomy}.wait().reason == StopReason::time_limit);
    }
    SECTION("a stop from a handler, or from before the run") {
        Worker worker{rig.bus, {.transports = {"async"}}};
        worker.on<Ping>([&](const Ping&) { worker.stop(); });
        rig.bus.dispatch(Ping{});
        rig.bus.dispatch(Ping{});
        Running{worker}.wait();
        worker.stop();
        Running{worker}.wait();
        CHECK(worker.metrics().handled == 1);
    }
}

TEST_CASE("a stopping worker finishes what it can and gives back the rest, at no cost in retries") {
    Rig rig;
    std::atomic<int> started = 0;
    std::atomic<bool> let_go = false;
    {
        Worker worker{rig.bus, {.transports = {"async"}, .threads = 4, .shutdown_timeout = 300ms}};
        worker.on<Ping>([&](const Ping& ping, const Context& context) {
            ++started;
            static_cast<void>(wait_until([&] { return context.stopping.stop_requested(); }));
            if (ping.text == "cancels") {
                throw Cancelled{"stopping"};
            }
            if (ping.text == "is abandoned" && wait_until([&] { return context.abandoned.stop_requested(); })) {
                always_fail(ping);
            }
            if (ping.text == "is stuck") {
                static_cast<void>(wait_until([&] { return let_go.load(); }));
            }
        });
        for (const char* text : {"finishes", "cancels", "is abandoned", "is stuck", "never starts"}) {
            rig.bus.dispatch(Ping{0, text});
        }
        Running running{worker};
        REQUIRE(wait_until([&] { return started == 4; }));
        CHECK(running.stop().still_running == 1);
        CHECK(rig.waiting("async").size() == 4);
        CHECK_THROWS_AS(worker.run(), InvalidArgument);
        let_go = true;
    }
    REQUIRE(rig.bus.in_memory("async").acked().size() == 1);
    CHECK(rig.bus.decode<Ping>(rig.bus.in_memory("async").acked().front()).text == "finishes");
    CHECK(rig.bus.in_memory("async").sent().size() == 5);
    CHECK(rig.waiting("async").size() == 4);
}

TEST_CASE("a worker that cannot work is refused when it is made") {
    Rig rig;
    const auto refused = [&](const WorkerOptions& options, const char* reason) {
        CHECK_THROWS_WITH(Worker(rig.bus, options), ContainsSubstring(reason));
    };
    refused({.transports = {"async", "async"}}, "none of them twice");
    refused({.transports = {"asynk"}}, "no transport named 'asynk'");
    refused({.transports = {"sync"}}, "no queue that a worker could receive from");
    refused({.transports = {"async"}, .threads = 0}, "from 1 to 1024");
    refused({.transports = {"async"}, .time_limit = -1s}, "negative");
    refused({.transports = {"async"}, .forward_unhandled_to = "async"}, "go round for ever");
    refused({.transports = {"async"}, .forward_unhandled_to = "sync"}, "has no queue");

    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>(always_fail);
    CHECK_THROWS_WITH(worker.on<Ping>(always_fail), ContainsSubstring("has a handler already"));
}

TEST_CASE("a worker refuses a next step that is its own queue under another name") {
    const auto make = [](const std::string& dsn, bool forward) {
        const Bus bus{{.transports = {{.name = "a", .dsn = "amqp://broker/%2f/jobs"}, {.name = "b", .dsn = dsn}},
                       .failure_transport = forward ? "" : "b"}};
        const Worker worker{bus, {.transports = {"a"}, .forward_unhandled_to = forward ? "b" : ""}};
    };
    const bool forward = GENERATE(false, true);
    CHECK_THROWS_WITH(make("amqp://broker/%2f/jobs", forward), ContainsSubstring("round for ever"));
    CHECK_THROWS_WITH(make("amqp://broker/%2f/jobs?exchange[name]=b", forward), ContainsSubstring("round for ever"));
    CHECK_NOTHROW(make("amqp://broker/%2f/other", forward));
    CHECK_NOTHROW(make("amqp://broker/other/jobs", forward));
    CHECK_NOTHROW(make("amqp://other/%2f/jobs", forward));
}

TEST_CASE("a signal requests a stop while the helper lives, and not afterwards") {
    const int number = GENERATE(SIGTERM, SIGINT);
    const auto earlier = std::signal(number, SIG_IGN);
    {
        const StopOnSignal signals;
        CHECK_THROWS_AS(StopOnSignal{}, InvalidArgument);
        CHECK_FALSE(signals.token().stop_requested());
        REQUIRE(std::raise(number) == 0);
        CHECK(wait_until([&] { return signals.token().stop_requested(); }));
    }
    CHECK((std::signal(number, earlier) == SIG_IGN));
}

TEST_CASE("a thread that sleeps elsewhere misses no event") {
    consoomer::detail::messaging::EventCount events;
    const std::uint64_t seen = events.count();
    const std::stop_token first = events.stop_at_next(seen);
    CHECK_FALSE(first.stop_requested());
    events.notify_one();
    CHECK(first.stop_requested());
    CHECK(events.stop_at_next(seen).stop_requested());

    const std::stop_token later = events.stop_at_next(events.count());
    CHECK_FALSE(later.stop_requested());
    events.notify_all();
    CHECK(later.stop_requested());
}

TEST_CASE("a handler can copy the deepest message, however small the system's threads are") {
    Rig rig;
    Worker worker{rig.bus, {.transports = {"async"}}};
    std::atomic<std::size_t> size = 0;
    rig.bus.on<Ping>([&](const Ping& ping) {
        const nlohmann::json nested = nlohmann::json::parse(ping.text);
        size = nlohmann::json(nested).dump().size();
    });
    const std::string deep = std::string(510, '[') + std::string(510, ']');
    rig.bus.send("async", raw_ping(R"({"id":1,"text":")" + deep + R"(","extra":)" + deep + "}"));
    const Running running{worker};
    CHECK(wait_until([&] { return size == deep.size(); }));
}
