#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace consoomer::testing {

/// Times a call that has a deadline: `CHECK(watch.elapsed() < 500ms + watch.slack())`.
///
/// A fixed slack is either too small for a loaded machine or too large to catch a late call. So a thread of the watch
/// keeps setting short timers, and the slack grows by how late those were.
class Stopwatch {
public:
    Stopwatch();

    [[nodiscard]] std::chrono::milliseconds elapsed() const;
    /// A quarter of a second, and what the machine has lost since the start.
    [[nodiscard]] std::chrono::milliseconds slack() const;

private:
    using Clock = std::chrono::steady_clock;

    Clock::time_point start_ = Clock::now();
    std::atomic<Clock::duration> lateness_{};
    /// When the running timer should end.
    std::atomic<Clock::time_point> due_{start_};
    std::jthread timers_;
};

} // namespace consoomer::testing
