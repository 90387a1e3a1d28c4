#pragma once

#include <consoomer/duration.hpp>

#include <algorithm>
#include <chrono>

namespace consoomer::detail {

/// When a message that was dropped unsettled goes back to its queue. The pause doubles for each round of drops, so
/// that a message that always fails does not spin, and starts again after a quiet spell.
class RequeuePause {
public:
    static constexpr Duration shortest = std::chrono::milliseconds{200};
    static constexpr Duration longest = std::chrono::seconds{30};
    static constexpr Duration quiet_spell = std::chrono::seconds{10};

    /// The results never fall. Drops during a running pause get the same length.
    Clock::time_point due(Clock::time_point now) {
        if (pause_ == Duration::zero() || now > last_due_ + quiet_spell) {
            pause_ = shortest;
            round_ends_ = now + pause_;
        } else if (now >= round_ends_) {
            pause_ = (std::min)(pause_ * 2, longest);
            round_ends_ = now + pause_;
        }
        last_due_ = now + pause_;
        return last_due_;
    }

private:
    Duration pause_{0};
    Clock::time_point round_ends_;
    Clock::time_point last_due_;
};

/// How long a consumer waits before it tries the broker again: not at all after a steady spell, then longer each time.
class ReconnectPause {
public:
    static constexpr Duration shortest = std::chrono::milliseconds{100};
    static constexpr Duration longest = std::chrono::seconds{3};
    static constexpr Duration steady_spell = std::chrono::seconds{1};

    /// `lasted` is how long it had been consuming, and `random` is in [0, 1).
    Duration after_failure(Clock::duration lasted, double random) {
        if (lasted >= steady_spell) {
            next_ = Duration::zero();
        }
        const Duration pause = next_;
        next_ = std::clamp(next_ * 2, shortest, longest);
        return std::chrono::duration_cast<Duration>(pause * (1 - (random / 2)));
    }

private:
    Duration next_{0};
};

} // namespace consoomer::detail
