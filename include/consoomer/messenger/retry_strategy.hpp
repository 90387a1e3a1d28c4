#pragma once

#include <consoomer/duration.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <vector>

namespace consoomer::messenger {

/// Says how often a failed message is tried again, and how long it waits before each retry.
struct RetryStrategy {
    /// The longest time that a broker can hold a message back: ten years.
    static constexpr std::chrono::milliseconds longest_delay = detail::longest_ttl;
    /// How many different delays the jitter can make of one.
    static constexpr int jitter_levels = 4;

    /// The number of retries after the first attempt.
    std::size_t max_retries = 3;
    /// The delay before the first retry.
    std::chrono::milliseconds delay{1000};
    /// Each further retry waits this many times longer. It must be at least 1.
    double multiplier = 2;
    /// The longest delay. Zero means no limit.
    std::chrono::milliseconds max_delay{0};
    /// Makes each delay longer or shorter by up to this fraction, from 0 to 1. `max_delay` still holds.
    double jitter = 0.1;
    /// If this is not empty, there is one retry after exactly each of these delays, and the fields above are not used.
    std::vector<std::chrono::milliseconds> delays{};

    /// How many retries a message gets.
    [[nodiscard]] std::size_t retries() const noexcept { return delays.empty() ? max_retries : delays.size(); }

    /// The delay for a message that has been retried `retry_count` times. `random` is a number from 0 up to, but not
    /// including, 1. It picks one of only a few jitter levels, because each distinct delay needs a queue at an AMQP
    /// broker.
    [[nodiscard]] std::chrono::milliseconds delay_after(std::size_t retry_count, double random) const {
        if (!delays.empty()) { // a `Recoverable` goes on with the last
            return (std::min)(delays[(std::min)(retry_count, delays.size() - 1)], longest_delay);
        }
        if (delay.count() <= 0) {
            return {};
        }
        const auto cap = max_delay.count() > 0 ? (std::min)(max_delay, longest_delay) : longest_delay;
        const double level = std::floor(random * jitter_levels) + 1;
        const double shift = jitter * ((2 * level / jitter_levels) - 1);
        const double wait =
            static_cast<double>(delay.count()) * std::pow(multiplier, static_cast<double>(retry_count)) * (1 + shift);
        if (wait >= static_cast<double>(cap.count())) {
            return cap;
        }
        // 1000 * 1.1 is a hair above 1100 in binary, and must not become 1101.
        constexpr double rounding_error = 1e-6;
        return std::chrono::milliseconds{static_cast<std::chrono::milliseconds::rep>(std::ceil(wait - rounding_error))};
    }

    bool operator==(const RetryStrategy&) const = default;
};

} // namespace consoomer::messenger
