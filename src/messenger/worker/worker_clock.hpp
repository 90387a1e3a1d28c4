#pragma once

#include "messenger/backends/memory_broker.hpp"

#include <consoomer/duration.hpp>

#include <memory>
#include <utility>

namespace consoomer::detail::messaging {

/// The time of lingers, rates, timeouts and retries in place: a test clock's, or else the real one. Thread-safe.
class WorkerClock {
public:
    WorkerClock() = default;
    explicit WorkerClock(std::shared_ptr<MemoryBroker> test_clock) : test_clock_{std::move(test_clock)} {}

    [[nodiscard]] bool is_real() const noexcept { return !test_clock_; }
    [[nodiscard]] Clock::time_point now() const { return test_clock_ ? test_time(*test_clock_) : Clock::now(); }

private:
    std::shared_ptr<MemoryBroker> test_clock_;
};

} // namespace consoomer::detail::messaging
