#pragma once

#include <consoomer/callback.hpp>
#include <consoomer/confirmation.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>
#include <consoomer/metrics.hpp>
#include <consoomer/options.hpp>
#include <consoomer/serializer.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace consoomer {

namespace detail {
struct TransportState;
struct TransportAccess;
} // namespace detail

struct QueueStats {
    std::string name{};
    /// Ready for delivery: neither unacked nor delayed.
    std::size_t messages = 0;
    std::size_t consumers = 0;
};

/// How one exchange or queue at the broker compares with the options.
struct TopologyFinding {
    enum class Kind { exchange, queue };
    enum class State { matches, missing, differs };

    Kind kind = Kind::exchange;
    std::string name{};
    State state = State::matches;
    /// The broker's words, unless it matches.
    std::string detail{};
    /// False if the user lacks the right to compare it, or to look it up. `state` is then `matches`, for want of a
    /// known difference, and `detail` says which right.
    bool checked = true;
};

/// A delayed send that `Transport::setup_delays` prepares for.
struct PlannedDelay {
    /// On the ladder, it stands for every shorter delay too. Zero or less needs nothing.
    std::chrono::milliseconds delay{0};
    /// If not given, `default_publish_routing_key`.
    std::optional<std::string> routing_key{};
    /// For a send to this queue alone, as with `AmqpStamp::queue`. The queue must exist.
    std::optional<std::string> queue{};
};

/// Sends to one exchange and consumes from its queues.
///
/// Every method may be called from any thread, a handler or an event callback included. A call that needs the broker
/// connects first, which takes up to `connect_timeout` for each host and attempt, and throws if that fails. A stop
/// token ends any wait: `get()` and `consume()` then return, and the others throw `Cancelled`. After `close()`, calls
/// that need the broker throw `Closed`. In the child of a `fork()`, every call on a transport that the parent had used
/// throws `Closed`. docs/guarantees.md has each call's deadline.
class CONSOOMER_API Transport {
public:
    /// Validates, or throws `InvalidArgument`. No I/O and no thread yet.
    explicit Transport(std::string_view dsn);
    explicit Transport(Options options);

    /// A transport that was moved from can only be assigned to or destroyed.
    Transport(Transport&& other) noexcept;
    Transport& operator=(Transport&& other) noexcept;

    /// Does what `close()` does, but only logs.
    ~Transport();

    /// With `publisher_confirms`, returns once the broker has the message. Without, returns once it is queued, and it
    /// is safe only after `flush_all()`. Waits up to `write_timeout` for room.
    ///
    /// Throws `InvalidArgument` before anything is written; `Unroutable`, `Nacked`, `BrokerError`, `ConnectionError` or
    /// `Timeout` for a failed send; and `RetryExhausted` or `CircuitOpen` if those options are on.
    ///
    /// A received envelope keeps its routing key and `message_id`. It loses what the broker added or would act on
    /// twice: the dead-letter, delivery count, stream offset and `CC` headers, `expiration`, and a foreign `user_id`.
    void send(Envelope envelope, const std::stop_token& stop = {});

    /// Like `send()`, but never waits for the confirm. It still waits for a connection and for room, and throws if it
    /// gets neither.
    [[nodiscard]] Confirmation send_async(Envelope envelope, const std::stop_token& stop = {});

    /// Waits for the earlier sends of all threads, then throws for the first that has failed, with their number. It
    /// passes over a failure that this thread has been thrown, and another thread's that any thread has.
    void flush_all(const std::stop_token& stop = {});
    /// Like `flush_all()`, but throws only for the calling thread's sends, and leaves other threads' failures to them.
    void flush(const std::stop_token& stop = {});

    /// Up to `batch_size` messages, the queues in turn; none if `timeout` passes first. It starts consuming if need be,
    /// and throws if it cannot: an outage never looks like an empty queue. Settle each envelope.
    [[nodiscard]] std::vector<Envelope> get(Duration timeout, const std::stop_token& stop = {});
    /// Waits for the `read_timeout` of the options.
    [[nodiscard]] std::vector<Envelope> get(const std::stop_token& stop = {});

    /// `get()`, with each message decoded. One that throws `DecodeError` is rejected and the batch goes on; if it
    /// cannot be rejected, a `DecodeError` with its text is thrown. After any exception the batch is requeued.
    template <Serializer S>
    [[nodiscard]] std::vector<DecodedBy<S>> get(S&& serializer, Duration timeout, const std::stop_token& stop = {}) {
        std::vector<DecodedBy<S>> batch;
        for (const Envelope& envelope : get(timeout, stop)) {
            try {
                batch.push_back({serializer.decode(envelope), envelope});
            } catch (const DecodeError& error) {
                if (!reject_because(envelope, error)) {
                    std::throw_with_nested(detail::OtherMessageUnreadable{error.what()});
                }
            }
        }
        return batch;
    }
    template <Serializer S>
    [[nodiscard]] std::vector<DecodedBy<S>> get(S&& serializer, const std::stop_token& stop = {}) {
        return get(serializer, options().connection.read_timeout, stop);
    }

    /// Settles a message as done. Never blocks or reconnects. True means queued for the broker, and on the wire within
    /// a few milliseconds. False, with nothing sent, if it is settled already or its channel is gone, in which case the
    /// broker delivers it again. Throws `InvalidArgument` for an envelope that this transport did not deliver.
    bool ack(const Envelope& envelope);
    /// Like `ack()`, but the broker dead-letters the message, or drops it if the queue has no dead-letter exchange.
    /// A stream just moves on.
    bool reject(const Envelope& envelope);
    /// Like `ack()`, but the message is delivered again at once.
    bool requeue(const Envelope& envelope);

    /// Calls `handler` for each message, on this thread, until `stop`, `stop_consuming()` or `close()`. Several
    /// threads may run it at once. It outlives outages, with backoff, and throws only for a permanent error.
    ///
    /// When the handler returns, and what it sent on this transport from this thread is confirmed, the message is
    /// acked. `Reject` or `DecodeError` rejects it, unless the error is about a request's reply. Any other exception is
    /// logged, and the message is requeued after a pause that grows while that keeps happening.
    template <std::invocable<const Envelope&> Handler>
    void consume(Handler&& handler, const std::stop_token& stop = {}) {
        static_assert(std::is_void_v<std::invoke_result_t<Handler&, const Envelope&>>,
                      "a handler returns void: return to ack, throw consoomer::Reject to reject");
        consume_with([&handler](const Envelope& envelope) { std::invoke(handler, envelope); }, stop);
    }

    /// Cancels the consumers and gives back what was not handed out; the rest can still be settled. Ends waiting
    /// `get()` and `consume()` calls; a later one starts consuming again. Waits up to `rpc_timeout` and does not throw.
    /// A queue with `x-single-active-consumer` passes to its standby only once the rest is settled, to keep its order.
    void stop_consuming(const std::stop_token& stop = {});

    /// Sends `envelope` and blocks until its reply, over direct reply-to. It sets `reply_to` and `correlation_id`.
    /// `timeout` covers the whole call, connecting included. Throws `Timeout`, what `send()` does, or `ConnectionError`
    /// if the connection is lost meanwhile; a request that was written is never sent again. A reply needs no ack.
    [[nodiscard]] Envelope request(Envelope envelope, Duration timeout, const std::stop_token& stop = {});
    /// Like `request()`, but waits only for room in the publish window. Any number of calls may be open.
    [[nodiscard]] PendingReply request_async(Envelope envelope, Duration timeout, const std::stop_token& stop = {});
    /// Answers a received request, and otherwise acts like `send()`. It does not settle the request, and cannot tell
    /// whether the caller still waits. Throws `InvalidArgument` if the request has no `reply_to`.
    void reply(const Envelope& request, Envelope response, const std::stop_token& stop = {});

    /// Connects now instead of on first use, to fail early. It declares nothing.
    void connect(const std::stop_token& stop = {});
    /// Declares the exchange, queues and bindings, whatever `auto_setup` says. Throws `BrokerError` if one exists with
    /// other settings.
    void setup(const std::stop_token& stop = {});
    /// Declares the exchanges and queues that these delays pass through, so that a user without the configure right can
    /// send them. Call `setup()` first. Throws `InvalidArgument` for a delay that `send()` would refuse, or
    /// `BrokerError`.
    void setup_delays(const std::vector<PlannedDelay>& delays, const std::stop_token& stop = {});
    /// Compares the exchange and the queues with the broker's, and creates nothing. AMQP cannot list bindings.
    [[nodiscard]] std::vector<TopologyFinding> check_topology(const std::stop_token& stop = {});
    /// Passive: it declares nothing and starts no consumer. Throws a 404 `BrokerError` for a missing queue.
    [[nodiscard]] std::vector<QueueStats> queue_stats(const std::stop_token& stop = {});
    /// The ready messages of all its queues, from `queue_stats()`.
    [[nodiscard]] std::size_t message_count(const std::stop_token& stop = {});
    /// Deletes the ready messages of all its queues, and says how many. Throws `InvalidArgument` for a stream.
    std::size_t purge(const std::stop_token& stop = {});

    /// These never block on the broker or connect.
    [[nodiscard]] Metrics metrics() const;
    [[nodiscard]] Health health() const;
    [[nodiscard]] const Options& options() const;

    /// Flushes sends and acks within `rpc_timeout`, wakes waiting calls and disconnects; unsettled messages go back to
    /// their queues. Throws for any thread's failed sends that no call has thrown yet. `stop` cuts the wait short.
    /// A second call, or the destructor, waits for the first to end.
    void close(const std::stop_token& stop = {});

    // The calls below never wait, so an event loop can make them. Unless one throws or returns false, its callback is
    // called exactly once, under no lock and never from within that call. It runs on the I/O thread as a rule, so it
    // should only hand the news to your loop. It may make the calls that never wait; a blocking one throws
    // `InvalidArgument` there. What it throws is logged. docs/event-loops.md has a whole program.

    /// Queues a message, and calls `done` on its confirm or with what `send()` would throw. False, with nothing queued,
    /// if the window is full or the broker is blocking publishers. Throws `InvalidArgument`, `CircuitOpen` or `Closed`.
    [[nodiscard]] bool try_send(const Envelope& envelope, Callback done);
    /// Calls `notice` once, when `try_send()` is worth trying again or the transport closes. Throws `Closed`.
    void notify_when_room(std::function<void()> notice);

    /// Up to `batch_size` messages that have arrived already. It starts consuming in the background if need be, with
    /// backoff, and throws each failed attempt's error once. Settle each envelope.
    [[nodiscard]] std::vector<Envelope> try_get();
    /// Calls `notice` once, when `try_get()` may have a message or an error, or the transport closes. It starts
    /// consuming too. Throws `Closed`, or `InvalidArgument` if there is no queue.
    void notify_when_message(std::function<void()> notice);

    /// `connect()`, `setup()` and `close()`, with their outcome given to `done`. The first two throw `Closed`. Once
    /// `begin_close()` has called back, the destructor has nothing to wait for.
    void begin_connect(Callback done);
    void begin_setup(Callback done);
    void begin_close(Callback done);

private:
    friend struct detail::TransportAccess;

    [[nodiscard]] detail::TransportState& state() const;
    bool reject_because(const Envelope& envelope, const Error& reason);
    void consume_with(const std::function<void(const Envelope&)>& handler, const std::stop_token& stop);

    std::shared_ptr<detail::TransportState> state_;
};

} // namespace consoomer
