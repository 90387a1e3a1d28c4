#include "faults/traffic.hpp"

#include <fmt/core.h>

#include <list>

namespace consoomer::testing {

TEST_CASE("an ack from before a reconnect does not settle the new delivery of that tag") {
    Scene scene;
    scene.declare();
    scene.peer.publish_numbered("", scene.name, 3);
    Transport transport = scene.transport();
    const Envelope old = receive(transport);
    REQUIRE(wait_until([&] { return transport.metrics().unacked == 3; }));

    scene.relay.refuse();
    scene.relay.cut();
    REQUIRE(scene.lost.reaches(1));
    REQUIRE(scene.queue_reaches(3));
    scene.peer.purge(scene.name);
    scene.put("new");
    scene.relay.resume();
    const Envelope fresh = receive(transport);

    // The two that were buffered would have come first.
    REQUIRE(fresh.body() == "new");
    REQUIRE(fresh.stamp<ReceivedStamp>()->delivery_tag == old.stamp<ReceivedStamp>()->delivery_tag);
    CHECK(fresh.stamp<ReceivedStamp>()->generation > old.stamp<ReceivedStamp>()->generation);
    CHECK_FALSE(transport.ack(old));
    CHECK_FALSE(transport.reject(old));
    CHECK_FALSE(transport.requeue(old));
    CHECK(transport.get(50ms).empty());
    transport.close();
    CHECK(scene.relay.count("basic.ack") == 0);
    CHECK(scene.peer.get(scene.name).body == "new");
}

TEST_CASE("deleting the consumed queue gives an error that names it") {
    Scene scene;
    const std::string sibling = scene.peer.temporary_name();
    const bool alone = GENERATE(true, false);
    Transport transport = scene.transport(alone ? "" : fmt::format("queues[]={}&queues[]={}", sibling, scene.name));
    REQUIRE(transport.get(10ms).empty());
    std::optional<Consuming> consuming;
    std::function<void()> outcome = [&] { (void)transport.get(patience); };
    if (GENERATE(false, true)) {
        consuming.emplace(transport);
        outcome = [&] {
            REQUIRE(wait_until([&] { return consuming->task.ended(); }));
            consuming->task.finish();
        };
    }

    scene.peer.delete_queue(scene.name);

    const auto error = thrown_by<BrokerError>(outcome);
    CHECK(error.reply_code() == 404);
    CHECK_FALSE(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring(scene.name));
}

TEST_CASE("consuming resumes on a queue that was deleted and declared again") {
    Scene scene;
    scene.declare();
    scene.put("before");
    Transport transport = scene.transport();
    const Consuming consuming{transport};
    REQUIRE(consuming.handles("before"));

    // The transport hears of the deletion only when the queue is back.
    scene.relay.stall(Direction::to_client);
    scene.peer.delete_queue(scene.name);
    scene.declare();
    scene.put("after");
    scene.relay.resume();

    CHECK(consuming.handles("after"));
    CHECK(scene.log.contains(scene.name));
}

TEST_CASE("redeclare_on_reconnect brings back a deleted queue and its binding") {
    Scene scene;
    scene.declare();
    scene.put("before");
    Transport transport = scene.transport("redeclare_on_reconnect=1");
    const Consuming consuming{transport};
    REQUIRE(consuming.handles("before"));

    scene.peer.delete_queue(scene.name);
    REQUIRE(wait_until([&] { return scene.peer.queue_exists(scene.name); }));
    REQUIRE(wait_until([&] { return scene.peer.consumer_count(scene.name) == 1; }));
    scene.peer.publish(scene.name, "", {.body = "after"});

    CHECK(consuming.handles("after"));
}

TEST_CASE("a queue with other arguments gives a 406 that is not retried, and the transport stays usable") {
    Scene scene;
    scene.declare({{"x-max-length", 5}});
    Transport transport = scene.transport("queue_arguments[x-max-length]=6&retry=1&confirm_timeout=20");
    std::function<void()> call;
    SECTION("setup") {
        call = [&] { transport.setup(); };
    }
    SECTION("get") {
        call = [&] { (void)transport.get(); };
    }
    SECTION("consume") {
        call = [&] { transport.consume([](const Envelope&) {}); };
    }

    const auto error = thrown_by<BrokerError>(call);

    CHECK(error.reply_code() == 406);
    CHECK_FALSE(error.retryable());
    CHECK_THAT(error.what(), ContainsSubstring(scene.name) && ContainsSubstring("x-max-length"));
    CHECK(scene.relay.count("queue.declare") == 1);
    transport.send(Envelope{"to the old queue"});
    CHECK(transport.message_count() == 1);

    scene.peer.delete_queue(scene.name);
    transport.setup();
    transport.send(Envelope{"to the new queue"});
    CHECK(receive(transport).body() == "to the new queue");
    CHECK(scene.lost.size() == 0);
}

TEST_CASE("consume() outlives an outage, and backs off while it lasts") {
    Scene scene;
    scene.declare();
    scene.put("before");
    Transport transport = scene.transport();
    Consuming consuming{transport};
    REQUIRE(consuming.handles("before"));

    scene.relay.refuse();
    scene.relay.reset();
    scene.put("during");
    CHECK(holds_for([&] { return !consuming.task.ended() && scene.log.lines().size() < 100; }, 1s));
    scene.relay.resume();

    CHECK(consuming.handles("during"));
    CHECK_NOTHROW(consuming.task.finish());
}

TEST_CASE("an exclusive queue is taken up again once the broker lets go of the lost connection", "[silence]") {
    Scene scene;
    Transport transport = scene.transport("heartbeat=1&queue_flags=8&redeclare_on_reconnect=1");
    REQUIRE(transport.get(10ms).empty());
    Consuming consuming{transport};

    // We notice after two intervals and the broker after three, so the first tries find the queue locked.
    scene.relay.silence_open_connections();
    REQUIRE(wait_until([&] { return consuming.task.ended() || scene.relay.count("basic.consume-ok") == 2; }));
    scene.put("after");

    CHECK(consuming.handles("after"));
    CHECK_NOTHROW(consuming.task.finish());
}

TEST_CASE("one message in a quiet queue does not wait behind a backlog of 100,000", "[backlog]") {
    Scene scene;
    scene.declare();
    scene.peer.publish_numbered("", scene.name, 100'000);
    const std::string quiet = scene.peer.temporary_name();
    Transport transport =
        scene.transport(fmt::format("queues[]={}&queues[]={}&max_unacked_messages=200", scene.name, quiet));
    const Envelope first = receive(transport);
    REQUIRE(wait_until([&] { return transport.metrics().unacked == 100; }));

    scene.peer.publish("", quiet, {.body = "quiet"});
    REQUIRE(wait_until([&] { return transport.metrics().unacked == 101; }));

    Bodies next;
    while (next.size() < 2) {
        const Envelope envelope = receive(transport);
        next.push_back(envelope.body());
        transport.ack(envelope);
    }
    CHECK_THAT(next, Catch::Matchers::VectorContains(std::string{"quiet"}));
}

TEST_CASE("eight threads send and ack while connections are cut, and nothing is lost") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport(GENERATE("confirm_timeout=20", "confirm_timeout=20&retry=1"));
    Journal<std::string> confirmed;
    Journal<std::string> handled;
    std::atomic<int> next{0};
    const auto take_one = [&] {
        for (const Envelope& envelope : transport.get(5ms)) {
            handled.add(envelope.body());
            transport.ack(envelope);
        }
    };
    const auto work = [&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            try {
                const std::string body = std::to_string(next++);
                transport.send(Envelope{body});
                confirmed.add(body);
                take_one();
            } catch (const Error& error) {
                if (!error.retryable()) {
                    throw;
                }
            }
        }
    };
    std::list<Background> threads;
    while (threads.size() < 8) {
        threads.emplace_back(work);
    }

    // Each early loss makes the consumer pause for longer.
    for (int round = 0; round < 6; ++round) {
        REQUIRE(confirmed.reaches(confirmed.size() + 40));
        REQUIRE(handled.reaches(handled.size() + 100));
        round % 2 == 0 ? scene.relay.cut() : scene.relay.reset();
    }
    REQUIRE(confirmed.reaches(confirmed.size() + 40));
    for (Background& thread : threads) {
        CHECK_NOTHROW(thread.finish());
    }
    transport.close();

    CHECK(wait_until([&] {
        for (const std::string& body : scene.peer.drain_bodies(scene.name)) {
            handled.add(body);
        }
        return missing(confirmed.all(), handled.all()).empty();
    }));
    CHECK(transport.metrics().reconnects >= 6);
}

} // namespace consoomer::testing
