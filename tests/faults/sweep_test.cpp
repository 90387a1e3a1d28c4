#include "scene.hpp"

#include <algorithm>

namespace consoomer::testing {

namespace {

/// Connects, declares, sends two messages, acks the first, holds the second and closes. It allows for one cut: one
/// call may fail without `retry`, and none with it.
class Conversation {
public:
    Conversation(Scene& scene, bool retry)
        : scene_{scene}, failures_allowed_{retry ? 0 : 1},
          transport_{scene.transport(std::string{"confirm_timeout=20&max_unacked_messages=1&retry_delay=1000&retry="} +
                                     (retry ? "1" : "0"))} {}

    void hold() {
        insist([&] { transport_.setup(); });
        const std::string to_ack = send("ack");
        const std::string to_keep = send("keep");

        Bodies acked;
        std::optional<Envelope> kept;
        while (!kept) {
            insist([&] {
                const Envelope envelope = receive(transport_);
                if (envelope.body() == to_keep) {
                    kept = envelope;
                } else {
                    acked.push_back(envelope.body());
                    transport_.ack(envelope);
                }
            });
        }
        transport_.close();

        CHECK(wait_until([&] { return scene_.relay.open_connections() == 0; }));
        // Only what was never acked is sure to come back.
        Bodies seen = acked;
        while (std::ranges::count(seen, to_keep) == 0) {
            seen.push_back(scene_.peer.get(scene_.name).body);
        }
        CHECK(std::ranges::count(seen, to_ack) >= 1);
        CHECK(missing(never_arrived_, seen) == never_arrived_);
        const Metrics metrics = transport_.metrics();
        CHECK(metrics.confirmed == 2);
        CHECK(metrics.sent == metrics.confirmed + metrics.failed);
    }

private:
    void insist(const std::function<void()>& call) {
        while (const std::optional<Error> failure = failure_of(call)) {
            INFO(failure->what());
            REQUIRE(failure->retryable());
            REQUIRE(failures_allowed_-- > 0);
        }
    }

    /// Returns the body that was confirmed. Each attempt has its own, so that a failure's claim can be checked.
    std::string send(std::string body) {
        insist([&] {
            body += '+';
            try {
                transport_.send(Envelope{body});
            } catch (const Error& error) {
                if (!error.may_have_arrived()) {
                    never_arrived_.push_back(body);
                }
                throw;
            }
        });
        return body;
    }

    Scene& scene_;
    int failures_allowed_;
    Transport transport_;
    Bodies never_arrived_;
};

} // namespace

TEST_CASE("a cut after any frame of a short conversation is recovered from or fails cleanly", "[sweep]") {
    const bool retry = GENERATE(false, true);
    const bool outbound = GENERATE(true, false);

    std::size_t cuts = 0;
    for (;; ++cuts) {
        const std::size_t frame = cuts + 1;
        CAPTURE(retry, outbound, frame);
        Scene scene;
        scene.relay.cut_after_frames(outbound ? Direction::to_broker : Direction::to_client, frame);
        const Stopwatch watch;

        Conversation{scene, retry}.hold();

        // Every deadline is longer, so no call has waited for one.
        CHECK(watch.elapsed() < 9s);
        if (!scene.relay.has_cut()) {
            break;
        }
    }
    // Two handshakes, three declarations, two messages and two closes.
    CHECK(cuts >= 20);
}

TEST_CASE("a cut in the middle of a delivery never hands out part of a message", "[sweep]") {
    Scene scene;
    scene.declare();
    Transport transport = scene.transport("retry=1&retry_delay=1000");
    REQUIRE(transport.get(10ms).empty());
    std::string body(300'000, 'x');

    // In a frame's header, a method, the properties, and the first and last of three body frames.
    for (const std::size_t bytes : {3U, 20U, 85U, 1000U, 299'000U}) {
        CAPTURE(bytes);
        ++body.back();
        scene.relay.cut_after_bytes(Direction::to_client, bytes);
        scene.put(body);

        const Envelope envelope = receive(transport);

        CHECK(scene.relay.has_cut());
        CHECK((envelope.body() == body));
        CHECK(envelope.stamp<ReceivedStamp>()->redelivered);
        transport.ack(envelope);
        // After this round trip the broker has the ack, and the next cut cannot bring the message back.
        transport.stop_consuming();
        REQUIRE(transport.get(10ms).empty());
    }
}

} // namespace consoomer::testing
