#pragma once

#include "message_processor.hpp"

#include <exception>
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
    std::size_t work(HandlerSlot& slot, bool wait);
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
    std::shared_ptr<EventCount> work_events_ = std::make_shared<EventCount>();
    EventCount supervisor_events_;
    Redeliverer redeliverer_;
    Scheduler scheduler_;
    MessageProcessor processor_;
    std::deque<HandlerSlot> slots_;
    std::atomic<std::size_t> at_work_{0};
    std::mutex mutex_;
    std::optional<messenger::StopReason> reason_;
    std::exception_ptr error_;
    std::vector<std::thread> threads_;
};

} // namespace consoomer::detail::messaging
