#include "faults/traffic.hpp"

#include "support/random.hpp"

namespace consoomer::testing {

namespace {

using std::chrono::milliseconds;

/// A transport whose queue takes the keys eu and us, and which notes when each message comes.
class Delays {
public:
    explicit Delays(const std::string& query)
        : transport{scene.transport("confirm_timeout=20&binding_keys[]=eu&binding_keys[]=us&" + query)} {
        transport.setup();
    }

    void send(const std::string& body, const std::string& key, milliseconds delay) {
        const Envelope envelope{body, {{"sent", static_cast<std::int64_t>(watch_.elapsed().count())}}};
        transport.send(envelope.with(AmqpStamp{.routing_key = key}).with(DelayStamp{delay}));
    }

    void expect_next(const std::string& body, const std::string& key, milliseconds delay) {
        const Envelope envelope = receive(transport);
        const milliseconds waited = watch_.elapsed() - milliseconds{envelope.headers().integer("sent").value_or(0)};
        transport.ack(envelope);
        CHECK(envelope.body() == body);
        CHECK(envelope.stamp<ReceivedStamp>()->exchange == scene.name);
        CHECK(envelope.stamp<ReceivedStamp>()->routing_key == key);
        CHECK(waited >= delay);
        // This time includes declaring the delay queues.
        CHECK(waited < delay + 15s);
    }

    Scene scene;
    Transport transport;

private:
    Stopwatch watch_;
};

auto both_strategies() {
    return Catch::Generators::values<std::string>({"delay.strategy=queue", "delay.strategy=ladder"});
}

} // namespace

TEST_CASE("two delays on one key, and one delay on two keys, each arrive once", "[delays]") {
    Delays delays{GENERATE(both_strategies())};

    delays.send("short", "eu", 300ms);
    delays.send("long", "eu", 1200ms);
    delays.expect_next("short", "eu", 300ms);
    delays.expect_next("long", "eu", 1200ms);

    delays.send("abroad", "us", 300ms);
    delays.expect_next("abroad", "us", 300ms);

    CHECK(delays.transport.get(500ms).empty());
}

TEST_CASE("one delay and key on two exchanges arrive each at its own", "[delays]") {
    std::string query = GENERATE(both_strategies());
    if (query.ends_with("ladder")) {
        query += "&delay.exchange_name=" + unique_name("ladder");
    }
    Delays first{query};
    Delays second{query};

    first.send("first", "eu", 300ms);
    second.send("second", "eu", 300ms);

    first.expect_next("first", "eu", 300ms);
    second.expect_next("second", "eu", 300ms);
    CHECK(first.transport.get(300ms).empty());
    CHECK(second.transport.get(10ms).empty());
}

TEST_CASE("forty delayed messages with no route do not stall the next one", "[delays]") {
    // With this pattern, the keys share one delay queue.
    Delays delays{GENERATE("delay.queue_name_pattern=delay_{delay}_{exchange}", "delay.strategy=ladder")};

    for (const std::string& body : numbered(40)) {
        delays.send(body, "nowhere", 100ms);
    }
    delays.send("good", "eu", 100ms);

    delays.expect_next("good", "eu", 100ms);
}

TEST_CASE("delays at the edges are none, kept or refused, and never wrap around", "[delays]") {
    const std::string strategy = GENERATE(both_strategies());
    Delays delays{strategy + "&delay.queue_type=classic"};
    constexpr milliseconds brokers_limit{315'360'000'000};

    for (const milliseconds none : {milliseconds::min(), -1ms, 0ms}) {
        delays.send("now", "eu", none);
        delays.expect_next("now", "eu", 0ms);
    }
    for (const milliseconds too_long : {brokers_limit + 1ms, milliseconds::max()}) {
        const auto error = thrown_by<InvalidArgument>([&] { delays.send("never", "eu", too_long); });
        CHECK_THAT(error.what(), ContainsSubstring("delay"));
    }
    constexpr milliseconds two_to_the_32{std::int64_t{1} << 32U};
    for (const milliseconds far : {two_to_the_32 - 1ms, two_to_the_32, two_to_the_32 + 1ms, brokers_limit}) {
        delays.send("far", "eu", far);
    }

    CHECK(delays.transport.get(500ms).empty());
}

TEST_CASE("a delayed send is not lost when its delay queue was deleted behind the transport's back", "[delays]") {
    Delays delays{"delay.strategy=queue"};
    delays.send("first", "eu", 100ms);
    delays.expect_next("first", "eu", 100ms);
    const std::string delay_queue = "delay_100_" + delays.scene.name + "_eu";
    REQUIRE(delays.scene.peer.queue_exists(delay_queue));

    delays.scene.peer.delete_queue(delay_queue);

    // The send may tell of the missing queue, but only once.
    if (failure_of([&] { delays.send("second", "eu", 100ms); })) {
        delays.send("second", "eu", 100ms);
    }
    delays.expect_next("second", "eu", 100ms);
}

} // namespace consoomer::testing
