#pragma once

#include "watchdog.hpp"

#include <exception>
#include <optional>

namespace consoomer::detail::messaging {

/// One `run()` of a worker, or a series of `drain()`s: its threads, and the order in which they stop.
class WorkerRun {
public:
    explicit WorkerRun(WorkerState& worker);
    WorkerRun(const WorkerRun&) = delete;
    WorkerRun& operator=(const WorkerRun&) = delete;
    /// Waits for handlers that outlasted the run.
    ~WorkerRun() = default;

    messenger::RunResult run(const std::stop_token& stop);
    /// If messages are left waiting for the test clock, the run stays open for another `drain`, or for `end_drain`.
    std::size_t drain();
    void end_drain();
    [[nodiscard]] bool stays_open() const noexcept { return stays_open_; }

    // These are thread-safe.
    /// The first reason counts.
    void begin_to_stop(messenger::StopReason reason);
    /// Call it with the worker's mutex held.
    void follow_pauses();
    [[nodiscard]] std::size_t threads_at_work() const noexcept { return pool_.at_work(); }
    [[nodiscard]] std::size_t stuck_handlers() { return pool_.stuck(); }
    [[nodiscard]] Duration longest_handler() { return pool_.longest_run(); }
    [[nodiscard]] std::size_t waiting() const { return scheduler_.waiting(); }
    [[nodiscard]] std::deque<MessageSource>& sources() noexcept { return sources_.all(); }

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
    void follow_test_clock();
    void check_rights(const std::stop_token& stop);
    void supervise();
    void wait_for_threads();
    void give_back_unfinished();
    void finish();

    WorkerState& worker_;
    const HandlerTable handlers_;
    std::stop_source stopping_;
    std::stop_source abandoned_;
    std::shared_ptr<EventCount> work_events_ = std::make_shared<EventCount>();
    EventCount supervisor_events_;
    Redeliverer redeliverer_;
    SourceSet sources_;
    Scheduler scheduler_;
    MessageProcessor processor_;
    std::mutex mutex_;
    std::optional<messenger::StopReason> reason_;
    std::exception_ptr error_;
    bool stays_open_ = false;
    /// These use all the above from other threads, so they go first.
    HandlerPool pool_;
    Watchdog watchdog_;
    std::optional<TestClockListener> test_clock_;
};

} // namespace consoomer::detail::messaging
