#include "support/random.hpp"
#include "unit/messenger/rig.hpp"

#include <consoomer/detail/text.hpp>

#include <future>
#include <map>
#include <set>

using namespace consoomer;
using namespace consoomer::testing;
using std::chrono::milliseconds;

TEST_CASE("a failing message is retried with growing delays, then goes to failed, and reaches dead once") {
    Rig rig{memory_config({.max_retries = 5, .delay = 5min, .multiplier = 4, .max_delay = 1280min, .jitter = 0})};
    std::vector<milliseconds> attempts;
    std::vector<milliseconds> delays;
    std::vector<std::string> parked;
    Worker worker{rig.bus, {.transports = {"async", "failed"}}};
    worker.on<Ping>([&](const Ping& ping) {
        attempts.push_back(rig.bus.clock().elapsed());
        always_fail(ping);
    });
    worker.on_retried([&](const Outcome& outcome) { delays.push_back(outcome.delay); });
    worker.on_failed([&](const Outcome& outcome) {
        parked.push_back(outcome.transport + " to " + outcome.failure_transport + ": " + outcome.error);
    });
    rig.bus.dispatch(Ping{1});
    rig.work_off(worker);

    CHECK(delays == std::vector<milliseconds>{5min, 20min, 80min, 320min, 1280min, 1s});
    CHECK(attempts == std::vector<milliseconds>{0s, 5min, 25min, 105min, 425min, 1705min, 1705min, 1705min + 1s});
    CHECK(parked == std::vector<std::string>{"async to failed: no luck", "failed to dead: no luck"});
    REQUIRE(rig.waiting("dead").size() == 1);
    const Envelope dead = rig.waiting("dead").front();
    const History history = history_of(dead);
    CHECK(history.original_transport == "async");
    CHECK(history.original_queue == "async");
    CHECK(history.retry_count == 0);
    CHECK(history.error == ErrorDetails{"std::runtime_error", "no luck"});
    CHECK(stamps_of(dead, "SentToFailureTransportStamp").dump() ==
          R"([{"originalReceiverName":"async"},{"originalReceiverName":"failed"}])");
    CHECK(stamps_of(dead, "ErrorDetailsStamp").dump() ==
          R"([{"exceptionClass":"std::runtime_error","exceptionCode":0,"exceptionMessage":"no luck",)"
          R"("flattenException":null}])");
    const WorkerMetrics metrics = worker.metrics();
    CHECK(metrics.retried == 6);
    CHECK(metrics.parked == 2);
    CHECK(metrics.in_flight == 0);
    CHECK(metrics.handler_time.count == 8);
    CHECK(metrics.transports.at("async").received == 6);
    CHECK(metrics.transports.at("dead").confirmed == 1);

    SECTION("from where it can be sent back, with a fresh count") {
        CHECK(rig.bus.send_back(dead) == "async");
        const Envelope revived = rig.waiting("async").at(0);
        CHECK(revived.body() == dead.body());
        CHECK(stamps_of(revived, "RedeliveryStamp").empty());
        CHECK(history_of(revived).original_transport.empty());
        CHECK_THROWS_WITH(rig.bus.send_back(revived), ContainsSubstring("does not say which transport"));
    }
    SECTION("and the last failure transport does not lead back to the first") {
        Worker last{rig.bus, {.transports = {"dead"}}};
        last.on<Ping>(always_fail);
        CHECK(last.drain() == 1);
        CHECK(rig.bus.in_memory("dead").rejected().size() == 1);
        CHECK(rig.waiting("failed").empty());
        CHECK(last.metrics().rejected == 1);
    }
}

TEST_CASE("Unrecoverable skips the retries, and Recoverable has no limit") {
    Rig rig;
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping& ping, const Context& context) {
        if (ping.id == 1) {
            throw Unrecoverable{"gone"};
        }
        if (context.retry_count < 30) {
            throw Recoverable{"busy " + std::to_string(context.retry_count), 7s};
        }
    });
    rig.bus.dispatch(Ping{1});
    rig.bus.dispatch(Ping{2});
    rig.work_off(worker);

    CHECK(history_of(rig.waiting("failed").at(0)).error == ErrorDetails{"consoomer::messenger::Unrecoverable", "gone"});
    CHECK(worker.metrics().retried == 30);
    CHECK(worker.metrics().handled == 1);
    CHECK(rig.bus.clock().elapsed() == 210s);
    const auto counts = stamps_of(rig.bus.in_memory("async").acked().back(), "RedeliveryStamp");
    REQUIRE(counts.size() == 10);
    CHECK(counts[0]["retryCount"].get<int>() == 1);
    CHECK(counts[1]["retryCount"].get<int>() == 22);
    CHECK(counts[9]["retryCount"].get<int>() == 30);
}

TEST_CASE("a huge error is cut at a character boundary, and its history stays small") {
    const std::string unit = GENERATE("🎉", "é", "\x01", "\xFF");
    Rig rig{memory_config(retries(12))};
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([&](const Ping&, const Context& context) {
        std::string text = std::to_string(context.retry_count);
        while (text.size() < 200'000) {
            text += unit;
        }
        throw std::runtime_error{text};
    });
    rig.bus.dispatch(Ping{});
    rig.work_off(worker);

    CHECK(worker.metrics().retried == 12);
    const Envelope failed = rig.waiting("failed").at(0);
    const std::string message = history_of(failed).error->message;
    CHECK(message.starts_with("12"));
    CHECK(message.size() <= 4000);
    CHECK(message.size() > 3990);
    CHECK(detail::is_utf8(message));
    CHECK(message.ends_with((unit == "\xFF" ? "\uFFFD" : unit) + "..."));
    CHECK(failed.headers().text(stamp_header("ErrorDetailsStamp"))->size() <= 32 * 1024);
}

TEST_CASE("retry delays do not overflow, and jitter makes few of them, none early") {
    CHECK(RetryStrategy{.multiplier = 10}.delay_after(100, 0.5) == RetryStrategy::longest_delay);
    CHECK(RetryStrategy{.multiplier = 10, .jitter = 1}.delay_after(SIZE_MAX, 0) == RetryStrategy::longest_delay);
    CHECK(RetryStrategy{.delay = 0s, .multiplier = 10}.delay_after(SIZE_MAX, 0.5) == 0s);
    CHECK(RetryStrategy{}.delay_after(0, 0.99) == 1100ms);

    Random random;
    for (int round = 0; round < 100; ++round) {
        const RetryStrategy strategy{.delay = milliseconds{random.between(1, 1'000'000)},
                                     .multiplier = random.between(10, 40) / 10.0,
                                     .max_delay = milliseconds{random.chance(0.5) ? 0 : random.between(1, 100'000'000)},
                                     .jitter = random.between(0, 100) / 100.0};
        const std::size_t count = random.below(6);
        const double plain = static_cast<double>(strategy.delay.count()) * std::pow(strategy.multiplier, count);
        const double cap = strategy.max_delay > 0s ? static_cast<double>(strategy.max_delay.count()) : 1e300;
        std::set<milliseconds> levels;
        bool in_range = true;
        for (int failure = 0; failure < 1000; ++failure) {
            const double fraction = std::uniform_real_distribution{}(random);
            const milliseconds delay = *levels.insert(strategy.delay_after(count, fraction)).first;
            const double symfonys = plain * (1 + (strategy.jitter * ((2 * fraction) - 1)));
            const auto ours = static_cast<double>(delay.count());
            in_range = in_range && ours >= std::min(symfonys, cap) - 0.001 &&
                       ours <= std::min((plain * (1 + strategy.jitter)) + 1, cap);
        }
        CHECK(in_range);
        CHECK(levels.size() <= 4);
    }
}

TEST_CASE("an undecodable message is parked in a side queue of the failure queue, byte for byte, and later ones flow") {
    using namespace std::string_literals;
    const std::vector<Envelope> bad{
        raw_ping("{"),
        raw_ping(""),
        raw_ping("\0\xFF"s),
        raw_ping("{\"id\":1,\"text\":\"\"}\0tail"s),
        raw_ping("\xEF\xBB\xBF{\"id\":1,\"text\":\"\"}"),
        raw_ping(R"({"id":"one","text":""})"),
        raw_ping(std::string(100'000, '[') + std::string(100'000, ']')),
        Envelope{R"({"id":1,"text":""})"},
        Envelope{R"(O:36:\"Symfony\\Component\\Messenger\\Envelope\":2:{})"},
        Envelope{"{", {{"type", "NoHandlerEither"}}},
        raw_ping(R"({"id":1,"text":""})", {{stamp_header("RedeliveryStamp"), R"([{"retryCount":"x"}])"}}),
        raw_ping(R"({"id":1,"text":""})", {{stamp_header("ErrorDetailsStamp"), "{}"}}),
        raw_ping(R"({"id":1,"text":""})", {{"X-Message-Stamp-App\\Own", 5}})};
    Rig rig;
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping&) {});
    for (const Envelope& envelope : bad) {
        rig.bus.in_memory("async").inject(envelope);
    }
    rig.bus.dispatch(Ping{});
    worker.drain();

    CHECK(worker.metrics().handled == 1);
    CHECK(worker.metrics().undecodable == bad.size());
    CHECK(rig.waiting("failed").empty());
    const auto parked = rig.waiting("failed", ".undecodable");
    REQUIRE(parked.size() == bad.size());
    for (std::size_t i = 0; i < bad.size(); ++i) {
        CHECK((with_fresh_count(parked[i]).body() == bad[i].body()));
        for (const auto& [name, value] : bad[i].headers()) {
            CHECK((parked[i].headers().at(name) == value));
        }
        CHECK(history_of(parked[i]).original_transport == "async");
        CHECK(history_of(parked[i]).error->exception_class == "consoomer::DecodeError");
    }
}

TEST_CASE("an undecodable message on the last failure transport stays in its side queue") {
    Rig rig;
    Worker worker{rig.bus, {.transports = {"dead"}}};
    rig.bus.in_memory("dead").inject(raw_ping("{"));
    worker.drain();
    CHECK(rig.waiting("dead", ".undecodable").size() == 1);
}

TEST_CASE("an empty DSN, and a message that names no type, are called so") {
    CHECK_THROWS_WITH(messenger::Bus{messenger::Config::from_dsn("")}.setup_all(),
                      ContainsSubstring("the DSN is empty"));

    messenger::Config config = messenger::Config::from_dsn("in-memory://");
    config.transports.front().retry_strategy.max_retries = 0;
    const messenger::Bus bus{config};
    Worker worker{bus, {.transports = {"default"}}};
    bus.in_memory("default").inject(Envelope{"{}"});
    worker.drain();
    CHECK_THAT(history_of(bus.in_memory("failed").waiting().at(0)).error->message, ContainsSubstring("names no type"));
}

TEST_CASE("a handler that sees the run's stop before the worker does loses no retry") {
    Rig rig;
    rig.bus.dispatch(Ping{});
    std::stop_source stop;
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([&](const Ping&) {
        static_cast<void>(wait_until([&] { return stop.stop_requested(); }));
        throw Cancelled{"stopped"};
    });
    auto running = std::async(std::launch::async, [&] { return worker.run(stop.get_token()); });
    CHECK(wait_until([&] { return worker.metrics().in_flight == 1; }));
    // The latest callback runs first, and so holds the worker's own back.
    const auto is_settled = [&] { return worker.metrics().given_back + worker.metrics().retried > 0; };
    const std::stop_callback slow{stop.get_token(), [&] { CHECK(wait_until(is_settled)); }};

    stop.request_stop();
    running.get();
    CHECK(worker.metrics().retried == 0);
    CHECK(rig.waiting("async").size() == 1);
}

TEST_CASE("a type with no handler uses up retries, or is forwarded for free") {
    Rig rig;
    rig.bus.dispatch(Ping{});
    SECTION("by default") {
        Worker worker{rig.bus, {.transports = {"async"}}};
        rig.work_off(worker);
        CHECK(worker.metrics().retried == 2);
        CHECK(history_of(rig.waiting("failed").at(0)).error->exception_class == "consoomer::messenger::NoHandler");
    }
    SECTION("by choice") {
        Worker worker{rig.bus, {.transports = {"async"}, .forward_unhandled_to = "other"}};
        const Envelope original = rig.waiting("async").at(0);
        worker.drain();
        CHECK((rig.waiting("other").at(0).headers() == original.headers()));
        CHECK(worker.metrics().forwarded == 1);
        CHECK(rig.waiting("async").empty());
    }
}

TEST_CASE("a message is held, unacked, while its next step is down, and others are handled meanwhile") {
    Rig rig{memory_config(retries(0))};
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping& ping) { ping.id < 0 ? always_fail(ping) : void(); });
    rig.bus.in_memory("failed").set_down(true);
    rig.bus.dispatch(Ping{-1});
    rig.bus.dispatch(Ping{1});
    Running running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().handled == 1 && rig.bus.metrics().at("failed").failed >= 2; }));
    CHECK(worker.metrics().held == 1);
    CHECK(rig.bus.in_memory("async").acked().size() == 1);

    SECTION("until it is back, with no more than a prefetch of them held") {
        for (int i = 0; i < 30; ++i) {
            rig.bus.dispatch(Ping{-1});
        }
        CHECK(wait_until([&] { return worker.metrics().held == 10; }));
        CHECK(holds_for([&] { return rig.waiting("async").size() == 21; }, 100ms));
        rig.bus.in_memory("failed").set_down(false);
        CHECK(wait_until([&] { return worker.metrics().parked == 31; }));
        running.stop();
        CHECK(rig.waiting("failed").size() == 31);
        CHECK(worker.metrics().handler_time.count == 32);
    }
    SECTION("or until the worker stops") {
        running.stop();
        CHECK(rig.waiting("async").size() == 1);
        CHECK(rig.waiting("failed").empty());
    }
    CHECK(worker.metrics().held == 0);
    CHECK(worker.metrics().in_flight == 0);
}

TEST_CASE("through random failures, outages and restarts, each message ends in exactly one place") {
    Random random;
    constexpr int count = 200;
    Config config = memory_config({.max_retries = 2, .delay = 1s, .jitter = 0.5});
    Rig rig{config};
    std::map<int, int> endings;
    Worker worker{rig.bus, {.transports = {"async", "failed"}, .message_limit = 1 + random.below(20)}};
    worker.on<Ping>([&](const Ping& ping) {
        rig.bus.in_memory(random.pick(std::array{"async", "failed", "dead"})).set_down(random.chance(0.2));
        switch (random.below(8)) {
        case 0:
            ++endings[ping.id];
            return;
        case 1:
            throw Unrecoverable{"never"};
        case 2:
            throw Recoverable{"later"};
        case 3:
            throw 42; // NOLINT(misc-throw-by-value-catch-by-reference)
        default:
            always_fail(ping);
        }
    });
    for (int id = 0; id < count; ++id) {
        rig.bus.dispatch(Ping{id}, DelayStamp{milliseconds{random.between(0, 3) * 1000}});
    }
    while (worker.drain() > 0 || rig.bus.clock().advance_to_next()) {
    }
    for (const Envelope& envelope : rig.waiting("dead")) {
        ++endings[rig.bus.decode<Ping>(envelope).id];
    }
    CHECK(endings.size() == count);
    CHECK(std::ranges::all_of(endings, [](const auto& ending) { return ending.second == 1; }));
    CHECK(worker.metrics().in_flight == 0);
}
