#pragma once

#include <consoomer/detail/async/async_core.hpp>
#include <consoomer/tracing.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace consoomer::detail {

class HandlerTask;
class Handling;

/// One `async_consume`: it has a task for each handler that may run at once, and ends when all of them have.
/// Thread-safe.
class CONSOOMER_API AsyncConsumer : public std::enable_shared_from_this<AsyncConsumer> {
public:
    /// The `Begin` of the operation. `spawn` starts a coroutine that goes through a task's steps.
    static Canceller begin(const std::shared_ptr<AsyncCore>& core, AsyncOperation& operation,
                           AsyncConsumeOptions options,
                           const std::function<void(const std::shared_ptr<HandlerTask>&)>& spawn);

    AsyncConsumer(std::shared_ptr<AsyncCore> core, Callback done, std::size_t tasks);

private:
    friend class HandlerTask;

    /// Has the operation cancelled when the consumer stops, or now.
    void watch(std::size_t task, AsyncOperation& operation);
    void stop();
    [[nodiscard]] bool is_stopping() const noexcept;
    void end_tasks(std::size_t count, const std::exception_ptr& failure);

    std::shared_ptr<AsyncCore> core_;
    TransportState* state_;
    /// How often `stop_consuming()` had been called at its start. One more call ends it.
    std::uint64_t stops_before_;
    std::uint64_t stops_begun_before_;
    std::mutex mutex_;
    Callback done_;
    /// By task.
    std::vector<std::weak_ptr<AsyncOperation>> waits_;
    std::size_t running_;
    std::atomic<bool> stopping_{false};
    std::exception_ptr failure_;
};

/// Takes messages one after another, and settles each by `consume()`'s rules. One coroutine calls these in order.
class CONSOOMER_API HandlerTask {
public:
    /// Lives while a thread runs the task's code, so that what that sends is known to be for the task's message.
    class CONSOOMER_API Scope {
    public:
        explicit Scope(HandlerTask& task);
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;
        ~Scope();

        [[nodiscard]] static Handling* current_handling() noexcept;

    private:
        friend class HandlerTask;

        static Scope*& innermost() noexcept;
        void enter(std::shared_ptr<Handling> handling) noexcept;

        HandlerTask* task_;
        std::shared_ptr<Handling> handling_;
        Scope* outer_;
        const TraceContext* outer_trace_;
    };

    HandlerTask(std::shared_ptr<AsyncConsumer> consumer, std::size_t number);
    HandlerTask(const HandlerTask&) = delete;
    HandlerTask& operator=(const HandlerTask&) = delete;
    ~HandlerTask();

    /// Replaces `taken` with a message that has arrived already. False, with `taken` empty, if `next` has to follow:
    /// there is none, or the executor's other work is due a turn.
    [[nodiscard]] bool take_ready(std::vector<Envelope>& taken);
    /// The operation gets one message, or none if the task is to end.
    Canceller next(AsyncOperation& operation);
    void begin_handler(const Envelope& envelope);
    /// False if `await_sends` has to follow.
    [[nodiscard]] bool end_handler(const std::exception_ptr& thrown);
    Canceller await_sends(AsyncOperation& operation);
    void settle(const Envelope& envelope, const std::exception_ptr& thrown);
    /// With what the coroutine threw.
    void end(const std::exception_ptr& failure);

private:
    void set_handling(const std::shared_ptr<Handling>& handling);

    std::shared_ptr<AsyncConsumer> consumer_;
    std::size_t number_;
    Clock::time_point started_;
    /// The start of the first handler since `next`.
    std::optional<Clock::time_point> turn_started_;
    struct Stopwatch;
    std::unique_ptr<Stopwatch> stopwatch_;
    std::unique_ptr<Span> span_;
    /// For the scopes of other coroutines that the handler has started on its executor.
    std::mutex mutex_;
    std::shared_ptr<Handling> handling_;
};

} // namespace consoomer::detail
