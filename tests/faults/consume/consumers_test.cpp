// A consumer that stops, is cancelled, or loses its queue keeps the order and skips nothing.
#include "faults/traffic.hpp"

#include "support/random.hpp"

#include <fmt/core.h>

namespace consoomer::testing {

namespace {

Bodies ack_next(Transport& transport, std::size_t count) {
    Bodies bodies;
    while (bodies.size() < count) {
        const Envelope envelope = receive(transport);
        bodies.push_back(envelope.body());
        transport.ack(envelope);
    }
    return bodies;
}

std::string single_active(const std::string& type) {
    return fmt::format("queue_type={}&queue_arguments[x-single-active-consumer]=true&max_unacked_messages=10", type);
}

} // namespace

TEST_CASE("a standby begins where the single active consumer ended, after it ended", "[consumers]") {
    Scene scene;
    const std::string query = single_active(GENERATE("classic", "quorum"));
    Transport active = scene.transport(query);
    Transport standby = scene.transport(query);
    REQUIRE(active.get(1ms).empty());
    REQUIRE(standby.get(1ms).empty());
    scene.peer.publish_numbered("", scene.name, 50);
    REQUIRE(ack_next(active, 3) == numbered(3));
    const Envelope running = receive(active);

    active.stop_consuming();
    CHECK(standby.get(300ms).empty());
    Bodies rest = numbered(50);
    SECTION("the last message is acked") {
        CHECK(active.ack(running));
        rest.erase(rest.begin(), rest.begin() + 4);
    }
    SECTION("the transport is closed") {
        active.close();
        rest.erase(rest.begin(), rest.begin() + 3);
    }

    CHECK(ack_next(standby, rest.size()) == rest);
}

TEST_CASE("consume() hands a single-active-consumer queue over in order, and can take it again", "[consumers]") {
    Scene scene;
    const std::string query = single_active(GENERATE("classic", "quorum"));
    Transport active = scene.transport(query);
    Transport standby = scene.transport(query);
    REQUIRE(active.get(1ms).empty());
    REQUIRE(standby.get(1ms).empty());
    scene.peer.publish_numbered("", scene.name, 90);
    Bodies seen;
    const auto consume_until = [&](Transport& transport, std::size_t count) {
        std::stop_source stop;
        transport.consume(
            [&](const Envelope& envelope) {
                seen.push_back(envelope.body());
                if (seen.size() == count) {
                    stop.request_stop();
                }
            },
            stop.get_token());
    };

    consume_until(active, 5);
    consume_until(standby, 70);
    consume_until(active, 90);

    CHECK(seen == numbered(90));
}

TEST_CASE("a single active consumer that starts again before its handover keeps its place", "[consumers]") {
    Scene scene;
    Transport active = scene.transport(single_active("quorum"));
    active.setup();
    scene.peer.publish_numbered("", scene.name, 3);
    const Envelope first = receive(active);
    active.stop_consuming();

    CHECK(ack_next(active, 2) == Bodies{"1", "2"});
    CHECK(active.ack(first));
}

TEST_CASE("a consumer that the broker cancels but keeps, as RabbitMQ 4.3 does on a timeout, is replaced",
          "[consumers]") {
    Scene scene;
    Transport transport = scene.transport(single_active("quorum"));
    REQUIRE(transport.get(1ms).empty());
    const RelayedMethod consumer = scene.relay.methods("basic.consume-ok").at(0);

    scene.relay.inject(1, consumer.channel, std::string{"\0\x3C\0\x1E", 4} + consumer.arguments + '\1');
    REQUIRE(wait_until([&] { return scene.log.contains("cancelled the consumer"); }));
    scene.peer.publish_numbered("", scene.name, 50);

    CHECK(missing(numbered(50), ack_next(transport, 50)).empty());
    CHECK(scene.peer.consumer_count(scene.name) == 1);
    CHECK(scene.relay.connections() == 1);
}

TEST_CASE("a stream that is deleted and made again is read from its start", "[consumers]") {
    Scene scene;
    const Table stream{{"x-queue-type", "stream"}};
    scene.declare(stream);
    Transport transport = scene.transport("queue_type=stream&stream_offset=first");
    for (const std::string& number : numbered(5)) {
        scene.put("old " + number);
    }
    REQUIRE(ack_next(transport, 5).back() == "old 4");
    if (GENERATE(false, true)) { // then the broker cannot say so
        transport.stop_consuming();
    }

    scene.peer.delete_queue(scene.name);
    scene.declare(stream);
    const std::size_t count = GENERATE(2U, 10U);
    scene.peer.publish_numbered("", scene.name, count);

    CHECK(ack_next(transport, count) == numbered(count));
    CHECK(scene.log.contains("from its first message"));
}

TEST_CASE("an idle transport connects again by itself", "[consumers]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("confirm_timeout=20");
    SECTION("after it has lost its connection") {
        transport.send(Envelope{"before"});
        scene.relay.refuse();
        scene.relay.cut();
        REQUIRE(scene.lost.reaches(1));
    }
    SECTION("after it has never had one") {
        scene.relay.refuse();
        CHECK_THROWS_AS(transport.connect(), ConnectionError);
    }
    REQUIRE_FALSE(transport.health().connected);

    scene.relay.resume();

    CHECK(wait_until([&] { return transport.health().connected; }));
    CHECK_NOTHROW(transport.send(Envelope{"after"}));
}

TEST_CASE("an idle transport says that its login is refused, and keeps trying", "[consumers]") {
    Scene scene;
    const std::string user = unique_name();
    const auto set_password = [&](const std::string& verb, const std::string& password) {
        shared_broker().ctl({verb, user, password});
    };
    set_password("add_user", "right");
    shared_broker().ctl({"set_permissions", user, "", "", ""});
    Options options = scene.options();
    options.connection.user = user;
    options.connection.password = "right";
    Transport transport{options};
    transport.connect();

    set_password("change_password", "other");
    scene.relay.cut();
    REQUIRE(wait_until([&] { return scene.log.contains("refused the login"); }));
    set_password("change_password", "right");

    CHECK(wait_until([&] { return transport.health().connected; }));
}

} // namespace consoomer::testing
