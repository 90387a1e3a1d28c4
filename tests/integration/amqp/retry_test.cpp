#include "fixture.hpp"

#include <exception>

namespace consoomer::testing {

TEST_CASE_METHOD(Fixture, "retry_count attempts are made, and the last failure is the cause") {
    relay.refuse();
    Transport transport{usual("retry=1&retry_count=4&retry_delay=1000")};
    const auto error = thrown<RetryExhausted>([&] { transport.connect(); });
    CHECK_THROWS_AS(std::rethrow_exception(error.cause()), ConnectionError);
    CHECK(transport.metrics().retries == 3);

    CHECK_FALSE(thrown<RetryExhausted>([&] { transport.send(Envelope{"unsent"}); }).may_have_arrived());
    CHECK_THROWS_AS(transport.setup(), RetryExhausted);
    CHECK_THROWS_AS(transport.get(), RetryExhausted);
}

TEST_CASE_METHOD(Fixture, "retry_delay, retry_backoff, retry_jitter and retry_max_delay space the attempts",
                 "[waits]") {
    relay.refuse();
    const auto time_to_give_up = [&](const std::string& query) {
        Transport transport{usual("retry=1&retry_count=4&" + query)};
        return time_of([&] { CHECK_THROWS_AS(transport.connect(), RetryExhausted); });
    };
    CHECK(time_to_give_up("retry_delay=50000&retry_jitter=0") >= 150ms);
    CHECK(time_to_give_up("retry_delay=50000&retry_jitter=0&retry_backoff=1") >= 350ms);
    CHECK(time_to_give_up("retry_delay=40000&retry_jitter=1") >= 90ms);
    CHECK(time_to_give_up("retry_delay=20000000&retry_max_delay=1000") < 15s);
}

TEST_CASE_METHOD(Fixture, "retry carries a declaration and a send over a lost connection") {
    Transport transport{usual("retry=1&retry_delay=1000")};
    relay.cut_before("queue.bind");
    transport.setup();
    CHECK(relay.has_cut());
    relay.cut_before("basic.publish");
    transport.send(Envelope{"once"});
    CHECK(relay.has_cut());
    CHECK(peer.drain_bodies(name) == Strings{"once"});
    CHECK(transport.metrics().retries >= 2);
}

TEST_CASE_METHOD(Fixture, "a nack is retried, and an unroutable message is not") {
    Transport transport = ready("retry=1&retry_delay=1000&queue_arguments[x-max-length]=0"
                                "&queue_arguments[x-overflow]=reject-publish");
    CHECK_THROWS_AS(transport.send(keyed("nowhere")), Unroutable);
    CHECK(relay.count("basic.publish") == 1);

    const auto error = thrown<RetryExhausted>([&] { transport.send(Envelope{"no room"}); });
    CHECK_THROWS_AS(std::rethrow_exception(error.cause()), Nacked);
    CHECK(relay.count("basic.publish") == 4);
}

TEST_CASE_METHOD(Fixture, "the breaker opens at its threshold, and then nothing is tried") {
    Transport transport{usual("retry_circuit_breaker=1&retry_circuit_breaker_threshold=2")};
    relay.refuse();
    CHECK_THROWS_AS(transport.connect(), ConnectionError);
    CHECK(transport.metrics().breaker == CircuitState::closed);
    CHECK_THROWS_AS(transport.connect(), ConnectionError);
    CHECK(transport.metrics().breaker == CircuitState::open);

    relay.resume();
    CHECK_THROWS_AS(transport.send(Envelope{"untried"}), CircuitOpen);
    CHECK_THROWS_AS(transport.setup(), CircuitOpen);
    CHECK(relay.connections() == 0);
}

TEST_CASE_METHOD(Fixture, "after its timeout the breaker lets probes through, and enough of them close it") {
    (void)ready();
    Transport transport{usual("retry_circuit_breaker=1&retry_circuit_breaker_threshold=1"
                              "&retry_circuit_breaker_timeout=0.1&retry_circuit_breaker_success_threshold=3")};
    relay.refuse();
    CHECK_THROWS_AS(transport.connect(), ConnectionError);
    relay.resume();
    REQUIRE(wait_until([&] { return transport.metrics().breaker == CircuitState::half_open; }));

    for (int probe = 0; probe < 3; ++probe) {
        CHECK(transport.metrics().breaker == CircuitState::half_open);
        CHECK(transport.message_count() == 0);
    }
    CHECK(transport.metrics().breaker == CircuitState::closed);
}

TEST_CASE_METHOD(Fixture, "the breaker counts each attempt of a retry, and no permanent failure") {
    Transport transport = ready("retry=1&retry_delay=1000&retry_circuit_breaker=1&retry_circuit_breaker_threshold=3"
                                "&queue_arguments[x-max-length]=0&queue_arguments[x-overflow]=reject-publish");
    for (int i = 0; i < 3; ++i) {
        CHECK_THROWS_AS(transport.send(keyed("nowhere")), Unroutable);
    }
    CHECK(transport.metrics().breaker == CircuitState::closed);
    CHECK_THROWS_AS(transport.send(Envelope{"no room"}), RetryExhausted);
    CHECK(transport.metrics().breaker == CircuitState::open);
}

} // namespace consoomer::testing
