#pragma once

#include <consoomer/duration.hpp>

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>

namespace consoomer::detail {

/// Decides which thread polls the event loop. Thread-safe.
///
/// A caller that waits for the broker again and again does best to poll for itself: it is woken by the socket instead
/// of by the I/O thread, and messages stay on one core. The I/O thread then stands by, and takes over when the caller
/// has stayed away for `longest_absence`.
class PollArbiter {
public:
    /// So also how late a timer or a posted task can be.
    static constexpr Duration longest_absence = std::chrono::milliseconds{2};

    /// `interrupt` makes the polling thread return from its wait.
    explicit PollArbiter(std::function<void()> interrupt) : interrupt_{std::move(interrupt)} {}

    // For the I/O thread.
    /// Gives up its turn if it was asked to, and waits for the next. False once `end` has been called.
    bool await_turn();
    [[nodiscard]] bool is_asked_to_yield() const noexcept { return yield_asked_.load(std::memory_order_acquire); }

    // For callers.
    /// Whether the caller is to poll until it leaves; if not, another thread does. It takes at most a millisecond.
    [[nodiscard]] bool enter();
    void leave(bool polled);

    /// While there is a reservation, only the I/O thread polls.
    void reserve();
    void unreserve();
    void end();

private:
    enum class Poller : std::uint8_t { io_thread, caller, nobody };

    [[nodiscard]] bool ask_for_turn(std::unique_lock<std::mutex>& lock);
    void recall_io_thread();

    std::function<void()> interrupt_;
    std::mutex mutex_;
    std::condition_variable io_thread_needed_;
    std::condition_variable yielded_;
    Poller poller_ = Poller::io_thread;
    std::atomic<bool> yield_asked_{false};
    /// It waits without a timeout, since a caller has been polling for long.
    bool io_thread_asleep_ = false;
    bool ended_ = false;
    std::size_t callers_ = 0;
    std::size_t reservations_ = 0;
    Clock::time_point last_left_;
    Clock::time_point crowded_until_;
};

} // namespace consoomer::detail
