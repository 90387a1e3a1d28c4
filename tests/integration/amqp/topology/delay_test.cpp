#include "integration/amqp/fixture.hpp"
#include "support/random.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <thread>

namespace consoomer::testing {

namespace {

struct DelayFixture : Fixture {
    /// The queues that transports have declared for delays.
    [[nodiscard]] std::set<std::string> delay_queues() const {
        const std::multiset<std::string> all = declared("queue.declare");
        std::set<std::string> queues{all.begin(), all.end()};
        queues.erase(name);
        queues.erase(other);
        return queues;
    }

    /// Its name under the default pattern.
    [[nodiscard]] std::string queue_of_delay(int milliseconds, const std::string& key = {}) const {
        return "delay_" + std::to_string(milliseconds) + "_" + name + "_" + key;
    }
};

Envelope delayed(std::int64_t milliseconds) {
    return Envelope{std::to_string(milliseconds)}.with(DelayStamp{std::chrono::milliseconds{milliseconds}});
}

/// The broker's clock counts whole milliseconds.
constexpr auto tick = 1ms;

} // namespace

TEST_CASE_METHOD(DelayFixture, "a delayed message arrives once and not early, with its key, priority and headers",
                 "[delays]") {
    const std::string strategy = GENERATE("queue", "ladder");
    const std::string type = GENERATE("quorum", "classic");
    Transport transport = ready("routing_key=eu&delay.strategy=" + strategy + "&delay.queue_type=" + type);
    const Envelope message = keyed("eu").with_header("tenant", "acme").with(PriorityStamp{5}).with(DelayStamp{150ms});
    // The first one pays for the declarations, which would hide an early arrival.
    transport.send(message);
    ack_bodies(transport, 1);

    const Clock::time_point start = Clock::now();
    transport.send(message);
    const Envelope envelope = take_one(transport);
    CHECK(Clock::now() - start >= 150ms - tick);
    CHECK(envelope.headers().text("tenant") == "acme");
    CHECK(envelope.properties().priority == 5);
    CHECK(received(envelope).routing_key == "eu");
    CHECK(received(envelope).exchange == name);
    CHECK(envelope.stamp<DelayStamp>() == nullptr);
    CHECK(transport.get().empty());
}

TEST_CASE_METHOD(DelayFixture, "a short delay overtakes a long one, and no delay overtakes both", "[delays]") {
    Transport transport = ready(std::string{"delay.queue_type=classic&delay.strategy="} + GENERATE("queue", "ladder"));
    transport.send(delayed(600'000));
    transport.send(delayed(20));
    CHECK(ack_bodies(transport, 1) == Strings{"20"});
    const std::size_t queues = delay_queues().size();
    transport.send(delayed(0));
    transport.send(delayed(-5));
    CHECK(ack_bodies(transport, 2) == Strings{"0", "-5"});
    CHECK(delay_queues().size() == queues);
}

TEST_CASE_METHOD(DelayFixture, "a later message of high priority holds back none that is due", "[delays]") {
    Transport transport = ready(std::string{"delay.strategy="} + GENERATE("queue", "ladder"));
    transport.setup_delays({{.delay = 512ms}});
    const Envelope message = Envelope{"normal"}.with(DelayStamp{512ms});
    transport.send(message);
    std::this_thread::sleep_for(a_while); // The two must fall due at different times.
    // Both wait the same time, so the order of arrival shows whether the first was held back.
    transport.send(Envelope{"high"}.with_properties({.priority = 9}).with(DelayStamp{512ms}));
    const Envelope first = take_one(transport);
    CHECK(first.body() == "normal");
    CHECK(take_one(transport).properties().priority == 9);
}

TEST_CASE_METHOD(DelayFixture, "a message arrives although the queue that restores its key is gone", "[delays]") {
    Transport transport = ready("routing_key=eu");
    transport.setup_delays({{.delay = 10ms, .routing_key = "eu"}});
    transport.send(keyed("eu").with(DelayStamp{10ms}));
    ack_bodies(transport, 1);
    const std::string key_queue = name + ".delay.to." + name + "~key.eu";
    REQUIRE(peer.queue_exists(key_queue));
    peer.delete_queue(key_queue);
    transport.send(keyed("eu").with(DelayStamp{10ms}));
    CHECK(ack_bodies(transport, 1) == Strings{"eu"});
}

TEST_CASE_METHOD(DelayFixture, "a message can be delayed again and again for its own queue alone", "[delays]") {
    Transport transport = ready(std::string{"exchange_type=fanout&delay.strategy="} + GENERATE("queue", "ladder"));
    peer.declare_queue(other);
    peer.bind(other, name);
    transport.send(keyed("eu"));
    Envelope envelope = take_one(transport);
    const auto id = envelope.properties().message_id;

    // A death history that was sent on would make the broker drop these as a cycle.
    for (const auto delay : {20ms, 20ms, 28ms}) {
        const Clock::time_point start = Clock::now();
        transport.send(envelope.with(AmqpStamp{.queue = name}).with(DelayStamp{delay}));
        transport.ack(envelope);
        envelope = take_one(transport);
        CHECK(Clock::now() - start >= delay - tick);
        CHECK(received(envelope).exchange == name);
        CHECK(received(envelope).routing_key == "eu");
        CHECK(envelope.properties().message_id == id);
    }
    CHECK(peer.message_count(other) == 1);
}

TEST_CASE_METHOD(DelayFixture, "delays work without auto_setup, and through the nameless exchange", "[delays]") {
    (void)ready("routing_key=" + name);
    Options options = usual("auto_setup=0&delay.queue_type=classic&delay.exchange_name=" + other +
                            "&default_publish_routing_key=" + name + "&delay.strategy=" + GENERATE("queue", "ladder"));
    options.topology.exchange = GENERATE(false, true) ? "amq.default" : name;
    Transport{options}.send(delayed(10));
    CHECK(peer.get(name).body == "10");
}

TEST_CASE_METHOD(DelayFixture, "a delayed message waits in the queue and exchange that the options name", "[delays]") {
    ready("delay.queue_type=classic").send(keyed("eu").with(DelayStamp{1h}));
    CHECK(peer.message_count(queue_of_delay(3'600'000, "eu")) == 1);
    CHECK(peer.exchange_exists(name + ".delay"));

    Transport named = ready("delay.queue_type=classic&delay.exchange_name=" + other +
                            "&delay.queue_name_pattern={exchange}.wait.{delay}");
    named.send(keyed("eu").with(DelayStamp{1h}));
    named.send(keyed("any key at all").with(DelayStamp{1h}));
    CHECK(peer.message_count(name + ".wait.3600000") == 2);
    CHECK(peer.exchange_exists(other));
}

TEST_CASE_METHOD(DelayFixture, "keys that share a delay queue each keep their route", "[delays]") {
    Transport transport = ready("binding_keys[]=eu&binding_keys[]=us&delay.queue_name_pattern={exchange}.{delay}");
    transport.send(keyed("eu").with(DelayStamp{10ms}));
    transport.send(keyed("us").with(DelayStamp{10ms}));
    for (const Envelope& envelope : take(transport, 2)) {
        CHECK(received(envelope).routing_key == envelope.body());
    }
}

TEST_CASE_METHOD(DelayFixture, "delay queues are quorum queues if durable, unless delay.queue_type says otherwise",
                 "[delays]") {
    const auto [query, type] =
        GENERATE(table<std::string, std::string>({{"", "quorum"},
                                                  {"durable=0", "classic"},
                                                  {"delay.queue_type=classic", "classic"},
                                                  {"durable=0&delay.queue_type=quorum", "quorum"}}));
    ready(query).send(delayed(60'000));
    REQUIRE(comes_to_hold(1, queue_of_delay(60'000)));
    // Only a quorum queue counts deliveries.
    Transport inspector{bare("auto_setup=0&queue=" + queue_of_delay(60'000))};
    inspector.requeue(take_one(inspector));
    CHECK(take_one(inspector).headers().contains("x-delivery-count") == (type == "quorum"));
}

TEST_CASE_METHOD(DelayFixture, "a delay queue is declared once, and again after it has left the bounded cache",
                 "[delays]") {
    Transport transport = ready("delay.queue_type=classic&delay.max_tracked_queues=2");
    for (const int delay : {1, 2, 1, 2}) {
        transport.send(delayed(delay));
    }
    CHECK(declared("queue.declare").count(queue_of_delay(1)) == 1);
    transport.send(delayed(3));
    transport.send(delayed(1));
    CHECK(declared("queue.declare").count(queue_of_delay(1)) == 2);
    CHECK(ack_bodies(transport, 6).size() == 6);
}

TEST_CASE_METHOD(DelayFixture, "a delay queue that was deleted is declared again for the next message", "[delays]") {
    Transport transport = ready(std::string{"delay.queue_type=classic&delay.strategy="} + GENERATE("queue", "ladder"));
    transport.send(delayed(64));
    ack_bodies(transport, 1);
    for (const std::string& queue : delay_queues()) {
        peer.delete_queue(queue);
    }
    const Duration elapsed = time_of([&] {
        transport.send(delayed(64));
        CHECK(ack_bodies(transport, 1) == Strings{"64"});
    });
    CHECK(elapsed >= 64ms - tick);
}

TEST_CASE_METHOD(DelayFixture, "a delay exchange of the PHP package gets a 406 that says what to change", "[delays]") {
    peer.declare_exchange(other);
    Transport transport = ready("delay.queue_type=classic&delay.exchange_name=" + other);
    const auto error = thrown<BrokerError>([&] { transport.send(delayed(10)); });
    CHECK(error.reply_code() == 406);
    CHECK_THAT(error.what(), ContainsSubstring("delay.exchange_name"));
    transport.send(Envelope{"undelayed"});
    CHECK(peer.get(name).body == "undelayed");
}

TEST_CASE_METHOD(DelayFixture, "at a hundred delay queues the log points to the ladder, once", "[delays]") {
    Transport transport = ready("durable=0");
    for (int delay = 1; delay <= 105; ++delay) {
        CHECK(log.contains("ladder") == (delay > 100));
        transport.send(delayed(delay));
    }
    CHECK(log.count("delay.strategy=ladder") == 1);
}

TEST_CASE_METHOD(DelayFixture, "10,000 different delays, from a millisecond to weeks, need at most 32 queues",
                 "[ladder]") {
    Transport transport = ready("delay.strategy=ladder&publisher_confirms=0");
    Random random;
    constexpr std::int64_t six_weeks = std::chrono::milliseconds{std::chrono::weeks{6}}.count();
    std::set<std::int64_t> delays{1, 2, 3, 50, 127, 128, 333, six_weeks};
    const std::size_t short_ones = delays.size() - 1;
    while (delays.size() < 10'000) {
        // Spread over the levels, and too long to fall due during the test.
        delays.insert(random.between<std::int64_t>(1 << 20, six_weeks >> random.between(0, 10)));
    }
    for (const std::int64_t delay : delays) {
        transport.send(delayed(delay));
    }
    transport.flush();

    const std::set<std::string> queues = delay_queues();
    CHECK(queues.size() <= 32);
    const Strings arrived = ack_bodies(transport, short_ones);
    CHECK(std::set(arrived.begin(), arrived.end()) == std::set<std::string>{"1", "2", "3", "50", "127", "128", "333"});
    CHECK(wait_until([&] {
        std::size_t waiting = 0;
        for (const std::string& queue : queues) {
            waiting += peer.message_count(queue);
        }
        return waiting == delays.size() - short_ones;
    }));
}

TEST_CASE_METHOD(DelayFixture, "no random delay on the ladder is early, lost or doubled", "[ladder]") {
    Transport transport = ready("delay.strategy=ladder&publisher_confirms=0");
    transport.send(delayed(256));
    ack_bodies(transport, 1);
    Random random;
    std::vector<Clock::time_point> due;
    for (const std::string& number : numbers(100)) {
        const std::chrono::milliseconds delay{random.between(1, 500)};
        due.push_back(Clock::now() + delay - tick);
        transport.send(Envelope{number}.with(DelayStamp{delay}));
    }
    std::set<std::string> seen;
    for (std::size_t i = 0; i < due.size(); ++i) {
        const std::string number = ack_bodies(transport, 1).at(0);
        CHECK((Clock::now() >= due.at(std::stoul(number))));
        CHECK(seen.insert(number).second);
    }
    CHECK(transport.get().empty());
}

TEST_CASE_METHOD(DelayFixture, "transports with one delay.exchange_name share a ladder, and not their messages",
                 "[ladder]") {
    const std::string ladder = "delay.strategy=ladder&delay.exchange_name=" + name + ".shared";
    Transport first = ready(ladder);
    Options options = usual(ladder + "&queue=" + other);
    options.topology.exchange = other;
    Transport second{options};
    second.setup();

    first.send(Envelope{"first"}.with(DelayStamp{30ms}));
    const std::set<std::string> queues = delay_queues();
    second.send(Envelope{"second"}.with(DelayStamp{30ms}));
    CHECK(delay_queues() == queues);
    CHECK(ack_bodies(first, 1) == Strings{"first"});
    CHECK(ack_bodies(second, 1) == Strings{"second"});
    CHECK(first.get().empty());
    CHECK(second.get().empty());
}

} // namespace consoomer::testing
