#include "support/catch.hpp"
#include "support/random.hpp"

#include <consoomer/circuit_breaker.hpp>
#include <consoomer/detail/consume/pacing.hpp>
#include <consoomer/retry_policy.hpp>

using namespace consoomer;
using namespace consoomer::detail;
using namespace std::chrono_literals;

namespace {

struct Sleeps {
    std::vector<Duration> taken;

    RetryPolicy policy(RetryOptions options, double random = 0.5) {
        return RetryPolicy{options, [random] { return random; },
                           [this](Duration pause, const std::stop_token& stop) {
                               taken.push_back(pause);
                               return !stop.stop_requested();
                           }};
    }
};

void lose_connection() {
    throw ConnectionError{"lost"};
}

} // namespace

TEST_CASE("a retry policy returns the first success, after doubling pauses") {
    Sleeps sleeps;
    int attempts = 0;
    const int result = sleeps.policy({.count = 5, .delay = 10ms, .max_delay = 30ms, .backoff = true}).run([&] {
        if (++attempts < 4) {
            lose_connection();
        }
        return 7;
    });
    CHECK(result == 7);
    CHECK(sleeps.taken == std::vector<Duration>{10ms, 20ms, 30ms});
}

TEST_CASE("exhausted retries keep the cause, and whether any attempt may have arrived") {
    Sleeps sleeps;
    try {
        sleeps.policy({.count = 2}).run([&] {
            throw Timeout{"late", {.retryable = true, .may_have_arrived = sleeps.taken.empty()}};
        });
        FAIL("it returned");
    } catch (const RetryExhausted& error) {
        CHECK(error.may_have_arrived());
        CHECK_THROWS_AS(std::rethrow_exception(error.cause()), Timeout);
    }
    CHECK(sleeps.taken.size() == 1);
}

TEST_CASE("what a retry cannot help passes straight through") {
    Sleeps sleeps;
    const RetryPolicy policy = sleeps.policy({});
    CHECK_THROWS_AS(policy.run([] { throw Unroutable{"no route"}; }), Unroutable);
    CHECK_THROWS_AS(policy.run([] { throw CircuitOpen{"open"}; }), CircuitOpen);
    CHECK_THROWS_AS(policy.run([] { throw std::logic_error{"the caller's own"}; }), std::logic_error);
    CHECK(sleeps.taken.empty());
}

TEST_CASE("a stop token ends the pause between attempts") {
    std::stop_source stop;
    stop.request_stop();
    const RetryPolicy patient{{.delay = 1h, .max_delay = 1h}};
    CHECK_THROWS_AS(patient.run(lose_connection, stop.get_token()), Cancelled);
    CHECK_THROWS_AS(RetryPolicy{{.count = 0}}, InvalidArgument);
}

TEST_CASE("jitter stays within a quarter and below the cap, and backoff saturates") {
    testing::Random random;
    Sleeps sleeps;
    for (int round = 0; round < 2000; ++round) {
        const double fraction = std::uniform_real_distribution<>{}(random);
        const Duration steady = sleeps.policy({.delay = 1s}, fraction).delay_after(random.between<std::size_t>(1, 99));
        REQUIRE((steady >= 750ms && steady <= 1250ms));
        const Duration cap = random.chance(0.5) ? Duration::max() : Duration{random.between(0, 1'000'000'000)};
        REQUIRE(sleeps.policy({.delay = 1us, .max_delay = cap, .backoff = true}, fraction).delay_after(SIZE_MAX) ==
                cap);
    }
}

TEST_CASE("a circuit breaker opens, lets one probe at a time through, and closes") {
    Clock::time_point now;
    CircuitBreaker breaker{{.threshold = 2, .timeout = 60s, .success_threshold = 2}, [&] { return now; }};
    CHECK_THROWS_AS(breaker.run(lose_connection), ConnectionError);
    breaker.run([] {});
    CHECK_THROWS_AS(breaker.run(lose_connection), ConnectionError);
    CHECK_THROWS_AS(breaker.run([] { throw Unroutable{"uncounted"}; }), Unroutable);
    CHECK(breaker.state() == CircuitState::closed);

    CHECK_THROWS_AS(breaker.run(lose_connection), ConnectionError);
    now += 59s;
    CHECK_THROWS_AS(breaker.run([] {}), CircuitOpen);

    now += 1s;
    CHECK(breaker.state() == CircuitState::half_open);
    CHECK_THROWS_AS(breaker.run(lose_connection), ConnectionError);
    CHECK(breaker.state() == CircuitState::open);

    now += 60s;
    breaker.run([&] { CHECK_FALSE(breaker.admit()); });
    breaker.record({}, CircuitBreaker::Outcome::success); // from before it opened
    CHECK(breaker.state() == CircuitState::half_open);
    breaker.run([] {});
    CHECK(breaker.state() == CircuitState::closed);
}

TEST_CASE("broker replies are told apart by whether a retry can help") {
    CHECK(is_transient_reply(320, "CONNECTION_FORCED - shutdown"));
    CHECK(is_transient_reply(541, "INTERNAL_ERROR"));
    CHECK(is_transient_reply(406, "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out."));
    CHECK(
        is_transient_reply(404, "NOT_FOUND - home node 'n' of durable queue 'q' in vhost '/' is down or inaccessible"));
    CHECK(is_transient_reply(405, "RESOURCE_LOCKED", true));
    CHECK_FALSE(is_transient_reply(405, "RESOURCE_LOCKED"));
    CHECK_FALSE(is_transient_reply(403, "ACCESS_REFUSED"));
    CHECK_FALSE(is_transient_reply(404, "NOT_FOUND - no queue 'q' in vhost '/'"));
    CHECK_FALSE(is_transient_reply(406, "PRECONDITION_FAILED - inequivalent arg 'durable'"));
    CHECK_FALSE(is_transient_reply(530, "NOT_ALLOWED - vhost v not found"));
    CHECK_FALSE(is_transient_reply(541, "INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated."));
}

TEST_CASE("the pause before a requeue grows with each round, and starts again after a quiet spell") {
    RequeuePause pause;
    Clock::time_point now;
    for (int burst = 0; burst < 100; ++burst) {
        REQUIRE(pause.due(now) == now + 200ms);
    }
    now += 200ms;
    CHECK(pause.due(now) == now + 400ms);
    for (int round = 0; round < 20; ++round) {
        now = pause.due(now);
    }
    CHECK(pause.due(now) == now + 30s);
    now += 41s;
    CHECK(pause.due(now) == now + 200ms);
}

TEST_CASE("a consumer reconnects at once after a steady spell, and ever more slowly otherwise") {
    ReconnectPause pause;
    CHECK(pause.after_failure(0s, 0) == 0ms);
    CHECK(pause.after_failure(0s, 0) == 100ms);
    CHECK(pause.after_failure(500ms, 0.5) == 150ms);
    for (int failure = 0; failure < 100; ++failure) {
        REQUIRE(pause.after_failure(0s, 0) <= 3s);
    }
    CHECK(pause.after_failure(0s, 0) == 3s);
    CHECK(pause.after_failure(1s, 0) == 0ms);
}
