#pragma once

#include <chrono>

namespace consoomer {

/// The type of every timeout. Milliseconds, seconds and minutes convert to it.
using Duration = std::chrono::microseconds;

/// The clock of every deadline.
using Clock = std::chrono::steady_clock;

namespace detail {

/// The broker's limit for a time to live, and so for a delay: ten years.
inline constexpr std::chrono::milliseconds longest_ttl{315'360'000'000};

/// Longer waits are cut to this, so that no sum with a time point overflows.
inline constexpr Duration longest_wait = std::chrono::hours{24 * 365 * 100};

constexpr Clock::time_point deadline_after(Duration wait, Clock::time_point now) noexcept {
    if (wait <= Duration::zero()) {
        return now;
    }
    return now + (wait < longest_wait ? wait : longest_wait);
}

inline Clock::time_point deadline_after(Duration wait) noexcept {
    return deadline_after(wait, Clock::now());
}

} // namespace detail

} // namespace consoomer
