#pragma once

#include <consoomer/metrics.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace consoomer::messenger {

/// A snapshot of one worker. The counters start at its construction, and count a step once it is confirmed.
struct WorkerMetrics {
    /// Messages whose handler returned.
    std::uint64_t handled = 0;
    /// Sent back to their queue for another attempt, or kept for one under `order_by`.
    std::uint64_t retried = 0;
    /// Moved to a failure transport, or to an `.undecodable` queue.
    std::uint64_t parked = 0;
    /// Those of `parked` and `rejected` that could not be decoded.
    std::uint64_t undecodable = 0;
    /// Given up with no failure transport to go to.
    std::uint64_t rejected = 0;
    /// Passed on to `forward_unhandled_to`.
    std::uint64_t forwarded = 0;
    /// Taken and not yet settled, those `held` included.
    std::size_t in_flight = 0;
    /// Waiting for a transport that does not take their next step.
    std::size_t held = 0;
    /// Of handlers with their middleware, failed or not.
    Histogram handler_time{};
    /// By name: the transports that it works, and those that its bus has sent to. Sends are counted for the whole bus,
    /// and deliveries for this worker.
    std::map<std::string, Metrics> transports{};
    /// `connected` while it runs and every transport that it works is, paused ones aside; `blocked` if any transport
    /// is.
    Health health{};
    /// Taken, and returned to their queue as they were, as when the worker stops.
    std::uint64_t given_back = 0;
    /// Put off by `Defer`.
    std::uint64_t deferred = 0;
    /// Calls that passed their handler's `timeout`. Those that still run are in `health.stuck_handlers`.
    std::uint64_t timed_out = 0;
    /// Those of `in_flight` that wait in the worker: for their key, a limit, a batch or a retry in place.
    std::size_t waiting = 0;
};

} // namespace consoomer::messenger
