#include "traffic.hpp"

#include <atomic>

namespace consoomer::testing {

// A leader stays one until it dies, so killing each node in turn kills the leader, and every node that a connection
// is on.
TEST_CASE("losing any one of three nodes costs no confirmed message, and traffic is back in ten seconds", "[cluster]") {
    const Cluster cluster;
    const RecordingLog log;
    const auto open = [&](const std::string& query) {
        const std::string dsn = cluster.dsn("orders", "queue=orders&queue_type=quorum&" + query);
        return Transport{parse_dsn(dsn, {.logger = log.logger()})};
    };
    Transport retrying = open("retry=1&retry_count=20");
    Transport plain = open("retry=0");
    Transport consumer = open("retry=0");
    consumer.setup();
    std::atomic<std::size_t> latest_retried{0};
    std::atomic<std::size_t> latest_plain{0};
    constexpr std::size_t plain_numbers = 1'000'000'000;
    Consuming consuming{consumer, [&](const Envelope& envelope) {
                            const std::size_t number = std::stoull(envelope.body());
                            (number < plain_numbers ? latest_retried : latest_plain) = number;
                        }};
    Sending with_retry{retrying};
    Sending without_retry{plain, plain_numbers};
    const auto fresh_messages_arrive = [&] {
        return wait_until([&, retried = with_retry.next.load(), other = without_retry.next.load()] {
            return latest_retried > retried && latest_plain > other;
        });
    };

    for (std::size_t index = 0; index < cluster.size(); ++index) {
        CAPTURE(index);
        if (index > 0) {
            cluster.node(index - 1).start();
        }
        REQUIRE(fresh_messages_arrive());
        cluster.settle();
        const Stopwatch watch;
        cluster.node(index).kill();
        const bool back = fresh_messages_arrive();
        const auto outage = watch.elapsed();
        INFO(log.text());
        REQUIRE(back);
        CHECK(outage < 10s);
    }

    with_retry.task.finish();
    without_retry.task.finish();
    CHECK(with_retry.confirmed.size() == with_retry.next);
    for (const Sending* sending : {&with_retry, &without_retry}) {
        CHECK(wait_until([&] { return missing(sending->confirmed.all(), consuming.bodies.all()).empty(); }));
    }
    CHECK_NOTHROW(consuming.task.finish());
    CHECK(consumer.metrics().reconnects >= 1);
    CHECK(retrying.metrics().reconnects >= 1);
}

} // namespace consoomer::testing
