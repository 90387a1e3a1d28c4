#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/messenger/bus.hpp>
#include <consoomer/messenger/context.hpp>
#include <consoomer/messenger/detail/typed.hpp>
#include <consoomer/messenger/handler_options.hpp>
#include <consoomer/messenger/metrics.hpp>

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <typeindex>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {
struct WorkerState;
}

namespace consoomer::messenger {

/// What a `Worker` receives from, how many messages it handles at once, and when it stops.
struct WorkerOptions {
    /// The transports to receive from, in order of priority: a free thread takes from the first one that has a message.
    /// The default is all the bus's transports, except the failure transports, `forward_unhandled_to` and `sync://`.
    std::vector<std::string> transports{};
    /// How many handlers run at once, up to 1024. An AMQP transport fetches twice as many messages ahead, and at least
    /// 10, unless it sets `max_unacked_messages`. Ordering, limits and batches make it fetch more.
    std::size_t threads = 1;
    /// Stops the worker after it has taken this many messages, whatever becomes of them. Zero means no limit.
    std::size_t message_limit = 0;
    /// Stops the worker after it has run for this long. Zero means no limit.
    Duration time_limit{0};
    /// Stops the worker when the process's resident memory is above this many bytes. Zero means no limit.
    std::size_t memory_limit = 0;
    /// When the worker stops, running handlers and messages on their way to another queue get this long to finish.
    Duration shutdown_timeout = std::chrono::seconds{30};
    /// Gives up on a message once the process has died this many times while handling it. A redelivered message is
    /// first moved to `<queue>.suspect`, and only crashes on messages from there are counted. Zero turns this off.
    std::size_t crash_limit = 0;
    /// The transport that gets the messages for which there is no handler. That uses up no retry. If it is empty, such
    /// messages fail. On an SQL transport they stay in the table in both cases.
    std::string forward_unhandled_to{};
    /// Returns the key of a message, or nothing if its order does not matter. Messages with the same key are handled
    /// one at a time, in the queue's order. A message that fails waits for its retry inside the worker, and later
    /// messages with its key wait behind it.
    ///
    /// The function should be quick. If it throws, the message counts as undecodable. Without a function, a transport
    /// with `partitions` is ordered by routing key.
    std::function<std::optional<std::string>(const Envelope&)> order_by{};
    /// The worker gives up on a message with a key if its next attempt would start more than this long after the worker
    /// took it. Keep it well below the broker's consumer timeout, which is 30 minutes by default.
    Duration retry_in_place_limit = std::chrono::minutes{20};
    /// A thread that is stuck in a handler past its `timeout` is replaced by a new one. This is the most that may be
    /// replaced at once, up to 1024.
    std::size_t spare_threads = 16;
};

/// Tells a worker's callback what became of one message.
struct Outcome {
    /// The message as it was received.
    Envelope envelope{};
    std::string type{};
    std::string transport{};
    /// How often it had been retried before this attempt.
    std::size_t retry_count = 0;
    /// What the handler threw, or null if the message was handled.
    std::exception_ptr failure{};
    /// The text of that exception.
    std::string error{};
    /// After a retry was scheduled: the time until the next attempt.
    std::chrono::milliseconds delay{0};
    /// After a final failure: the transport that has the message now, followed by `.undecodable` if it is in that
    /// queue. It is empty if the message was rejected.
    std::string failure_transport{};
};

/// Why `Worker::run` returned.
enum class StopReason { requested, message_limit, time_limit, memory_limit };

/// How `Worker::run` ended.
struct RunResult {
    StopReason reason = StopReason::requested;
    /// How many handlers were still running after the `shutdown_timeout`. Their messages were given back to their
    /// queues.
    std::size_t still_running = 0;
};

/// Receives messages from the transports of a bus, and calls their handlers.
///
/// When a handler returns, its message is acked. When it throws, the message goes back to its queue after a delay.
/// After the last retry it is parked, which means that it is moved to the failure transport. The original is acked only
/// after that step is confirmed, so no message is lost on the way.
///
/// A handler can throw `Unrecoverable`, `Recoverable` or `Defer` to change this. If it throws a `DecodeError` about its
/// own message, that message is parked as undecodable.
///
/// Add handlers, middleware and callbacks before `run()`; while it runs, adding one throws `InvalidArgument`. If the
/// worker has several threads, all of these are called concurrently.
class CONSOOMER_API Worker {
public:
    using Callback = std::function<void(const Outcome&)>;

    /// Does not connect yet. Throws `InvalidArgument` if an option is wrong, or if a transport or its failure transport
    /// cannot work.
    Worker(const Bus& bus, WorkerOptions options);
    explicit Worker(const Bus& bus) : Worker{bus, WorkerOptions{}} {}
    /// A worker that was moved from can only be assigned to or destroyed.
    Worker(Worker&& other) noexcept;
    Worker& operator=(Worker&& other) noexcept;
    /// Waits for the handlers that `RunResult::still_running` counted, because they may use your objects. If your
    /// program cannot wait for them, it should exit without destroying the worker.
    ~Worker();

    /// Sets the handler of a declared type, which is `void(const Message&)` or `void(const Message&, const Context&)`.
    /// Throws `InvalidArgument` if the type is not declared, if it already has a handler in this worker, or if an
    /// option is wrong.
    template <class Message, detail::messaging::HandlerOf<Message> Function>
    Worker& on(Function handler, const HandlerOptions& options = {}) {
        add_handler(typeid(Message), detail::messaging::typed_handler<Message>(std::move(handler)), options,
                    {.size = 1});
        return *this;
    }

    /// Sets a handler that takes several messages at once. It is `void(std::span<const Message>)`, and may take a
    /// `std::span<const Context>` too. When it returns, all the messages are acked. If it throws, they are tried again
    /// one by one without using up a retry, so it must be safe to repeat. `Message` must be copyable.
    template <class Message, detail::messaging::BatchHandlerOf<Message> Function>
    Worker& on_batch(Function handler, const BatchOptions& batch = {}, const HandlerOptions& options = {}) {
        add_handler(typeid(Message), detail::messaging::batch_handler<Message>(std::move(handler)), options, batch);
        return *this;
    }

    /// Sets the handler for every type that has none of its own. It finds the message in `context.envelope`. It never
    /// gets a message that the transport's format cannot read. The limits in `options` apply to all those types
    /// together.
    Worker& on_any(std::function<void(const Context&)> handler, const HandlerOptions& options = {});
    /// A worker cannot run an Asio coroutine, and would ack the message unhandled. Use `AsyncTransport` for those.
    template <detail::messaging::AsioCoroutineOf<Context> Function>
    Worker& on_any(Function handler, const HandlerOptions& options = {}) = delete;

    /// Adds middleware, which runs around each handler. The first one added is the outermost.
    Worker& use(Middleware middleware);

    /// Adds a callback for each message that was handled. Callbacks run on one of the worker's threads, after the step
    /// that they report is confirmed. If one throws, the exception is logged.
    Worker& on_handled(Callback callback);
    /// Adds a callback for each message that failed and will be tried again.
    Worker& on_retried(Callback callback);
    /// Adds a callback for each message that was parked or rejected.
    Worker& on_failed(Callback callback);

    /// Handles messages until `stop` is requested, `stop()` is called or a limit is reached. It then takes no more
    /// messages, gives running handlers `shutdown_timeout` to finish, and gives the other messages back.
    ///
    /// It keeps going through outages. Only an error that waiting cannot mend makes it stop in the same way and throw,
    /// such as a refused login, a missing permission, or a message that no queue will take. You may call it again, but
    /// not from two threads at once.
    RunResult run(const std::stop_token& stop = {});

    /// For tests, on `in-memory://` transports only: handles messages on this thread until none is ready, and returns
    /// how many it took. Messages that must wait for the test clock stay in the worker until the next call.
    std::size_t drain();

    /// Ends the current `run()`, or the next one if none is running. You may call this and the methods below from any
    /// thread, including from a handler. They never wait for a server.
    void stop();
    /// Stops taking messages from one transport, and gives back those that were fetched ahead. Running handlers go on.
    /// The pause lasts until `resume`, even across calls of `run()`. Throws `InvalidArgument` if the worker does not
    /// receive from that transport.
    void pause(std::string_view transport);
    /// Ends a pause. It throws as `pause` does.
    void resume(std::string_view transport);
    [[nodiscard]] WorkerMetrics metrics() const;
    [[nodiscard]] Health health() const;

private:
    void add_handler(std::type_index type, detail::messaging::Handler handler, const HandlerOptions& options,
                     const BatchOptions& batch);

    std::unique_ptr<detail::messaging::WorkerState> state_;
};

} // namespace consoomer::messenger
