#pragma once

#include <consoomer/duration.hpp>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <stop_token>

namespace consoomer::detail::messaging {

/// Lets threads sleep until something may have changed. A waiter reads `count()`, looks for work, and then waits with
/// that count, so no event in between is missed. Notifying takes only locks under which nothing else is taken,
/// so it is safe under any.
class EventCount {
public:
    [[nodiscard]] std::uint64_t count() const noexcept { return count_.load(); }

    void notify_one() {
        if (count_event()) {
            woken_.notify_one();
        }
    }

    void notify_all() {
        if (count_event()) {
            woken_.notify_all();
        }
    }

    void wait(std::uint64_t seen, std::optional<Clock::time_point> until = std::nullopt) {
        std::unique_lock lock{mutex_};
        ++sleepers_;
        const auto changed = [&] { return count_.load() != seen; };
        if (until) {
            woken_.wait_until(lock, *until, changed);
        } else {
            woken_.wait(lock, changed);
        }
        --sleepers_;
    }

    /// For a thread that sleeps elsewhere: a token that the first event after `seen` stops.
    [[nodiscard]] std::stop_token stop_at_next(std::uint64_t seen) {
        std::stop_token token;
        {
            const std::lock_guard lock{mutex_};
            if (!next_event_) {
                next_event_.emplace();
                ++sleepers_;
            }
            token = next_event_->get_token();
        }
        if (count_.load() != seen) {
            wake_elsewhere(std::unique_lock{mutex_});
        }
        return token;
    }

private:
    void wake_elsewhere(std::unique_lock<std::mutex> lock) {
        if (next_event_) {
            std::stop_source source = std::move(*next_event_);
            next_event_.reset();
            --sleepers_;
            lock.unlock();
            source.request_stop();
        }
    }

    /// Whether anyone sleeps. Busy workers then pay for no lock.
    bool count_event() {
        ++count_;
        if (sleepers_.load() == 0) {
            return false;
        }
        wake_elsewhere(std::unique_lock{mutex_});
        return true;
    }

    std::atomic<std::uint64_t> count_{0};
    std::atomic<unsigned> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable woken_;
    /// While it is set, it counts as a sleeper.
    std::optional<std::stop_source> next_event_;
};

} // namespace consoomer::detail::messaging
