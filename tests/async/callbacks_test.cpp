#include "faults/scene.hpp"

#include <atomic>

namespace consoomer::testing {

TEST_CASE("try_send refuses while the window is full, and a notice says when there is room") {
    Scene scene;
    Transport transport = scene.transport("max_unconfirmed=2");
    transport.setup();
    transport.send_async(Envelope{"0"}).wait();
    Journal<bool> outcomes;
    const Callback record = [&](const std::exception_ptr& failure) { outcomes.add(!failure); };
    std::atomic<int> notices{0};
    const Envelope third{"3"};

    scene.relay.stall();
    REQUIRE(transport.try_send(Envelope{"1"}, record));
    REQUIRE(transport.try_send(Envelope{"2"}, record));
    CHECK_FALSE(transport.try_send(third, record));
    transport.notify_when_room([&] { ++notices; });
    CHECK(holds_for([&] { return notices == 0 && outcomes.size() == 0; }, 100ms));
    scene.relay.resume();

    REQUIRE(wait_until([&] { return notices == 1; }));
    REQUIRE(transport.try_send(third, record));
    transport.close();
    CHECK(outcomes.all() == std::vector{true, true, true});
    CHECK(notices == 1);
    CHECK(scene.peer.drain_bodies(scene.name) == numbered(4));
    CHECK_THROWS_AS(transport.try_send(third, record), Closed);
}

TEST_CASE("try_get gives what has arrived, and a notice tells of a message, an error or the close") {
    Scene scene;
    std::atomic<int> notices{0};
    Transport transport = scene.transport("auto_setup=0&batch_size=10");
    const auto await_news = [&] {
        const int before = notices;
        transport.notify_when_message([&] { ++notices; });
        REQUIRE(wait_until([&] { return notices == before + 1; }));
    };

    await_news();
    CHECK(thrown_by<BrokerError>([&] { (void)transport.try_get(); }).reply_code() == 404);

    scene.declare();
    scene.peer.publish_numbered("", scene.name, 25);
    Bodies bodies;
    while (bodies.size() < 25) {
        await_news();
        (void)failure_of([&] { // an attempt from before the queue was there
            for (const Envelope& envelope : transport.try_get()) {
                bodies.push_back(envelope.body());
                transport.ack(envelope);
            }
        });
    }
    CHECK(bodies == numbered(25));

    const int before = notices;
    transport.notify_when_message([&] { ++notices; });
    transport.close();
    CHECK(wait_until([&] { return notices == before + 1; }));
    CHECK(scene.queue_reaches(0));
}

TEST_CASE("a callback may send and destroy its transport, and a blocking call there is refused") {
    Scene scene;
    Journal<std::string> seen;
    auto transport = std::make_unique<Transport>(scene.options("confirm_timeout=30"));

    transport->begin_setup([&](const std::exception_ptr&) {
        seen.add(thrown_by<InvalidArgument>([&] { transport->send(Envelope{"never"}); }).what());
        (void)transport->try_send(Envelope{"sent"}, [&](const std::exception_ptr& failure) {
            transport.reset();
            seen.add(failure ? "failed" : "confirmed");
        });
    });

    REQUIRE(seen.reaches(2));
    CHECK_THAT(seen.all()[0], ContainsSubstring("blocking call"));
    CHECK(seen.all()[1] == "confirmed");
    CHECK(wait_until([&] { return scene.relay.open_connections() == 0; }));
    CHECK(scene.peer.drain_bodies(scene.name) == Bodies{"sent"});
}

} // namespace consoomer::testing
