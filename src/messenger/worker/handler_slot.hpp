#pragma once

#include "job.hpp"
#include "worker_clock.hpp"

#include <atomic>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

namespace consoomer::detail::messaging {

/// What one thread is handling, so that another can settle it if the handler does not end. Thread-safe.
class HandlerSlot {
public:
    enum class Settler { own_thread, watchdog, stop };

    struct Ending {
        /// The timeout, if it has passed.
        std::optional<Duration> timed_out{};
        Settler settler = Settler::own_thread;
    };

    /// What the watchdog is to do about a call.
    struct Overdue {
        Duration timeout{0};
        /// Set, once, when the timeout has passed.
        std::optional<std::stop_source> abandon{};
        /// Set, once, when the messages are to wait for their handler no longer.
        std::vector<Job> jobs{};
        /// When to look again.
        std::optional<Clock::time_point> next{};
    };

    /// Its thread changes them only outside `begin` and `end`, and others read them only within.
    std::vector<Job> jobs;

    void begin();
    /// Starts the timeout. Messages with a key stay with a late handler until `hold_limit` after they arrived, so that
    /// nothing of that key runs beside it.
    std::stop_token arm(const WorkerClock& clock, Duration timeout, Duration hold_limit);
    Ending end();

    Overdue check(Clock::time_point now);
    /// The messages of a running handler, unless they are settled already.
    std::vector<Job> take_at_stop();
    /// When, in real time, a handler that still runs passed its timeout.
    [[nodiscard]] std::optional<Clock::time_point> stuck_since() const;
    /// How long, in real time, a handler that has no timeout has been running.
    [[nodiscard]] Duration untimed_run() const;

    /// Its thread is to end after this call. False if it is no longer stuck.
    bool retire();
    [[nodiscard]] bool retired() const noexcept { return retired_.load(); }

private:
    struct Timer {
        Duration length{0};
        Clock::time_point deadline{};
        Clock::time_point settle_at{};
        std::stop_source abandon{};
        std::optional<Clock::time_point> passed{};
    };

    mutable std::mutex mutex_;
    bool calling_ = false;
    Clock::time_point began_;
    Settler settler_ = Settler::own_thread;
    std::optional<Timer> timer_;
    std::atomic<bool> retired_{false};
};

} // namespace consoomer::detail::messaging
