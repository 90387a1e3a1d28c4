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

/// Durations counted in fixed buckets. A plain value, with no locking of its own.
struct Histogram {
    /// The inclusive upper bound of each bucket but the last, which has none.
    static constexpr std::array<Duration, 18> bounds{
        Duration{100},        Duration{250},        Duration{500},       Duration{1'000},     Duration{2'500},
        Duration{5'000},      Duration{10'000},     Duration{25'000},    Duration{50'000},    Duration{100'000},
        Duration{250'000},    Duration{500'000},    Duration{1'000'000}, Duration{2'500'000}, Duration{5'000'000},
        Duration{10'000'000}, Duration{30'000'000}, Duration{60'000'000}};

    /// Not cumulative.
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

/// For liveness and readiness probes.
struct Health {
    /// At least one connection is open. A lost one is opened again in the background.
    bool connected = false;
    /// The broker has stopped taking messages.
    bool blocked = false;
    std::string blocked_reason{};
    /// When a message was last confirmed or delivered.
    std::optional<std::chrono::system_clock::time_point> last_activity{};
    /// For a worker: the handlers that have passed their timeout and are still running.
    std::size_t stuck_handlers = 0;
    /// How long the oldest running handler has run, of those that have no timeout. Zero if there is none.
    Duration longest_handler{0};
};

/// A snapshot of one transport. The counters start at its construction.
struct Metrics {
    /// Sends accepted. Each ends as `confirmed` or `failed`.
    std::uint64_t sent = 0;
    std::uint64_t confirmed = 0;
    std::uint64_t failed = 0;
    /// Envelopes handed to the program.
    std::uint64_t received = 0;
    std::uint64_t acked = 0;
    std::uint64_t rejected = 0;
    /// By `requeue()`, or after being dropped unsettled.
    std::uint64_t requeued = 0;
    /// Deliveries rejected unread: too large, or with headers that cannot be decoded.
    std::uint64_t poisoned = 0;
    /// Repeated attempts to connect, declare or publish.
    std::uint64_t retries = 0;
    /// Connections opened in place of a lost one.
    std::uint64_t reconnects = 0;
    /// Sends in flight.
    std::size_t unconfirmed = 0;
    /// Deliveries in flight: buffered, or handed out and not settled.
    std::size_t unacked = 0;
    /// `closed` if there is no breaker.
    CircuitState breaker = CircuitState::closed;
    Health health{};
    /// From writing a message to its confirm.
    Histogram confirm_time{};
    /// Of `consume()` handlers.
    Histogram handler_time{};
};

} // namespace consoomer
