#pragma once

#include "handler_pool.hpp"
#include "message_processor.hpp"

namespace consoomer::detail::messaging {

/// Abandons the calls that pass their timeout, and fails their messages. It never waits on a server. One thread at a
/// time may use it: its own, or the one that advances a test clock.
class Watchdog {
public:
    /// `noticed` is called for each call that it has acted on.
    Watchdog(WorkerState& worker, HandlerPool& pool, MessageProcessor& processor, std::function<void()> noticed)
        : worker_{worker}, pool_{pool}, processor_{processor}, noticed_{std::move(noticed)} {}

    /// Says when the next of the running calls needs a look.
    std::optional<Clock::time_point> check();
    /// Checks in real time until `stop`.
    void watch(Duration shortest_timeout, const std::stop_token& stop);

private:
    WorkerState& worker_;
    HandlerPool& pool_;
    MessageProcessor& processor_;
    std::function<void()> noticed_;
};

} // namespace consoomer::detail::messaging
