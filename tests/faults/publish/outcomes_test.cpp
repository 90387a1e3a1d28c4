// A failure is never reported as a success, and reaches whoever depends on it.
#include "faults/traffic.hpp"

#include <thread>

namespace consoomer::testing {

namespace {

constexpr std::uint8_t heartbeat_frame = 8;

Envelope astray(const std::string& body) {
    return Envelope{body}.with(AmqpStamp{.routing_key = "nowhere"});
}

} // namespace

TEST_CASE("a late return is not taken for that of the resend", "[outcomes]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("confirm_timeout=2&retry=1&retry_count=10&retry_delay=0");
    transport.send(Envelope{"opens the channel"});
    scene.relay.stall(Direction::to_client);

    const Confirmation first = transport.send_async(astray("first"));
    REQUIRE(holds_for([&] { return !first.ready(); }, 1200ms));
    const Confirmation second = transport.send_async(astray("second"));
    scene.relay.inject(heartbeat_frame, 0, "");
    REQUIRE(wait_until([&] { return scene.relay.count("basic.publish") >= 4; }));
    scene.relay.resume();

    CHECK_THROWS_AS(first.wait(), Unroutable);
    CHECK_THROWS_AS(second.wait(), Unroutable);
}

TEST_CASE("flush_all() throws for another thread's failed send, once", "[outcomes]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport();
    std::thread{[&] { transport.send(astray("lost")); }}.join();

    CHECK_NOTHROW(transport.flush());
    CHECK_THROWS_AS(transport.flush_all(), Unroutable);
    CHECK_NOTHROW(transport.flush_all());
    CHECK_NOTHROW(transport.close());
}

TEST_CASE("another thread's flush_all() does not let a handler's failed send pass", "[outcomes]") {
    Scene scene;
    scene.declare();
    scene.put("order");
    Transport transport = scene.transport();
    std::atomic<int> failed_flushes{0};
    Consuming consuming{
        transport, [&](const Envelope& order) {
            if (!order.stamp<ReceivedStamp>()->redelivered) {
                transport.send(astray("invoice"));
                std::thread{[&] { failed_flushes += failure_of([&] { transport.flush_all(); }) ? 1 : 0; }}.join();
            }
        }};

    CHECK(consuming.bodies.reaches(2));
    CHECK(failed_flushes == 1);
}

TEST_CASE("flush_all() throws for a thread's own failed send, though another thread's has too", "[outcomes]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport();
    transport.send(astray("lost"));
    std::thread{[&] { (void)failure_of([&] { transport.flush_all(); }); }}.join();

    CHECK_THROWS_AS(transport.flush_all(), Unroutable);
}

TEST_CASE("a delayed message keeps the routes of its CC header", "[outcomes]") {
    Scene scene;
    Transport transport = scene.transport("confirm_timeout=20&binding_keys[]=us&mandatory=0");
    transport.setup();
    const Envelope order = Envelope{"order"}.with(AmqpStamp{.routing_key = "eu"}).with(DelayStamp{50ms});

    transport.send(order); // declares the same queue for messages without the header
    transport.send(order.with_header("CC", Array{"us"}));

    CHECK(receive(transport).body() == "order");
}

TEST_CASE("sends behind ones that must go alone end by their deadline", "[outcomes]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("confirm_timeout=1");
    transport.send(Envelope{"opens the channel"});
    scene.relay.stall(Direction::to_client);
    const Stopwatch watch;
    for (int count = 0; count < 10; ++count) {
        (void)transport.send_async(Envelope{"", {{"price", Decimal::of(15, 1)}}});
    }
    const Confirmation behind = transport.send_async(Envelope{"behind"});

    REQUIRE(wait_until([&] {
        if (scene.lost.size() == 0 && watch.elapsed() < 500ms) { // the connection lives
            scene.relay.inject(heartbeat_frame, 0, "");
        }
        return behind.ready();
    }));
    CHECK(watch.elapsed() < 2s + watch.slack());
    scene.relay.resume();
}

TEST_CASE("a second close() waits for the first", "[outcomes]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport();
    transport.send_async(Envelope{"opens the channel"}).wait();
    scene.relay.stall(Direction::to_client);
    const Confirmation pending = transport.send_async(Envelope{"pending"});
    const auto close = [&](const std::stop_token&) {
        transport.close();
        if (!pending.ready()) {
            throw std::logic_error{"close() returned before the confirm"};
        }
    };
    Background first{close};
    Background second{close};

    CHECK(holds_for([&] { return !first.ended() && !second.ended(); }, 300ms));
    scene.relay.resume();
    CHECK_NOTHROW(first.finish());
    CHECK_NOTHROW(second.finish());
}

TEST_CASE("a reply that is too large fails the handler that asked, and does not reject its message", "[outcomes]") {
    Scene service;
    service.declare();
    Transport server = service.transport();
    const Consuming serving{server,
                            [&](const Envelope& request) { server.reply(request, Envelope{std::string(99, 'x')}); }};
    Transport client = service.transport("max_body_bytes=10");
    Scene scene;
    scene.declare();
    scene.put("outer");
    Transport transport = scene.transport();

    const Consuming consuming{transport, [&](const Envelope& outer) {
                                  if (!outer.stamp<ReceivedStamp>()->redelivered) {
                                      (void)client.request(Envelope{}, patience);
                                  }
                              }};

    CHECK(consuming.handles("outer"));
    CHECK(transport.metrics().rejected == 0);
    CHECK(scene.log.contains("max_body_bytes=10"));
}

TEST_CASE("a decimal header for a stream fails alone", "[outcomes]") {
    Scene scene;
    scene.declare({{"x-queue-type", "stream"}});
    const Envelope priced{"priced", {{"price", Decimal::of(-15, 1)}}};

    SECTION("before it is written, if the options name the stream") {
        Transport transport = scene.transport("queue_type=stream");
        CHECK_THAT(thrown_by<InvalidArgument>([&] { transport.send(priced); }).what(), ContainsSubstring("decimal"));
        CHECK(scene.relay.connections() == 0);
    }
    SECTION("and otherwise when the broker refuses it") {
        Transport transport = scene.transport(GENERATE("auto_setup=0", "auto_setup=0&retry=1"));
        const std::vector<Confirmation> before = send_all(transport, numbered(20));
        const Confirmation refused = transport.send_async(priced);
        const std::vector<Confirmation> after = send_all(transport, numbered(20));

        const auto error = thrown_by<BrokerError>([&] { refused.wait(); });
        CHECK_THAT(error.what(), ContainsSubstring("decimal"));
        CHECK_FALSE(error.retryable());
        CHECK_NOTHROW(transport.flush());
        CHECK(transport.metrics().confirmed == 40);
    }
}

TEST_CASE("a negative decimal arrives as it was sent, and an integer that would not is refused", "[outcomes]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("confirm_timeout=20");
    transport.send(Envelope{"", {{"price", Decimal::of(-15, 1)}}});

    CHECK(receive(transport).headers().at("price").get_if<Decimal>()->signed_value() == -15);
    CHECK_THROWS_AS(transport.send(Envelope{"", {{"ids", Array{Field{UINT64_MAX}}}}}), InvalidArgument);
}

} // namespace consoomer::testing
