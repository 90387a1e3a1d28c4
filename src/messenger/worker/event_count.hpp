#pragma once

#include <consoomer/duration.hpp>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

namespace consoomer::detail::messaging {

/// Lets threads sleep until something may have changed. A waiter reads `count()`, looks for work, and then waits with
/// that count, so no event in between is missed. Notifying takes no other lock, so it is safe under any.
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

private:
    /// Whether anyone sleeps. Busy workers then pay for no lock.
    bool count_event() {
        ++count_;
        if (sleepers_.load() == 0) {
            return false;
        }
        const std::lock_guard lock{mutex_};
        return true;
    }

    std::atomic<std::uint64_t> count_{0};
    std::atomic<unsigned> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable woken_;
};

} // namespace consoomer::detail::messaging
