#pragma once

#include <consoomer/duration.hpp>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

namespace consoomer::detail::messaging {

/// Lets threads sleep until something may have changed. A waiter reads `rings()`, looks for work, and then waits with
/// that count, so no ring in between is missed. Ringing takes no other lock, so it is safe under any.
class Bell {
public:
    [[nodiscard]] std::uint64_t rings() const noexcept { return rings_.load(); }

    void ring_one() {
        if (count_ring()) {
            woken_.notify_one();
        }
    }

    void ring_all() {
        if (count_ring()) {
            woken_.notify_all();
        }
    }

    void wait(std::uint64_t seen, std::optional<Clock::time_point> until = std::nullopt) {
        std::unique_lock lock{mutex_};
        ++sleepers_;
        const auto rung = [&] { return rings_.load() != seen; };
        if (until) {
            woken_.wait_until(lock, *until, rung);
        } else {
            woken_.wait(lock, rung);
        }
        --sleepers_;
    }

private:
    /// Whether anyone sleeps. Busy workers then pay for no lock.
    bool count_ring() {
        ++rings_;
        if (sleepers_.load() == 0) {
            return false;
        }
        const std::lock_guard lock{mutex_};
        return true;
    }

    std::atomic<std::uint64_t> rings_{0};
    std::atomic<unsigned> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable woken_;
};

} // namespace consoomer::detail::messaging
