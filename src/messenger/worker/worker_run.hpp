#pragma once

#include "event_count.hpp"
#include "redeliverer.hpp"
#include "scheduler.hpp"
#include "worker_state.hpp"

#include <atomic>
#include <cstddef>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

namespace consoomer::detail::messaging {

/// One `run()` or `drain()` of a worker: its threads, and the order in which they stop.
class WorkerRun {
public:
    explicit WorkerRun(WorkerState& worker);
    WorkerRun(const WorkerRun&) = delete;
    WorkerRun& operator=(const WorkerRun&) = delete;
    /// Waits for handlers that outlasted the run.
    ~WorkerRun();

    messenger::RunResult run(const std::stop_token& stop);
    std::size_t drain();

    /// The first reason counts. Thread-safe.
    void begin_to_stop(messenger::StopReason reason);
    [[nodiscard]] std::size_t threads_at_work() const noexcept { return at_work_.load(); }
    [[nodiscard]] std::deque<MessageSource>& sources() noexcept { return scheduler_.sources(); }

private:
    /// What one thread is handling, for giving it back if the handler does not end.
    struct HandlerSlot {
        std::mutex mutex;
        std::optional<Taken> taken;
    };

    std::size_t work(HandlerSlot& slot, bool wait);
    void handle(HandlerSlot& slot, const Taken& taken);
    [[nodiscard]] const Handler& handler_for(std::string_view type, const Envelope& envelope) const;
    void call(const Handler& handler, const void* message, const messenger::Context& context, std::size_t depth) const;
    void settle_handled(const Taken& taken, const Label& label);
    void settle_failed(const Taken& taken, const Label& label, HandlerFailure failure, bool given_back);
    void fail_with(std::exception_ptr error);
    /// Runs `action`, and makes what it throws the error that ends the run.
    template <class Action>
    void or_fail(Action action) noexcept {
        try {
            action();
        } catch (...) {
            fail_with(std::current_exception());
        }
    }
    void check_rights(const std::stop_token& stop);
    void start_threads();
    void supervise();
    void wait_for_threads(std::optional<Clock::time_point> deadline);
    void give_back_unfinished();
    void close_sources();
    void finish();

    WorkerState& worker_;
    const Handlers handlers_;
    std::stop_source stopping_;
    std::stop_source abandoned_;
    EventCount work_events_;
    EventCount supervisor_events_;
    Redeliverer redeliverer_;
    Scheduler scheduler_;
    std::deque<HandlerSlot> slots_;
    std::atomic<std::size_t> at_work_{0};
    std::mutex mutex_;
    std::optional<messenger::StopReason> reason_;
    std::exception_ptr error_;
    std::vector<std::thread> threads_;
};

} // namespace consoomer::detail::messaging
