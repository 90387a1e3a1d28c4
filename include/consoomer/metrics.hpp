#pragma once

#include <consoomer/circuit_breaker.hpp>
#include <consoomer/duration.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace consoomer {

/// Counts durations in fixed buckets. It is a plain value, with no locking of its own.
struct Histogram {
    /// The longest duration that each bucket takes. One more bucket takes everything above the last bound.
    static constexpr std::array<Duration, 18> bounds{
        Duration{100},        Duration{250},        Duration{500},       Duration{1'000},     Duration{2'500},
        Duration{5'000},      Duration{10'000},     Duration{25'000},    Duration{50'000},    Duration{100'000},
        Duration{250'000},    Duration{500'000},    Duration{1'000'000}, Duration{2'500'000}, Duration{5'000'000},
        Duration{10'000'000}, Duration{30'000'000}, Duration{60'000'000}};

    /// The count of each bucket alone, without those of the buckets below it.
    std::array<std::uint64_t, bounds.size() + 1> buckets{};
    std::uint64_t count = 0;
    std::chrono::nanoseconds sum{0};

    void record(std::chrono::nanoseconds elapsed) noexcept {
        std::size_t bucket = 0;
        while (bucket < bounds.size() && elapsed > bounds[bucket]) {
            ++bucket;
        }
        ++buckets[bucket];
        ++count;
        sum += elapsed;
    }
};

/// The state of a transport or a worker, for liveness and readiness probes.
struct Health {
    /// At least one connection is open. A lost one is opened again in the background.
    bool connected = false;
    /// The broker has stopped taking messages.
    bool blocked = false;
    std::string blocked_reason{};
    /// When a message was last confirmed or delivered.
    std::optional<std::chrono::system_clock::time_point> last_activity{};
    /// For a worker: how many handlers have passed their timeout and are still running.
    std::size_t stuck_handlers = 0;
    /// Among the running handlers that have no timeout, how long the oldest has run. It is zero if there is none.
    Duration longest_handler{0};
};

/// The counters of one transport at one moment. They start at zero when the transport is constructed.
struct Metrics {
    /// The sends that the transport has accepted. Each of them later counts as `confirmed` or `failed`.
    std::uint64_t sent = 0;
    std::uint64_t confirmed = 0;
    std::uint64_t failed = 0;
    /// The messages that were handed to the program.
    std::uint64_t received = 0;
    std::uint64_t acked = 0;
    std::uint64_t rejected = 0;
    /// The messages that went back to their queue, by `requeue()` or because they were dropped without being settled.
    std::uint64_t requeued = 0;
    /// The messages that were rejected unread, because they were too large or their headers could not be decoded.
    std::uint64_t poisoned = 0;
    /// How often a connect, a declaration or a send was tried again.
    std::uint64_t retries = 0;
    /// How many connections were opened to replace a lost one.
    std::uint64_t reconnects = 0;
    /// The sends that are waiting for their confirm now.
    std::size_t unconfirmed = 0;
    /// The received messages that are not settled yet, whether they were handed to the program or only fetched ahead.
    std::size_t unacked = 0;
    /// The state of the circuit breaker. It is `closed` if the breaker is not enabled.
    CircuitState breaker = CircuitState::closed;
    Health health{};
    /// The time from writing a message to its confirm.
    Histogram confirm_time{};
    /// The time that `consume()` handlers took.
    Histogram handler_time{};
};

} // namespace consoomer
