#include "raw_publish.hpp"
#include "scene.hpp"

#include "support/paths.hpp"
#include "support/process.hpp"

#include <fmt/core.h>

#include <csignal>
#include <sstream>

namespace consoomer::testing {

namespace {

std::vector<std::string> actor(const std::string& scenario, const std::string& dsn) {
    return {program("fault_actor"), scenario, dsn};
}

#ifdef __SANITIZE_THREAD__
// ThreadSanitizer keeps 768 KiB of its own on each thread's stack.
constexpr int small_stack_kib = 768 + 512;
#else
constexpr int small_stack_kib = 512;
#endif

/// The limit also sets the size of new threads' stacks.
std::string consume_on_a_small_stack(const Scene& scene) {
    const std::string script = fmt::format(R"(ulimit -s {} && exec "$@")", small_stack_kib);
    return run_checked({"sh", "-c", script, "sh", program("fault_actor"), "consume-to-last", scene.dsn()}, {}, 120s);
}

} // namespace

TEST_CASE("a process that acks its second delivery and dies leaves the first in its queue", "[process]") {
    Scene scene;
    std::vector<std::string> queues{scene.name};
    std::string query = "max_unacked_messages=2";
    if (GENERATE(false, true)) {
        queues.push_back(scene.peer.temporary_name());
        query += fmt::format("&queues[]={}&queues[]={}", queues[0], queues[1]);
    }
    Bodies sent;
    for (const std::string& queue : queues) {
        scene.peer.declare_queue(queue);
        for (const std::string& number : numbered(3)) {
            scene.peer.publish("", queue, {.body = sent.emplace_back(queue + number)});
        }
    }

    const ProcessResult result = run(actor("ack-second-and-die", scene.dsn(query)));

    INFO(result.err);
    REQUIRE(result.status == 128 + SIGKILL);
    Bodies left;
    for (const std::string& queue : queues) {
        REQUIRE(wait_until([&] { return scene.peer.consumer_count(queue) == 0; }));
        std::ranges::copy(scene.peer.drain_bodies(queue), std::back_inserter(left));
    }
    CHECK(missing(sent, left) == Bodies{result.out.substr(0, result.out.find('\n'))});
}

TEST_CASE("resets during writes and a timer signal every 10 ms do not harm the process", "[process]") {
    Scene scene{shared_broker(), GENERATE(Link::plain, Link::tls)};
    scene.declare({{"x-max-length", 1}});
    Process process{
        actor("write-under-signals", scene.dsn("confirm_timeout=20&delivery_mode=1&queue_arguments[x-max-length]=1"))};

    for (std::size_t round = 1; round <= 6; ++round) {
        if (round % 2 == 0) {
            // The writer meets a closed socket, which is what raises SIGPIPE.
            scene.relay.cut_after_bytes(Direction::to_broker, 100'000);
            REQUIRE(wait_until([&] { return scene.relay.has_cut() || !process.running(); }));
        } else {
            const std::size_t before = scene.relay.bytes(Direction::to_broker);
            REQUIRE(wait_until(
                [&] { return scene.relay.bytes(Direction::to_broker) > before + 100'000 || !process.running(); }));
            scene.relay.reset();
        }
    }

    const ProcessResult result = process.wait();
    INFO(result.err);
    CHECK(result.status == 0);
}

TEST_CASE("a forked child is refused its parent's transport, and its exit() does not hang or harm it", "[process]") {
    Scene scene{shared_broker(), GENERATE(Link::plain, Link::tls)};
    scene.declare();
    const std::string dsn = scene.dsn(GENERATE("confirm_timeout=20", "confirm_timeout=20&persistent=1"));

    // A child cannot free what its parent's other threads held.
    const ProcessResult result = run(actor("fork-and-exit", dsn), {.env = {{"LSAN_OPTIONS", "detect_leaks=0"}}});

    INFO(result.err);
    CHECK(result.status == 0);
    CHECK(scene.relay.connections() == 2);
    CHECK(scene.peer.message_count(scene.name) == 0);
}

TEST_CASE("a transport that was not used before a fork works in each child", "[process]") {
    Scene scene;
    scene.declare();
    CHECK_NOTHROW(run_checked(actor("fork-before-first-use", scene.dsn())));
}

TEST_CASE("without a free file descriptor calls throw, and work again once there is one", "[descriptors]") {
    Scene scene;
    scene.declare();
    CHECK_NOTHROW(run_checked(actor("run-out-of-descriptors", scene.dsn("confirm_timeout=20"))));
}

TEST_CASE("headers nested 26,000 deep are rejected, and later messages flow", "[process]") {
    Scene scene;
    scene.declare();
    publish_nested(shared_broker().port(), scene.name, "shallow", 10);
    publish_nested(shared_broker().port(), scene.name, "deep", 26'000);
    scene.put("last");

    CHECK(consume_on_a_small_stack(scene) == "shallow\nlast\npoisoned 1\n");
    CHECK(scene.relay.connections() == 1);
    CHECK(scene.peer.message_count(scene.name) == 0);
}

TEST_CASE("a header frame above the negotiated size is delivered, and later messages flow", "[process]") {
    Scene scene;
    scene.declare();
    // These headers fit a frame until the broker adds x-death.
    const std::string expiring = scene.peer.temporary_name();
    scene.peer.declare_queue(expiring, {.arguments = {{"x-message-ttl", 0},
                                                      {"x-dead-letter-exchange", scene.name},
                                                      {"x-dead-letter-routing-key", ""}}});
    scene.peer.publish("", expiring, {.body = "grown", .headers = {{"large", std::string(131'000, 'x')}}});
    REQUIRE(scene.queue_reaches(1));
    scene.put("last");

    CHECK(consume_on_a_small_stack(scene) == "grown\nlast\npoisoned 0\n");
    CHECK(scene.relay.connections() == 1);
}

TEST_CASE("resident memory stays flat over a million sends and deliveries", "[million]") {
    Peer peer;
    const std::string name = peer.temporary_name("fault");
    const std::string dsn = shared_broker().dsn(name, "delivery_mode=1&max_unacked_messages=1000&queue=" + name);

    std::istringstream output{run_checked(actor("move-a-million", dsn), {}, 550s)};

    long early_kib = 0;
    long late_kib = 0;
    REQUIRE(output >> early_kib >> late_kib);
    // The smallest allocation, leaked for each message, would be 27 MiB.
    CHECK(late_kib < early_kib + 4096);
}

} // namespace consoomer::testing
