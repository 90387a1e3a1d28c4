#pragma once

#include "failure_routing.hpp"
#include "handler_policy.hpp"
#include "throttle.hpp"
#include "worker_clock.hpp"

#include "messenger/bus/bus_state.hpp"

#include <consoomer/messenger/worker.hpp>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace consoomer::detail::messaging {

class WorkerRun;

/// What a transport's settings say of its queues.
struct QueueLayout {
    std::size_t queues = 1;
    bool partitioned = false;
    bool single_active_consumer = false;
    bool is_amqp = false;
    /// A delayed message that falls due while its queue is full is dropped by the broker.
    bool can_drop_retries = false;
};

struct WorkerState {
    WorkerState(std::shared_ptr<BusState> its_bus, messenger::WorkerOptions its_options);
    WorkerState(const WorkerState&) = delete;
    WorkerState& operator=(const WorkerState&) = delete;
    ~WorkerState();

    /// Calls the callbacks, and logs what they throw.
    void announce(const std::vector<messenger::Worker::Callback>& callbacks, const messenger::Outcome& outcome) const;

    const std::shared_ptr<BusState> bus;
    const messenger::WorkerOptions options;
    /// One of each for each of `options.transports`.
    std::vector<FailurePolicy> policies;
    std::vector<QueueLayout> layouts;
    /// By name, for the transports that have a rate limiter or a cooldown.
    std::map<std::string, Throttle> throttles;
    WorkerClock clock;
    /// The AMQP transports on which it needs the right to send to one queue.
    std::set<std::string> sends_to_queues_of;

    // These change only while no run has a thread, so the threads read them without a lock.
    std::shared_ptr<const Handler> catch_all;
    HandlerPolicy catch_all_policy;
    /// By type name.
    std::map<std::string, HandlerPolicy, std::less<>> handler_policies;
    std::vector<messenger::Middleware> middleware;
    std::vector<messenger::Worker::Callback> on_handled;
    std::vector<messenger::Worker::Callback> on_retried;
    std::vector<messenger::Worker::Callback> on_failed;

    mutable std::mutex counters_mutex;
    messenger::WorkerMetrics counters;
    std::atomic<bool> warned_of_php_lock = false;

    /// Guards the rest.
    mutable std::mutex mutex;
    bool running = false;
    bool stop_requested = false;
    /// The current run once it is open, or the last one if a handler outlasted it.
    std::shared_ptr<WorkerRun> run;
    /// A run that stays open between calls of `drain`.
    std::shared_ptr<WorkerRun> open_drain;
    std::set<std::string, std::less<>> paused;
    /// The deliveries of earlier runs, by transport.
    std::map<std::string, Metrics> earlier_deliveries;
};

} // namespace consoomer::detail::messaging
