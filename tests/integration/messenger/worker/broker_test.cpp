#include "support/peer.hpp"
#include "support/process.hpp"
#include "support/relay.hpp"
#include "unit/messenger/rig.hpp"

#include <atomic>
#include <csignal>
#include <set>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

std::string symfony_dsn(const std::string& exchange, std::uint16_t port = shared_broker().port()) {
    return "amqp://guest:guest@127.0.0.1:" + std::to_string(port) + "/%2f/" + exchange + "?delay[queue_type]=classic";
}

/// For a worker that will be killed. Wine can keep a dead process's sockets open, and only a missing heartbeat then
/// tells the broker.
std::string dsn_of_killed_worker(const std::string& exchange) {
#ifdef _WIN32
    return symfony_dsn(exchange) + "&heartbeat=2";
#else
    return symfony_dsn(exchange);
#endif
}

/// The transports "async" and "failed", each with one queue.
struct Queues {
    [[nodiscard]] Config config(const RetryStrategy& strategy, std::uint16_t port = shared_broker().port()) const {
        return {.transports = {{.name = "async", .dsn = symfony_dsn(async, port), .retry_strategy = strategy},
                               {.name = "failed", .dsn = symfony_dsn(failed, port)}},
                .failure_transport = "failed"};
    }

    void publish(const std::string& queue, const std::string& type, int number) {
        peer.publish("", queue, {.body = "[" + std::to_string(number) + "]", .headers = {{"type", type}}});
    }

    Envelope take(const std::string& queue) {
        REQUIRE(wait_until([&] { return peer.queue_exists(queue); }));
        const PeerMessage message = peer.get(queue);
        return Envelope{message.body, message.headers, message.properties};
    }

    Peer peer;
    std::string async = peer.temporary_name("async");
    std::string failed = peer.temporary_name("failed");
};

std::set<std::string> lines_of(const std::string& text) {
    std::set<std::string> lines;
    std::istringstream in{text};
    for (std::string line; std::getline(in, line);) {
        lines.insert(line);
    }
    return lines;
}

} // namespace

TEST_CASE_METHOD(Queues, "a dispatch declares Symfony's topology, and is at the broker when it returns") {
    Config settings = config({});
    settings.transports[0].options = {{"queues", Table{{async, Table{{"arguments", Table{{"x-max-priority", 5}}}}}}}};
    Rig rig{settings};
    rig.bus.dispatch(Ping{7, "hello"}, PriorityStamp{3});

    const auto message = peer.try_get(async);
    REQUIRE(message);
    CHECK(message->body == R"({"id":7,"text":"hello"})");
    CHECK(message->headers.text("type") == ping_class);
    CHECK(message->properties.content_type == "application/json");
    CHECK(message->properties.delivery_mode == DeliveryMode::persistent);
    CHECK(message->properties.priority == 3);
    CHECK_NOTHROW(peer.declare_exchange(async, {.type = "fanout"}));
    CHECK_NOTHROW(peer.declare_queue(async, {.arguments = {{"x-max-priority", 5}}}));

    peer.delete_queue(async);
    rig.bus.dispatch(Ping{8});
    CHECK(peer.message_count(async) == 1);

    CHECK(rig.bus.setup_all() == std::vector<std::string>{"async", "failed"});
    CHECK(peer.queue_exists(failed));
}

TEST_CASE_METHOD(Queues, "transports on one broker share two connections, and the prefetch follows the threads") {
    const Relay relay{shared_broker().port()};
    Rig rig{config({}, relay.port())};
    Worker worker{rig.bus, {.transports = {"async", "failed"}, .threads = 8}};
    worker.on<Ping>([](const Ping&, const Context& context) {
        static_cast<void>(wait_until([&] { return context.stopping.stop_requested(); }));
    });
    for (int id = 0; id < 20; ++id) {
        rig.bus.dispatch(Ping{id});
    }
    rig.bus.setup("failed");
    Running running{worker};
    CHECK(wait_until([&] { return worker.metrics().in_flight == 8 && peer.message_count(async) == 4; }));
    CHECK(wait_until([&] { return worker.health().connected; }));
    CHECK(relay.connections() == 2);

    running.stop();
    CHECK(worker.metrics().transports.at("async").acked == 8);
    CHECK(wait_until([&] { return peer.message_count(async) == 12 && peer.consumer_count(async) == 0; }));
}

TEST_CASE_METHOD(Queues, "a worker's only thread, which reads the socket itself, heeds a pause, a cut and a stop") {
    constexpr int backlog = 1000;
    Relay relay{shared_broker().port()};
    Config settings = config({}, relay.port());
    settings.transports[0].dsn += "&max_unacked_messages=100";
    Rig rig{settings};
    rig.bus.setup("async");
    for (int id = 0; id < backlog; ++id) {
        publish(async, "Job", id);
    }
    std::atomic<int> handled = 0;
    std::atomic<int> out_of_order = 0;
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on_any([&](const Context& context) {
        if (!context.envelope.stamp<ReceivedStamp>()->redelivered) {
            out_of_order += context.envelope.body() == "[" + std::to_string(handled++) + "]" ? 0 : 1;
        }
    });
    Running running{worker};
    REQUIRE(wait_until([&] { return handled == backlog; }));

    worker.pause("async");
    REQUIRE(wait_until([&] { return peer.consumer_count(async) == 0; }));
    publish(async, "Job", backlog);
    worker.resume("async");
    REQUIRE(wait_until([&] { return handled == backlog + 1; }));

    relay.cut();
    REQUIRE(wait_until([&] { return worker.metrics().transports.at("async").reconnects > 0; }));
    publish(async, "Job", backlog + 1);
    CHECK(wait_until([&] { return handled == backlog + 2; }));
    running.stop();
    CHECK(out_of_order == 0);
}

TEST_CASE_METHOD(Queues, "an ack leaves while a worker's only thread is in the next handler") {
    const Relay relay{shared_broker().port()};
    Rig rig{config({}, relay.port())};
    rig.bus.setup("async");
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on_any([](const Context& context) {
        if (context.envelope.body() == "[1]") {
            static_cast<void>(wait_until([&] { return context.stopping.stop_requested(); }));
        }
    });
    Running running{worker};
    REQUIRE(wait_until([&] { return peer.consumer_count(async) == 1; }));
    publish(async, "Job", 0);
    publish(async, "Job", 1);
    CHECK(wait_until([&] { return relay.count("basic.ack", testing::Direction::to_broker) == 1; }));
    CHECK(worker.metrics().handled == 1);
}

TEST_CASE_METHOD(Queues, "a retry reaches only the queue of a fanout that failed, and so does a message sent back") {
    const std::chrono::milliseconds delay = GENERATE(0ms, 50ms);
    const std::string sibling = peer.temporary_name("sibling");
    Config settings = config(retries(2, delay));
    settings.transports[0].options = {{"queues", Table{{sibling, nullptr}, {async, nullptr}}}};
    Rig rig{settings};
    std::atomic<int> on_sibling = 0;
    std::atomic<int> on_failing = 0;
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([&](const Ping& ping, const Context& context) {
        if (context.envelope.stamp<ReceivedStamp>()->queue == sibling) {
            ++on_sibling;
        } else if (++on_failing <= 3) {
            always_fail(ping);
        }
    });
    const auto start = Clock::now();
    rig.bus.dispatch(Ping{1});
    const Running running{worker};

    const Envelope parked = take(failed);
    CHECK(Clock::now() - start >= 3 * delay);
    CHECK(on_failing == 3);
    CHECK(history_of(parked).original_queue == async);
    CHECK_FALSE(parked.headers().contains("x-death"));

    rig.bus.send_back(parked);
    CHECK(wait_until([&] { return worker.metrics().handled == 2 && on_failing == 4; }));
    CHECK(holds_for([&] { return on_sibling == 1; }, 100ms));
}

TEST_CASE_METHOD(Queues, "every retry of an error with a huge text is sent") {
    Rig rig{config(retries(10, 0ms))};
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping&, const Context& context) {
        std::string text = std::to_string(context.retry_count);
        while (text.size() < 200'000) {
            text += "🎉\x01";
        }
        throw std::runtime_error{text};
    });
    rig.bus.dispatch(Ping{});
    const Running running{worker};
    CHECK(history_of(take(failed)).error->message.starts_with("10🎉"));
    CHECK(worker.metrics().retried == 10);
}

TEST_CASE_METHOD(Queues, "an undecodable message gets a queue of its own, and later messages flow") {
    using namespace std::string_literals;
    Rig rig{config({})};
    rig.bus.setup_all();
    peer.publish("", async, {.body = "\0\xFF{"s});
    rig.bus.dispatch(Ping{});
    Worker worker{rig.bus, {.transports = {"async"}, .message_limit = 2}};
    worker.on<Ping>([](const Ping&) {});
    Running{worker}.wait();

    CHECK(worker.metrics().handled == 1);
    CHECK((take(failed + ".undecodable").body() == "\0\xFF{"s));
    CHECK(peer.message_count(failed) == 0);
    CHECK(peer.message_count(async) == 0);
    peer.delete_queue(failed + ".undecodable");
}

TEST_CASE_METHOD(Queues, "with no failure transport, the dead-letter exchange gets a message, once") {
    peer.declare_exchange(failed, {.type = "fanout"});
    peer.declare_queue(failed);
    peer.bind(failed, failed);
    Rig rig{{.transports = {{.name = "async",
                             .dsn = shared_broker().dsn(
                                 async, "queue=" + async + "&queue_arguments[x-dead-letter-exchange]=" + failed),
                             .retry_strategy = retries(2, 0ms)}}}};
    rig.bus.dispatch(Ping{});
    Worker worker{rig.bus, {.transports = {"async"}, .message_limit = 3}};
    worker.on<Ping>(always_fail);
    Running{worker}.wait();
    CHECK(history_of(take(failed)).retry_count == 2);
    CHECK(peer.message_count(failed) == 0);
}

TEST_CASE_METHOD(Queues, "a step with no route is held, even if the DSN lets messages be dropped") {
    Config settings = config(retries(0));
    settings.transports[1].dsn += "&auto_setup=false&mandatory=false";
    Rig rig{settings};
    rig.bus.dispatch(Ping{});
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>(always_fail);
    const Running running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().held == 1; }));
    CHECK(worker.metrics().transports.at("async").acked == 0);

    peer.declare_queue(failed);
    CHECK(history_of(take(failed)).original_transport == "async");
    CHECK(wait_until([&] { return worker.metrics().transports.at("async").acked == 1; }));
}

TEST_CASE_METHOD(Queues, "a worker outlives an outage, and ends on a permanent error") {
    Relay relay{shared_broker().port()};
    Config settings = config({}, relay.port());
    SECTION("an outage, at its start and later") {
        Rig rig{settings};
        peer.declare_queue(async);
        Worker worker{rig.bus, {.transports = {"async"}}};
        worker.on_any([](const Context&) {});
        relay.refuse();
        const Running running{worker};
        REQUIRE(wait_until([&] { return rig.log.contains("cannot receive from 'async'"); }));
        for (const int round : {1, 2}) {
            CHECK(wait_until([&] { return !worker.health().connected; }));
            publish(async, "Any", round);
            relay.resume();
            CHECK(wait_until([&] { return worker.metrics().handled >= static_cast<unsigned>(round); }));
            CHECK(worker.health().connected);
            relay.refuse();
            relay.cut();
        }
    }
    SECTION("a network that has gone silent does not hold up the stop") {
        Rig rig{settings};
        Worker worker{rig.bus, {.transports = {"async", "failed"}, .shutdown_timeout = 100ms}};
        Running running{worker};
        REQUIRE(wait_until([&] { return peer.queue_exists(async) && peer.consumer_count(async) == 1; }));
        relay.go_silent();
        const auto start = Clock::now();
        running.stop();
        CHECK(Clock::now() - start < 15s);
    }
    SECTION("a queue with other arguments") {
        peer.declare_queue(async, {.arguments = {{"x-max-priority", 5}}});
        Rig rig{settings};
        Worker worker{rig.bus, {.transports = {"async"}}};
        CHECK_THROWS_WITH(Running{worker}.wait(), ContainsSubstring("x-max-priority"));
    }
}

TEST_CASE_METHOD(Queues, "the prefetched messages of a killed worker are all handled", "[crash]") {
    const std::string crash_limit = GENERATE("0", "1");
    const std::vector command{program("crashing_worker"), crash_limit, dsn_of_killed_worker(failed),
                              dsn_of_killed_worker(async)};
    peer.declare_queue(async);
    for (int number = 0; number < 10; ++number) {
        publish(async, "Block", number);
    }
    {
        Process first{command, {.env = {{"BLOCK", "1"}}}};
        REQUIRE(wait_until([&] { return peer.message_count(async) == 0; }));
        first.signal(SIGKILL);
        first.wait();
    }
    Process second{command};
    CHECK(wait_until([&] { return lines_of(second.out()).size() == 10; }));
    second.signal(SIGTERM);
    CHECK(second.wait().status == 0);
    CHECK_FALSE(peer.queue_exists(failed));
    CHECK(peer.message_count(async) == 0);
    peer.delete_queue(async + ".suspect");
}

TEST_CASE_METHOD(Queues, "a message that keeps crashing the process is parked, and no neighbour with it", "[crash]") {
    const std::string other = peer.temporary_name("other");
    for (const std::string& queue : {async, other, failed}) {
        peer.declare_queue(queue);
    }
    publish(async, "Block", 0);
    publish(async, "Crash", -1);
    for (int number = 1; number < 8; ++number) {
        publish(async, "Fine", number);
    }
    // Alone in a queue of lower priority, it is fetched ahead of every crash.
    publish(other, "Block", 8);
    const std::vector<std::string> command{program("crashing_worker"), "3", dsn_of_killed_worker(failed),
                                           dsn_of_killed_worker(async), dsn_of_killed_worker(other)};
    { // The death that makes them all suspects. None is handled yet, so none can come twice for want of its ack.
        Process first{command, {.env = {{"BLOCK", "1"}}}};
        REQUIRE(wait_until([&] { return peer.message_count(async) + peer.message_count(other) == 0; }));
        first.signal(SIGKILL);
        first.wait();
    }

    std::string handled;
    int deaths = 0;
    for (bool done = false; !done;) {
        Process worker{command};
        REQUIRE(wait_until([&] {
            done = peer.message_count(failed) > 0 && lines_of(handled + worker.out()).size() == 9;
            return done || !worker.running();
        }));
        if (done) {
            worker.signal(SIGTERM);
        }
        const ProcessResult result = worker.wait();
        INFO(result.err);
        REQUIRE(result.status == (done ? 0 : 128 + SIGKILL));
        handled += result.out;
        deaths += done ? 0 : 1;
        REQUIRE(deaths <= 3);
    }
    CHECK(deaths == 3);
    const Envelope parked = take(failed);
    CHECK(parked.body() == "[-1]");
    CHECK(history_of(parked).original_queue == async);
    CHECK_THAT(history_of(parked).error->message, ContainsSubstring("died 3 times"));
    CHECK(peer.message_count(failed) == 0);
    for (const std::string& queue : {async, other}) {
        CHECK(peer.message_count(queue + ".suspect") == 0);
        peer.delete_queue(queue + ".suspect");
    }
}
