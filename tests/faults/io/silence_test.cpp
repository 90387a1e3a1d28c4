#include "faults/traffic.hpp"

#include <thread>

namespace consoomer::testing {

TEST_CASE("a handler that takes six heartbeat intervals runs once, and its ack counts", "[silence]") {
    Scene scene;
    scene.declare();
    scene.put("slow");
    scene.put("next");
    Transport transport = scene.transport("heartbeat=1&max_unacked_messages=1");

    Consuming consuming{
        transport, [](const Envelope& envelope) { std::this_thread::sleep_for(envelope.body() == "slow" ? 6s : 0s); }};
    REQUIRE(consuming.handles("next"));
    consuming.task.finish();
    transport.close();

    INFO(scene.log.text());
    CHECK(consuming.bodies.all() == Bodies{"slow", "next"});
    CHECK(scene.lost.size() == 0);
    CHECK(scene.peer.message_count(scene.name) == 0);
}

TEST_CASE("a silent network is noticed in two heartbeat intervals, and consuming resumes", "[silence]") {
    Scene scene{shared_broker(), GENERATE(Link::plain, Link::tls)};
    scene.declare();
    scene.put("before");
    Transport transport = scene.transport("heartbeat=1");
    Consuming consuming{transport};
    REQUIRE(consuming.handles("before"));

    const Stopwatch watch;
    scene.relay.silence_open_connections();
    scene.put("during");

    REQUIRE(scene.lost.reaches(1));
    CHECK(watch.elapsed() >= 1s);
    CHECK(watch.elapsed() < 2s + watch.slack());
    CHECK_THAT(scene.lost.all().front().reason, ContainsSubstring("heartbeat"));
    CHECK(consuming.handles("during"));
    consuming.task.finish();
    CHECK(transport.metrics().reconnects >= 1);
}

TEST_CASE("a get() that waits on a silent network throws rather than report an empty queue", "[silence]") {
    Scene scene;
    Transport transport = scene.transport("heartbeat=1&connect_timeout=2");
    REQUIRE(transport.get(10ms).empty());

    scene.relay.go_silent();
    const Stopwatch watch;

    CHECK_THROWS_AS(transport.get(patience), ConnectionError);
    CHECK(watch.elapsed() < 4s + watch.slack());
    CHECK_FALSE(transport.health().connected);
}

TEST_CASE("close() and the destructor end by their deadline on a silent network, and tell of the send", "[silence]") {
    Scene scene{shared_broker(), GENERATE(Link::plain, Link::tls)};
    scene.declare();
    std::optional<Transport> transport{scene.transport("heartbeat=0&rpc_timeout=1.5")};
    transport->send_async(Envelope{"delivered"}).wait();
    const Envelope envelope = receive(*transport);
    scene.relay.go_silent();
    transport->send(Envelope{"swallowed"});
    transport->ack(envelope);
    const Stopwatch watch;

    SECTION("close") {
        CHECK(thrown_by<Error>([&] { transport->close(); }).may_have_arrived());
    }
    SECTION("destructor") {
        transport.reset();
        CHECK(scene.log.count("error: ") + scene.log.count("warning: ") > 0);
    }

    CHECK(watch.elapsed() < 1500ms + watch.slack());
    REQUIRE(scene.failed_bodies.reaches(1));
    CHECK(scene.failed_bodies.all() == Bodies{"swallowed"});
}

TEST_CASE("without heartbeats each call still ends by its own deadline on a silent network", "[silence]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("heartbeat=0&rpc_timeout=1.5&confirm_timeout=1.5&connect_timeout=1.5");
    transport.send(Envelope{"delivered"});
    transport.ack(receive(transport));
    scene.relay.go_silent();
    const Stopwatch watch;

    SECTION("send") {
        CHECK(thrown_by<Timeout>([&] { transport.send(Envelope{"swallowed"}); }).may_have_arrived());
    }
    SECTION("a delayed send, which declares first") {
        const Envelope delayed = Envelope{"swallowed"}.with(DelayStamp{1s});
        CHECK_FALSE(thrown_by<Error>([&] { transport.send(delayed); }).may_have_arrived());
    }
    SECTION("message_count") {
        CHECK(thrown_by<Error>([&] { (void)transport.message_count(); }).retryable());
    }
    SECTION("stop_consuming") {
        CHECK_NOTHROW(transport.stop_consuming());
    }

    CHECK(watch.elapsed() < 1500ms + watch.slack());
    scene.relay.resume();
}

TEST_CASE("a send that waits without limit ends on its stop token", "[silence]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("heartbeat=0&publisher_confirms=1&confirm_timeout=0");
    transport.send(Envelope{"confirmed"});
    scene.relay.stall(Direction::to_client);
    Background sending{[&](const std::stop_token& stop) { transport.send(Envelope{"unconfirmed"}, stop); }};
    REQUIRE(scene.queue_reaches(2));

    CHECK(thrown_by<Cancelled>([&] { sending.finish(); }).may_have_arrived());
    scene.relay.resume();
}

TEST_CASE("when the broker stops reading, sends wait for write_timeout and none is lost", "[silence]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("write_timeout=0.5&max_unconfirmed=16");
    transport.send_async(Envelope{"first"}).wait();
    scene.relay.stall(Direction::to_broker);
    // More than the sockets hold, so that a write is stuck in the middle of a frame.
    const Envelope large{std::string(std::size_t{1} << 20U, 'x')};
    for (int count = 0; count < 16; ++count) {
        transport.send(large);
    }
    const Stopwatch watch;

    const auto error = thrown_by<Timeout>([&] { transport.send(large); });

    CHECK(watch.elapsed() >= 500ms);
    CHECK(watch.elapsed() < 500ms + watch.slack());
    CHECK_FALSE(error.may_have_arrived());
    scene.relay.resume();
    transport.flush();
    CHECK(scene.peer.message_count(scene.name) == 17);
}

} // namespace consoomer::testing
