#pragma once

#include "event_loop.hpp"

#include <consoomer/detail/log.hpp>

#include <memory>
#include <stop_token>
#include <thread>

namespace consoomer::detail {

/// Runs the user's event callbacks in order, on a thread that starts with the first. Thread-safe.
class EventThread {
public:
    explicit EventThread(Log log);
    EventThread(const EventThread&) = delete;
    EventThread& operator=(const EventThread&) = delete;
    ~EventThread();

    /// Never blocks. It drops the callback, with a warning, if too many wait.
    void post(Task callback);

    /// Lets the waiting callbacks run until the deadline, and drops the rest and any later ones. A callback that is
    /// still running then, as the caller's own would be, is left to end by itself.
    void finish(Clock::time_point deadline, const std::stop_token& stop);

private:
    struct Queue;
    std::shared_ptr<Queue> queue_;
};

} // namespace consoomer::detail
