#pragma once

#include <consoomer/metrics.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace consoomer::messenger {

/// The counters of one worker at one moment. They start at zero when the worker is constructed. A retry or a move to
/// another queue is counted once it is confirmed.
struct WorkerMetrics {
    /// The messages whose handler returned.
    std::uint64_t handled = 0;
    /// The messages that were sent back to their queue for another attempt, or kept for one because of `order_by`.
    std::uint64_t retried = 0;
    /// The messages that were moved to a failure transport or to an `.undecodable` queue.
    std::uint64_t parked = 0;
    /// How many of the `parked` and `rejected` messages could not be decoded.
    std::uint64_t undecodable = 0;
    /// The messages that were given up, with no failure transport to go to.
    std::uint64_t rejected = 0;
    /// The messages that were passed on to `WorkerOptions::forward_unhandled_to`.
    std::uint64_t forwarded = 0;
    /// The messages that the worker has taken and not yet settled, including those that are `held`.
    std::size_t in_flight = 0;
    /// The messages that the worker holds because the transport that should get them next does not take them.
    std::size_t held = 0;
    /// The time that handlers took with their middleware, whether or not they failed.
    Histogram handler_time{};
    /// The transports that the worker receives from or that its bus has sent to, by name. Sends are counted for the
    /// whole bus, and received messages for this worker only.
    std::map<std::string, Metrics> transports{};
    /// `connected` is true while the worker runs and all its transports that are not paused are connected. `blocked` is
    /// true if any transport is blocked.
    Health health{};
    /// The messages that were taken and then returned to their queue unchanged, as happens when the worker stops.
    std::uint64_t given_back = 0;
    /// How often a handler threw `Defer`.
    std::uint64_t deferred = 0;
    /// The calls that passed their handler's `timeout`. `health.stuck_handlers` counts those that are still running.
    std::uint64_t timed_out = 0;
    /// How many of the messages `in_flight` wait inside the worker: for an earlier message of their key, for a limit,
    /// for their batch or for a retry.
    std::size_t waiting = 0;
};

} // namespace consoomer::messenger
