#include "traffic.hpp"

#include "support/random.hpp"

#include <fmt/core.h>

namespace consoomer::testing {

namespace {

bool can_deny_transient_queues() {
    return shared_broker().major_version() >= 4;
}

/// A start is costly, so these tests share one node, and each leaves it healthy.
const PrivateBroker& own_broker() {
    static const PrivateBroker broker{
        can_deny_transient_queues() ? "deprecated_features.permit.transient_nonexcl_queues = false" : ""};
    return broker;
}

/// Holds for the channels that are opened meanwhile.
class ShortConsumerTimeout {
public:
    ShortConsumerTimeout() { set(1000, 200); }
    ShortConsumerTimeout(const ShortConsumerTimeout&) = delete;
    ShortConsumerTimeout& operator=(const ShortConsumerTimeout&) = delete;
    ~ShortConsumerTimeout() { set(1'800'000, 60'000); }

private:
    static void set(int timeout_ms, int check_every_ms) {
        own_broker().ctl({"eval", fmt::format("application:set_env(rabbit, consumer_timeout, {}), "
                                              "application:set_env(rabbit, channel_tick_interval, {}).",
                                              timeout_ms, check_every_ms)});
    }
};

class MemoryAlarm {
public:
    MemoryAlarm() { own_broker().raise_memory_alarm(); }
    MemoryAlarm(const MemoryAlarm&) = delete;
    MemoryAlarm& operator=(const MemoryAlarm&) = delete;
    ~MemoryAlarm() { own_broker().clear_memory_alarm(); }
};

} // namespace

TEST_CASE("the broker's consumer timeout is logged with its cause, and consuming resumes", "[sick_broker]") {
    const ShortConsumerTimeout timeout;
    Scene scene{own_broker()};
    scene.declare();
    scene.put("slow");
    Transport transport = scene.transport();
    const auto timed_out = [&] { return scene.log.contains("delivery acknowledgement"); };

    Consuming consuming{transport, [&](const Envelope&) { (void)wait_until(timed_out); }};

    REQUIRE(consuming.bodies.reaches(2));
    CHECK(timed_out());
    scene.put("next");
    CHECK(consuming.handles("next"));
    CHECK_NOTHROW(consuming.task.finish());
    CHECK(consuming.bodies.all() == Bodies{"slow", "slow", "next"});
}

TEST_CASE("under a memory alarm consuming goes on and sends end by their deadline", "[sick_broker]") {
    Scene scene{own_broker()};
    scene.declare();
    scene.peer.publish_numbered("", scene.name, 50);
    const std::string outbox = scene.peer.temporary_name();
    scene.peer.declare_queue(outbox);
    const Envelope order = Envelope{"order"}.with(AmqpStamp{.queue = outbox});
    // With a prefetch of 5, the 50 messages come only if the acks reach the broker.
    Transport transport = scene.transport("confirm_timeout=2&max_unacked_messages=5&heartbeat=2");
    Transport leaving = scene.transport("max_unconfirmed=2&write_timeout=0.5&rpc_timeout=2");
    transport.send(order);
    leaving.send_async(order).wait();

    {
        const MemoryAlarm alarm;
        std::optional<Error> failure;
        REQUIRE(wait_until([&] {
            const Stopwatch watch;
            failure = failure_of([&] { transport.send(order); });
            CHECK(watch.elapsed() < 2s + watch.slack());
            return failure.has_value();
        }));
        CHECK(failure->may_have_arrived());
        CHECK(failure->retryable());
        CHECK_THAT(failure->what(), ContainsSubstring("memory"));
        CHECK(transport.health().blocked);
        REQUIRE(scene.blocked.reaches(1));
        CHECK_THAT(scene.blocked.all().front().reason, ContainsSubstring("memory"));

        for (const std::string& body : numbered(50)) {
            const Envelope envelope = receive(transport);
            REQUIRE(envelope.body() == body);
            REQUIRE(transport.ack(envelope));
        }

        const Stopwatch watch;
        const auto no_room = thrown_by<Timeout>([&] {
            for (int count = 0; count < 10; ++count) {
                leaving.send(order);
            }
        });
        CHECK_FALSE(no_room.may_have_arrived());
        CHECK_THAT(no_room.what(), ContainsSubstring("memory"));
        CHECK(thrown_by<Error>([&] { leaving.close(); }).may_have_arrived());
        CHECK(watch.elapsed() < 2500ms + watch.slack());
    }

    REQUIRE(scene.unblocked.reaches(1));
    CHECK_FALSE(transport.health().blocked);
    transport.send(Envelope{"after"});
    CHECK(receive(transport).body() == "after");
    CHECK(transport.metrics().reconnects == 0);
}

TEST_CASE("a broker killed during pipelined sends has every confirmed message after its restart", "[sick_broker]") {
    const PrivateBroker& broker = own_broker();
    const std::string name = unique_name("fault");
    const RecordingLog log;
    Transport transport{parse_dsn(broker.dsn(name, "queue=" + name), {.logger = log.logger()})};
    transport.setup();
    Sending sending{transport};
    REQUIRE(sending.confirmed.reaches(2000));

    broker.kill();
    broker.start();
    REQUIRE(sending.confirmed.reaches(sending.confirmed.size() + 200));
    sending.task.finish();

    const Bodies stored = Peer{broker.port()}.drain_bodies(name);
    CHECK(missing(sending.confirmed.all(), stored) == Bodies{});
    CHECK(missing(sending.refused.all(), stored) == sending.refused.all());
    CHECK(sending.refused.size() > 0);
    const Metrics metrics = transport.metrics();
    CHECK(metrics.confirmed == sending.confirmed.size());
    CHECK(metrics.sent == metrics.confirmed + metrics.failed);
}

TEST_CASE("a transient queue works, or gives a permanent error where the broker denies it", "[sick_broker]") {
    Scene scene{own_broker()};
    Transport transport = scene.transport("durable=false&retry=1");
    Consuming consuming{transport};

    if (can_deny_transient_queues()) {
        REQUIRE(wait_until([&] { return consuming.task.ended(); }));
        const auto error = thrown_by<Error>([&] { consuming.task.finish(); });
        CHECK_FALSE(error.retryable());
        CHECK_THAT(error.what(), ContainsSubstring("transient_nonexcl_queues"));
    } else {
        REQUIRE(wait_until([&] { return scene.relay.count("basic.consume-ok") == 1; }));
        scene.put("transient");
        CHECK(consuming.handles("transient"));
    }
    CHECK(holds_for([&] { return scene.relay.connections() == 1; }, 300ms));
}

} // namespace consoomer::testing
