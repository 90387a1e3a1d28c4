#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/messenger/detail/backend.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace consoomer::detail::messaging {

/// The queues and the clock of one bus's `in-memory://` transports.
class MemoryBroker;

std::shared_ptr<MemoryBroker> make_memory_broker();
std::unique_ptr<Backend> open_memory_backend(std::shared_ptr<MemoryBroker> broker, std::string transport);

/// The test clock's time. It takes no lock.
Clock::time_point test_time(const MemoryBroker& broker);

/// Lets a worker follow the test clock while this lives. Its functions are called by whoever advances the clock, one
/// thread at a time, and may use the broker. The destructor waits for a call.
class TestClockListener {
public:
    /// The next time, after now, that the listener waits for.
    using NextDue = std::function<std::optional<Clock::time_point>()>;

    TestClockListener(std::shared_ptr<MemoryBroker> broker, std::function<void()> advanced, NextDue next_due);
    TestClockListener(const TestClockListener&) = delete;
    TestClockListener& operator=(const TestClockListener&) = delete;
    ~TestClockListener();

    void advanced() const { advanced_(); }
    [[nodiscard]] std::optional<Clock::time_point> next_due() const { return next_due_(); }

private:
    std::shared_ptr<MemoryBroker> broker_;
    std::function<void()> advanced_;
    NextDue next_due_;
};

} // namespace consoomer::detail::messaging
