#pragma once

#include "failure_routing.hpp"
#include "handler_policy.hpp"
#include "worker_clock.hpp"

#include <consoomer/messenger/config.hpp>

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace consoomer::detail::messaging {

/// Holds up to `size` tokens, and gains `rate.count` at the end of each period. Not thread-safe.
class TokenBucket {
public:
    /// A size of zero is no limit.
    TokenBucket(messenger::Rate rate, std::size_t size) : rate_{rate}, size_{size}, tokens_{size} {}

    [[nodiscard]] Clock::time_point free_at() const {
        return size_ == 0 || tokens_ > 0 ? Clock::time_point::min() : deadline_after(rate_.period, filled_);
    }

    /// `now` is not before `free_at()`.
    void record(Clock::time_point now) {
        if (size_ == 0) {
            return;
        }
        if (tokens_ < size_) {
            const auto periods = (now - filled_) / rate_.period;
            tokens_ = std::min(size_, tokens_ + (std::min(static_cast<std::size_t>(periods), size_) * rate_.count));
            filled_ += periods * rate_.period;
        }
        filled_ = tokens_ == size_ ? now : filled_;
        --tokens_;
    }

private:
    messenger::Rate rate_;
    std::size_t size_;
    std::size_t tokens_;
    /// When the current period began.
    Clock::time_point filled_;
};

/// Says when a worker may take a transport's next message: by its rate limiter, and by its cooldown after failures. It
/// outlives the runs. Thread-safe.
class Throttle {
public:
    /// The state of one rate limiter, which several transports may share.
    struct Limiter {
        explicit Limiter(const messenger::RateLimiterConfig& its_config)
            : config{its_config}, window{config.burst == 0 ? config.rate : messenger::Rate{}},
              bucket{config.rate, config.burst} {}

        const messenger::RateLimiterConfig config;
        /// Also guards the cooldowns of those transports.
        std::mutex mutex;
        RateLimiter window;
        TokenBucket bucket;
    };

    Throttle(std::shared_ptr<Limiter> limiter, messenger::CooldownStrategy cooldown)
        : limiter_{std::move(limiter)}, cooldown_{std::move(cooldown)} {}

    /// Calls `poll` if a message may be taken, and counts the one that it gives. Otherwise it sets `until`.
    template <class Poll>
    std::optional<Envelope> admit(const WorkerClock& clock, std::optional<Clock::time_point>& until, Poll poll) {
        const std::lock_guard lock{limiter_->mutex};
        const Clock::time_point now = clock.now();
        if (const Clock::time_point time = unlocked_free_at(); time > now) {
            until = time;
            return std::nullopt;
        }
        std::optional<Envelope> envelope = poll();
        if (envelope) {
            limiter_->window.record(now);
            limiter_->bucket.record(now);
        }
        return envelope;
    }

    [[nodiscard]] Clock::time_point free_at() const {
        const std::lock_guard lock{limiter_->mutex};
        return unlocked_free_at();
    }

    /// How many messages the rate lets through within `time`, at least; nothing if there is no rate.
    [[nodiscard]] std::optional<double> allowed_within(Duration time) const {
        const messenger::Rate& rate = limiter_->config.rate;
        const auto periods = static_cast<double>(time / rate.period);
        return rate.count > 0 ? std::optional{periods * static_cast<double>(rate.count)} : std::nullopt;
    }

    void record_success() {
        const std::lock_guard lock{limiter_->mutex};
        failures_ = 0;
    }

    /// The length of the cooldown that this begins, if any. `random` is uniform in [0, 1).
    std::optional<std::chrono::milliseconds> record_failure(const HandlerFailure& failure, Clock::time_point now,
                                                            double random) {
        const bool counts =
            failure.kind == HandlerFailure::Kind::ordinary || failure.kind == HandlerFailure::Kind::recoverable;
        const std::lock_guard lock{limiter_->mutex};
        // What fails during a cooldown was taken before it began.
        if (cooldown_.failure_threshold == 0 || !counts || now < cooled_down_ ||
            ++failures_ < cooldown_.failure_threshold) {
            return std::nullopt;
        }
        const auto pause = cooldown_.pauses.delay_after(failures_ - cooldown_.failure_threshold, random);
        cooled_down_ = deadline_after(pause, now);
        return pause;
    }

private:
    [[nodiscard]] Clock::time_point unlocked_free_at() const {
        return std::max({limiter_->window.free_at(), limiter_->bucket.free_at(), cooled_down_});
    }

    std::shared_ptr<Limiter> limiter_;
    messenger::CooldownStrategy cooldown_;
    std::size_t failures_ = 0;
    Clock::time_point cooled_down_ = Clock::time_point::min();
};

} // namespace consoomer::detail::messaging
