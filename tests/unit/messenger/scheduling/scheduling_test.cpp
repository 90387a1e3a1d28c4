#include "ordered_pings.hpp"
#include "support/random.hpp"

#include <atomic>
#include <span>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

using Ids = std::vector<int>;

struct Pong {
    int id = 0;
    std::string text{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pong, id, text)

struct TwoTypes : Rig {
    TwoTypes() { bus.declare<Pong>(R"(App\Message\Pong)").route_to("async"); }

    void send_pings(int count, const char* key = "") {
        for (int id = 0; id < count; ++id) {
            bus.dispatch(Ping{id, key});
        }
    }

    [[nodiscard]] Ids ids_in(const char* transport) const {
        Ids ids;
        for (const Envelope& envelope : waiting(transport)) {
            ids.push_back(bus.decode<Ping>(envelope).id);
        }
        return ids;
    }

    [[nodiscard]] std::string last_error() const { return history_of(waiting("failed").at(0)).error.value().message; }

    static WorkerOptions plain(std::size_t threads = 1) { return {.transports = {"async"}, .threads = threads}; }
    static WorkerOptions ordered(std::size_t threads = 1) {
        return {.transports = {"async"}, .threads = threads, .order_by = text_of_ping};
    }
};

void wait_for_flag(const std::atomic<bool>& flag) {
    static_cast<void>(wait_until([&] { return flag.load(); }));
}

} // namespace

TEST_CASE_METHOD(TwoTypes, "a rate holds back only its own type, and lasts across drains") {
    Worker worker{bus, plain()};
    Ids seen;
    worker.on<Ping>([&](const Ping& ping) { seen.push_back(ping.id); }, {.rate = {2, 1s}});
    worker.on<Pong>([&](const Pong& pong) { seen.push_back(pong.id); });
    send_pings(4);
    bus.dispatch(Pong{9});
    CHECK(worker.drain() == 3);
    CHECK(seen == Ids{0, 1, 9});
    CHECK(worker.metrics().waiting == 2);
    bus.clock().advance(999ms);
    CHECK(worker.drain() == 0);
    CHECK(bus.clock().advance_to_next());
    CHECK(bus.clock().elapsed() == 1s);
    CHECK(worker.drain() == 2);
    bus.dispatch(Ping{4});
    CHECK(worker.drain() == 0);
    work_off(worker);
    CHECK(seen == Ids{0, 1, 9, 2, 3, 4});
    CHECK(worker.metrics().given_back == 0);
    CHECK(worker.metrics().transports.at("async").acked == 6);
}

TEST_CASE_METHOD(TwoTypes, "no more than the prefetch waits in a worker, and a stop returns it in order") {
    Worker worker{bus, GENERATE(plain(4), ordered(4))};
    worker.on_any([](const Context&) {}, {.rate = {1, 1s}});
    send_pings(400);
    Running running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().handled == 1 && worker.metrics().waiting == 256; }));
    bus.clock().advance(1s);
    REQUIRE(wait_until([&] { return worker.metrics().handled == 2 && worker.metrics().waiting == 256; }));
    running.stop();
    CHECK(ids_in("async") == ids_between(2, 400));
    CHECK(worker.metrics().given_back == 256);
    CHECK(worker.metrics().in_flight == 0);
}

TEST_CASE_METHOD(TwoTypes, "a worker whose handlers all have a rate takes only ten minutes' worth") {
    Worker worker{bus, plain()};
    worker.on<Ping>([](const Ping&) {}, {.rate = {2, 1min}});
    send_pings(50);
    CHECK(worker.drain() == 2);
    CHECK(worker.metrics().waiting == 20);
}

TEST_CASE_METHOD(TwoTypes, "an ordered worker warns if its retries would pass the limit") {
    const bool too_long = GENERATE(false, true);
    Worker worker{bus, ordered()};
    worker.on<Ping>(always_fail, {.retry = RetryStrategy{.delays = {10min, too_long ? 11min : 10min}}});
    worker.drain();
    CHECK(log.count("add up to more than retry_in_place_limit") == (too_long ? 1U : 0U));
}

TEST_CASE_METHOD(TwoTypes, "max_concurrency leaves the other threads to other types") {
    std::atomic<int> begun{0};
    std::atomic<bool> go{false};
    Worker worker{bus, plain(4)};
    worker.on<Ping>(
        [&](const Ping&) {
            ++begun;
            wait_for_flag(go);
        },
        {.max_concurrency = 2});
    worker.on<Pong>([](const Pong&) {});
    send_pings(10);
    bus.dispatch(Pong{});
    Running running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().handled == 1 && begun == 2; }));
    CHECK(worker.metrics().waiting == 8);
    go = true;
    CHECK(wait_until([&] { return worker.metrics().handled == 11; }));
}

TEST_CASE_METHOD(TwoTypes, "a batch goes when it is full, or when its oldest message has lingered") {
    std::vector<std::size_t> sizes;
    Worker worker{bus, GENERATE(plain(), ordered())};
    worker.on_batch<Ping>([&](std::span<const Ping> pings) { sizes.push_back(pings.size()); },
                          {.size = 500, .linger = 1s});
    send_pings(1002);
    CHECK(worker.drain() == 1000);
    bus.clock().advance(999ms);
    bus.dispatch(Ping{});
    CHECK(worker.drain() == 0);
    bus.clock().advance(1ms);
    CHECK(worker.drain() == 3);
    CHECK(sizes == std::vector<std::size_t>{500, 500, 3});
}

TEST_CASE_METHOD(TwoTypes, "the test clock ends the linger of a running worker") {
    Worker worker{bus, plain(2)};
    worker.on_batch<Ping>([](std::span<const Ping>) {}, {.size = 10, .linger = 1h});
    Running running{worker};
    send_pings(3);
    REQUIRE(wait_until([&] { return worker.metrics().waiting == 3; }));
    CHECK(bus.clock().advance_to_next());
    CHECK(wait_until([&] { return worker.metrics().handled == 3; }));
    CHECK(worker.metrics().handler_time.count == 1);
}

TEST_CASE_METHOD(TwoTypes, "the last messages within a message limit do not linger") {
    WorkerOptions options = plain(2);
    options.message_limit = 5;
    Worker worker{bus, options};
    worker.on_batch<Ping>([](std::span<const Ping>) {}, {.size = 3, .linger = 1h});
    send_pings(8);
    CHECK(Running{worker}.wait().reason == StopReason::message_limit);
    CHECK(ids_in("async") == Ids{5, 6, 7});
}

TEST_CASE_METHOD(TwoTypes, "in a batch, a bad message fails alone and an undecodable one is parked") {
    std::vector<Ids> calls;
    Worker worker{bus, plain()};
    const auto handler = [&](std::span<const Ping> pings, std::span<const Context> contexts) {
        CHECK(contexts.size() == pings.size());
        Ids& ids = calls.emplace_back();
        std::ranges::transform(pings, std::back_inserter(ids), &Ping::id);
        if (std::ranges::count(ids, 1) > 0) {
            throw std::runtime_error{"bad row"};
        }
    };
    worker.on_batch<Ping>(handler, {.size = 4}, {.retry = retries(0)});
    bus.in_memory("async").inject(raw_ping("{}"));
    send_pings(3);
    CHECK(worker.drain() == 4);
    CHECK(calls == std::vector<Ids>{{0, 1, 2}, {0}, {1}, {2}});
    CHECK(ids_in("failed") == Ids{1});
    CHECK(waiting("failed", ".undecodable").at(0).body() == "{}");
}

TEST_CASE_METHOD(TwoTypes, "middleware that skips the first message of a batch loses none of the others") {
    Ids seen;
    Worker worker{bus, plain()};
    worker.use([](const Context& context, const std::function<void()>& next) {
        if (context.message<Ping>()->id != 0) {
            next();
        }
    });
    worker.on_batch<Ping>([&](std::span<const Ping> pings) { seen.push_back(pings.back().id); }, {.size = 3});
    send_pings(3);
    worker.drain();
    CHECK(seen == Ids{1, 2});
    CHECK(worker.metrics().handled == 3);
}

TEST_CASE_METHOD(TwoTypes, "a failure is retried in place, holds up only its key, and is then parked") {
    std::vector<std::pair<int, std::size_t>> seen;
    Worker worker{bus, ordered()};
    worker.on<Ping>([&](const Ping& ping, const Context& context) {
        seen.emplace_back(ping.id, context.retry_count);
        ping.id == 0 ? always_fail(ping) : void();
    });
    send_pings(2, "a");
    bus.dispatch(Ping{2, "b"});
    CHECK(worker.drain() == 2);
    work_off(worker);
    CHECK(seen == decltype(seen){{0, 0}, {2, 0}, {0, 1}, {0, 2}, {1, 0}});
    CHECK(bus.clock().elapsed() == 3s);
    CHECK(bus.in_memory("async").sent().size() == 3);
    CHECK(worker.metrics().retried == 2);
    CHECK(last_error() == "no luck");
}

TEST_CASE_METHOD(TwoTypes, "nothing is retried or deferred in place beyond the limit") {
    const bool defer = GENERATE(false, true);
    Worker worker{bus, ordered()};
    worker.on<Ping>([defer](const Ping&) {
        if (defer) {
            throw Defer{6min};
        }
        throw Recoverable{"later", 6min};
    });
    send_pings(1);
    work_off(worker);
    CHECK(bus.clock().elapsed() == 18min);
    CHECK_THAT(last_error(), ContainsSubstring("retry_in_place_limit"));
}

TEST_CASE_METHOD(TwoTypes, "a message whose key cannot be read is parked whole, and the next is handled") {
    Worker worker{bus, ordered()};
    worker.on<Ping>([](const Ping&) {});
    bus.in_memory("async").inject(raw_ping(R"({"id":1})"));
    send_pings(1);
    CHECK(worker.drain() == 2);
    CHECK(worker.metrics().handled == 1);
    const Envelope parked = waiting("failed", ".undecodable").at(0);
    CHECK(parked.body() == R"({"id":1})");
    CHECK(parked.headers().text("X-Consoomer-Undecodable").value().starts_with("order_by threw"));
}

TEST_CASE_METHOD(TwoTypes, "each key ends in order, whatever fails, with batches, rates and pauses") {
    Random random;
    std::map<std::string, Ids> sent;
    std::map<std::string, Ids> done;
    Worker worker{bus, ordered()};
    const auto handle = [&](const auto& messages) {
        if (random.chance(0.3)) {
            throw Recoverable{"again", std::chrono::milliseconds{random.between(0, 50)}};
        }
        for (const auto& message : messages) {
            done[message.text].push_back(message.id);
        }
    };
    worker.on_batch<Ping>([&](std::span<const Ping> pings) { handle(pings); }, {.size = 5, .linger = 10ms});
    worker.on<Pong>([&](const Pong& pong) { handle(std::span{&pong, 1}); }, {.rate = {3, 20ms}});
    for (int id = 0; id < 600; ++id) {
        const std::string key = random.text(1, "abcdefg");
        sent[key].push_back(id);
        random.chance(0.7) ? bus.dispatch(Ping{id, key}) : bus.dispatch(Pong{id, key});
        if (random.chance(0.1)) {
            random.chance(0.2) ? worker.pause("async") : worker.resume("async");
            bus.clock().advance(std::chrono::milliseconds{random.between(0, 30)});
            worker.drain();
        }
    }
    worker.resume("async");
    work_off(worker);
    CHECK(done == sent);
    CHECK(worker.metrics().in_flight == 0);
}

TEST_CASE_METHOD(TwoTypes, "a call that passes its timeout is abandoned and has failed, though it returns") {
    Worker worker{bus, GENERATE(plain(), ordered())};
    worker.on<Ping>(
        [&](const Ping& ping, const Context& context) {
            bus.clock().advance(29s);
            CHECK_FALSE(context.abandoned.stop_requested());
            if (ping.id == 0) {
                bus.clock().advance(1s);
                CHECK(context.abandoned.stop_requested());
                CHECK(worker.health().stuck_handlers == 1);
            }
        },
        {.timeout = 30s});
    send_pings(2);
    work_off(worker);
    const WorkerMetrics metrics = worker.metrics();
    CHECK(metrics.timed_out == 3);
    CHECK(metrics.handled == 1);
    CHECK(metrics.in_flight == 0);
    CHECK(metrics.health.stuck_handlers == 0);
    CHECK_THAT(last_error(), ContainsSubstring("timeout of 30000 ms"));
}

TEST_CASE_METHOD(TwoTypes, "stuck threads are replaced up to the bound, and their messages fail") {
    std::atomic<int> begun{0};
    std::atomic<bool> go{false};
    WorkerOptions options = plain();
    options.spare_threads = 1;
    Worker worker{bus, options};
    worker.on<Ping>(
        [&](const Ping&) {
            ++begun;
            wait_for_flag(go);
        },
        {.timeout = 1s, .retry = retries(0)});
    send_pings(3);
    Running running{worker};
    for (const int count : {1, 2}) {
        REQUIRE(wait_until([&] { return begun == count; }));
        bus.clock().advance(1s);
        CHECK(worker.health().stuck_handlers == static_cast<std::size_t>(count));
    }
    CHECK(wait_until([&] { return worker.metrics().parked == 2; }));
    CHECK(holds_for([&] { return begun == 2; }, 400ms));
    go = true;
    CHECK(wait_until([&] { return worker.metrics().handled == 1 && worker.health().stuck_handlers == 0; }));
    CHECK(running.stop().still_running == 0);
    CHECK(ids_in("failed") == Ids{0, 1});
    CHECK(worker.metrics().in_flight == 0);
}

TEST_CASE_METHOD(TwoTypes, "a stuck handler keeps its key until the limit, and a stop does not wait for it") {
    PingRecord record;
    std::atomic<bool> go{false};
    Worker worker{bus, ordered()};
    worker.on<Ping>(
        [&](const Ping& ping) {
            record.add(ping);
            ping.id == 0 ? wait_for_flag(go) : void();
        },
        {.timeout = 1s});
    send_pings(2, "a");
    bus.dispatch(Ping{2, "b"});
    Running running{worker};
    REQUIRE(wait_until([&] { return record.ids() == Ids{0}; }));
    bus.clock().advance(1s);
    REQUIRE(wait_until([&] { return worker.metrics().handled == 1; }));
    CHECK(record.ids() == Ids{0, 2});
    CHECK(worker.metrics().waiting == 1);
    bus.clock().advance(20min);
    CHECK(wait_until([&] { return worker.metrics().handled == 2 && worker.metrics().parked == 1; }));
    CHECK(running.stop().still_running == 1);
    CHECK(worker.health().stuck_handlers == 1);
    go = true;
}

TEST_CASE_METHOD(TwoTypes, "a batch that passes its timeout is tried singly") {
    Worker worker{bus, GENERATE(plain(), ordered())};
    const auto handler = [&](std::span<const Ping> pings) { bus.clock().advance(pings[0].id == 0 ? 1s : 0s); };
    worker.on_batch<Ping>(handler, {.size = 3}, {.timeout = 1s, .retry = retries(0)});
    send_pings(3);
    CHECK(worker.drain() == 3);
    CHECK(ids_in("failed") == Ids{0});
    CHECK(worker.metrics().handled == 2);
}

TEST_CASE_METHOD(TwoTypes, "a handler can pause its transport, which lasts until it is resumed") {
    Worker worker{bus, GENERATE(plain(), ordered())};
    worker.on<Ping>([&](const Ping& ping) { ping.id == 1 ? worker.pause("async") : void(); });
    send_pings(5);
    CHECK(worker.drain() == 2);
    CHECK(worker.drain() == 0);
    CHECK(ids_in("async") == Ids{2, 3, 4});
    worker.resume("async");
    CHECK(worker.drain() == 3);
    CHECK_THROWS_WITH(worker.pause("other"), ContainsSubstring("takes no messages from 'other'"));
}

TEST_CASE_METHOD(TwoTypes, "Defer costs no retry, and a list of delays is followed exactly") {
    std::vector<std::pair<std::chrono::milliseconds, std::size_t>> seen;
    Worker worker{bus, GENERATE(plain(), ordered())};
    worker.on<Ping>(
        [&](const Ping& ping, const Context& context) {
            seen.emplace_back(bus.clock().elapsed(), context.retry_count);
            if (seen.size() == 2) {
                throw Defer{100s};
            }
            always_fail(ping);
        },
        {.retry = RetryStrategy{.delays = {1s, 10s, 2s, 3s}}});
    send_pings(1);
    work_off(worker);
    CHECK(seen == decltype(seen){{0s, 0}, {1s, 1}, {101s, 1}, {111s, 2}, {113s, 3}, {116s, 4}});
    CHECK(worker.metrics().deferred == 1);
    CHECK(worker.metrics().retried == 4);
    CHECK(ids_in("failed") == Ids{0});
}

TEST_CASE_METHOD(TwoTypes, "middleware reads the message, and leaves values for that attempt's handler") {
    std::vector<std::string> seen;
    Worker worker{bus, plain()};
    worker.use([](const Context& context, const std::function<void()>& next) {
        if (const auto* ping = context.message<Ping>()) {
            context.set(ping->text);
        }
        next();
    });
    const auto note = [&](const Context& context) {
        seen.push_back(context.get<std::string>() != nullptr ? *context.get<std::string>() : "none");
    };
    worker.on<Ping>([&](const Ping&, const Context& context) { note(context); });
    worker.on<Pong>([&](const Pong&, const Context& context) { note(context); });
    send_pings(1, "acme");
    bus.dispatch(Pong{1, "other"});
    worker.drain();
    CHECK(seen == std::vector<std::string>{"acme", "none"});
}

TEST_CASE_METHOD(TwoTypes, "a worker that names no transport takes all but those for failures") {
    Worker worker{bus};
    worker.on<Ping>([](const Ping&) {});
    for (const char* name : {"async", "other", "failed", "dead"}) {
        bus.dispatch(Ping{}, TransportNamesStamp{{name}});
    }
    CHECK(worker.drain() == 2);
    CHECK(waiting("failed").size() + waiting("dead").size() == 2);
}

TEST_CASE_METHOD(TwoTypes, "a handler with a wrong option is refused, and leaves no trace") {
    Worker worker{bus, plain()};
    const auto ignore = [](std::span<const Ping>) {};
    CHECK_THROWS_WITH(worker.on<Ping>(always_fail, {.timeout = -1s}), ContainsSubstring("timeout"));
    CHECK_THROWS_WITH(worker.on<Ping>(always_fail, {.rate = {1, 0s}}), ContainsSubstring("rate"));
    CHECK_THROWS_WITH(worker.on<Ping>(always_fail, {.retry = RetryStrategy{.jitter = 2}}), ContainsSubstring("jitter"));
    CHECK_THROWS_WITH(worker.on_batch<Ping>(ignore, {.size = 0}), ContainsSubstring("size"));
    CHECK_NOTHROW(worker.on_batch<Ping>(ignore));
}
