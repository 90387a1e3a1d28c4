#include "deadline.hpp"

#include <algorithm>

namespace consoomer::testing {

using namespace std::chrono_literals;

Stopwatch::Stopwatch()
    : timers_{[this](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
              const Clock::time_point now = Clock::now();
              lateness_ = lateness_.load() + (now - due_.load());
              due_ = now + 10ms;
              std::this_thread::sleep_until(due_.load());
          }
      }} {}

std::chrono::milliseconds Stopwatch::elapsed() const {
    return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start_);
}

std::chrono::milliseconds Stopwatch::slack() const {
    const Clock::duration overdue = std::max(Clock::now() - due_.load(), Clock::duration::zero());
    // A call passes through a few threads, and each can be held up as the watch's own is.
    return 250ms + std::chrono::ceil<std::chrono::milliseconds>(3 * (lateness_.load() + overdue));
}

} // namespace consoomer::testing
