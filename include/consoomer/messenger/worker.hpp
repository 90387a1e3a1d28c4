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

struct WorkerOptions {
    /// In order of priority: a free thread takes from the first that has a message. If empty, all of the bus's but
    /// the failure transports, `forward_unhandled_to` and `sync://`.
    std::vector<std::string> transports{};
    /// Handlers that run at once, up to 1024. An AMQP transport's prefetch is twice this and at least 10, unless it
    /// sets `max_unacked_messages`. Order, limits and batches raise it.
    std::size_t threads = 1;
    /// Stop after taking this many messages, whatever becomes of them. Zero is no limit, here and for the next two.
    std::size_t message_limit = 0;
    Duration time_limit{0};
    /// Stop when the process's resident memory is above this many bytes.
    std::size_t memory_limit = 0;
    /// How long running handlers and held messages get to finish, once the worker begins to stop.
    Duration shutdown_timeout = std::chrono::seconds{30};
    /// Park a message once the process has died this often with it. A redelivered message first moves to
    /// `<queue>.suspect`, and only deaths from there count. Zero turns this off.
    std::size_t crash_limit = 0;
    /// The transport that gets messages with no handler, at no cost in retries. If empty, they fail. On SQL they are
    /// left alone either way.
    std::string forward_unhandled_to{};
    /// Gives a message's key, or nothing if it needs no order. Messages of one key are handled one at a time, in queue
    /// order, and a failure is retried in place: the message waits in the worker, and its key with it. Keep it quick.
    /// If it throws, the message is undecodable. If empty, a transport with `partitions` is ordered by routing key.
    std::function<std::optional<std::string>(const Envelope&)> order_by{};
    /// A message with a key is parked if its next attempt would begin later than this after the worker took it. Keep
    /// it well below the broker's consumer timeout, which is 30 minutes unless it was changed.
    Duration retry_in_place_limit = std::chrono::minutes{20};
    /// How many threads may be stuck in handlers past their `timeout` and have a replacement, up to 1024.
    std::size_t spare_threads = 16;
};

/// What became of one message.
struct Outcome {
    /// As received.
    Envelope envelope{};
    std::string type{};
    std::string transport{};
    /// Before this attempt.
    std::size_t retry_count = 0;
    /// What was thrown, and its text; null and empty if it was handled.
    std::exception_ptr failure{};
    std::string error{};
    /// For a retry: how long until the next attempt.
    std::chrono::milliseconds delay{0};
    /// For a failure: the transport that has it now, plus `.undecodable` if it is in that side queue;
    /// empty if it was rejected.
    std::string failure_transport{};
};

enum class StopReason { requested, message_limit, time_limit, memory_limit };

struct RunResult {
    StopReason reason = StopReason::requested;
    /// Handlers that outlasted the `shutdown_timeout` and have not ended. Their messages were given back.
    std::size_t still_running = 0;
};

/// Takes messages from a bus's transports and calls their handlers.
///
/// A message is acked when its handler returns. When the handler throws, the message goes back to its queue after a
/// delay, and once its retries end to the failure transport; it is acked only after that step is confirmed. See
/// `Unrecoverable` and `Recoverable`. A `DecodeError` parks it as undecodable, unless it is about another message.
///
/// Add handlers, middleware and callbacks before `run()`: during it, that throws `InvalidArgument`. With several
/// threads they are all called concurrently.
class CONSOOMER_API Worker {
public:
    using Callback = std::function<void(const Outcome&)>;

    /// No I/O. Throws `InvalidArgument` if an option is wrong, or if a transport or its failure transport cannot work.
    Worker(const Bus& bus, WorkerOptions options);
    explicit Worker(const Bus& bus) : Worker{bus, WorkerOptions{}} {}
    /// A worker that was moved from can only be assigned to or destroyed.
    Worker(Worker&& other) noexcept;
    Worker& operator=(Worker&& other) noexcept;
    /// Waits for the handlers that `RunResult::still_running` counted, since they use your objects. A program that
    /// cannot wait for them should exit instead.
    ~Worker();

    /// Sets the handler of a declared type: `void(const Message&)` or `void(const Message&, const Context&)`.
    /// Throws `InvalidArgument` if the type is not declared or has a handler here already, or if an option is wrong.
    template <class Message, detail::messaging::HandlerOf<Message> Function>
    Worker& on(Function handler, const HandlerOptions& options = {}) {
        add_handler(typeid(Message), detail::messaging::typed_handler<Message>(std::move(handler)), options,
                    {.size = 1});
        return *this;
    }

    /// The same for several messages at once: `void(std::span<const Message>)`, or with a `std::span<const Context>`
    /// too. All are acked when it returns. If it fails they are tried singly, at no cost in retries, so it must
    /// be safe to repeat. `Message` must be copyable.
    template <class Message, detail::messaging::BatchHandlerOf<Message> Function>
    Worker& on_batch(Function handler, const BatchOptions& batch = {}, const HandlerOptions& options = {}) {
        add_handler(typeid(Message), detail::messaging::batch_handler<Message>(std::move(handler)), options, batch);
        return *this;
    }

    /// Sets the handler of every type that has no other; it reads `context.envelope`. A message that its transport's
    /// format cannot read never reaches it. The limits count all those types together.
    Worker& on_any(std::function<void(const Context&)> handler, const HandlerOptions& options = {});

    /// The first one added is the outermost.
    Worker& use(Middleware middleware);

    /// Each adds a callback, which is called on one of the worker's threads after the step is confirmed. `on_failed` is
    /// for a message that was parked or rejected. An exception from one is logged.
    Worker& on_handled(Callback callback);
    Worker& on_retried(Callback callback);
    Worker& on_failed(Callback callback);

    /// Blocks until `stop`, `stop()` or a limit. Then it takes no more messages, lets handlers finish within the
    /// `shutdown_timeout`, and gives back the rest. It outlives outages, and throws, after stopping in the same way,
    /// only for a permanent error such as a refused login, a missing right, or a message that no queue will take.
    /// It may be called again, but not twice at once.
    RunResult run(const std::stop_token& stop = {});

    /// For tests, on `in-memory://` transports only: works on this thread until no message is ready, and says how many
    /// it took. What must wait for the test clock stays with the worker until the next call.
    std::size_t drain();

    /// These may be called from any thread, a handler included, and never block on a server.
    /// `stop` ends the current `run()`, or else the next.
    void stop();
    /// Begins no more of the transport's messages, and gives back those fetched ahead; running handlers go on. It
    /// lasts until `resume`, across runs. Both throw `InvalidArgument` for a transport that is not this worker's.
    void pause(std::string_view transport);
    void resume(std::string_view transport);
    [[nodiscard]] WorkerMetrics metrics() const;
    [[nodiscard]] Health health() const;

private:
    void add_handler(std::type_index type, detail::messaging::Handler handler, const HandlerOptions& options,
                     const BatchOptions& batch);

    std::unique_ptr<detail::messaging::WorkerState> state_;
};

} // namespace consoomer::messenger
