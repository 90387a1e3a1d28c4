#pragma once

#include <consoomer/messenger/handler_options.hpp>

#include <deque>

namespace consoomer::detail::messaging {

/// A sliding window, which unlike a token bucket never lets more than `count` into any one period. Not thread-safe.
class RateLimiter {
public:
    explicit RateLimiter(messenger::Rate rate) : rate_{rate} {}

    /// When the next call may begin.
    [[nodiscard]] Clock::time_point free_at() const {
        return rate_.count == 0 || calls_.size() < rate_.count ? Clock::time_point::min() : calls_.front();
    }

    /// `now` is not before `free_at()`.
    void record(Clock::time_point now) {
        if (rate_.count == 0) {
            return;
        }
        while (!calls_.empty() && calls_.front() <= now) {
            calls_.pop_front();
        }
        calls_.push_back(deadline_after(rate_.period, now));
    }

private:
    messenger::Rate rate_;
    /// When each leaves the window.
    std::deque<Clock::time_point> calls_;
};

/// How one handler is called. It outlives the runs, so that a new one does not start the rate afresh.
struct HandlerPolicy {
    messenger::HandlerOptions options{};
    messenger::BatchOptions batch{.size = 1};
    /// Only the backlog uses it.
    RateLimiter limiter{options.rate};

    [[nodiscard]] bool makes_messages_wait() const noexcept {
        return options.max_concurrency > 0 || options.rate.count > 0 || batch.size > 1;
    }
};

} // namespace consoomer::detail::messaging
