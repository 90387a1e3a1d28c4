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

/// What the broker reports about one queue.
struct QueueStats {
    std::string name{};
    /// The messages that are ready for delivery. Delayed ones, and those that a consumer holds, are not counted.
    std::size_t messages = 0;
    std::size_t consumers = 0;
};

/// Says whether one exchange or queue at the broker is what the options describe.
struct TopologyFinding {
    enum class Kind { exchange, queue };
    enum class State { matches, missing, differs };

    Kind kind = Kind::exchange;
    std::string name{};
    State state = State::matches;
    /// The broker's explanation, if the exchange or queue is missing or differs.
    std::string detail{};
    /// False if the user lacks the permission to check it. `state` is then `matches`, because no difference is known,
    /// and `detail` names the permission.
    bool checked = true;
};

/// A delay that the program is going to use, for `Transport::setup_delays`.
struct PlannedDelay {
    /// With `DelayStrategy::ladder`, this covers every shorter delay too. A delay of zero or less needs no setup.
    std::chrono::milliseconds delay{0};
    /// The routing key of the delayed messages. The default is `default_publish_routing_key`.
    std::optional<std::string> routing_key{};
    /// Set this for messages that go straight to one queue, as with `AmqpStamp::queue`. The queue must exist.
    std::optional<std::string> queue{};
};

/// Sends messages to one exchange, and receives them from its queues.
///
/// You may call every method from any thread, including from a handler or an event callback.
///
/// A call that needs the broker connects first, and throws if it cannot. Connecting takes up to `connect_timeout` for
/// each host and attempt. docs/guarantees.md lists how long each call can take. A stop token ends any wait early:
/// `get()` and `consume()` then return, and the other calls throw `Cancelled`.
///
/// After `close()`, the calls that need the broker throw `Closed`. In the child of a `fork()`, every call throws
/// `Closed` if the parent had already used the transport.
class CONSOOMER_API Transport {
public:
    /// Checks the DSN, and throws `InvalidArgument` if it is wrong. It does not connect or start a thread yet.
    explicit Transport(std::string_view dsn);
    /// The same, with options that were built in code.
    explicit Transport(Options options);

    /// A transport that was moved from can only be assigned to or destroyed.
    Transport(Transport&& other) noexcept;
    Transport& operator=(Transport&& other) noexcept;

    /// Closes the transport as `close()` does, but logs a failure instead of throwing it.
    ~Transport();

    /// Sends a message. If the DSN sets `confirm_timeout` or `publisher_confirms`, it returns once the broker has
    /// confirmed that it has the message. Otherwise it returns as soon as the message is queued in this process, and
    /// the message is safe only after `flush_all()`. While `max_unconfirmed` sends are open, it waits up to
    /// `write_timeout` for one of them to end. A message of 128 KiB or more may also wait up to 20 ms while earlier
    /// ones are still being written, so that they do not pile up in memory.
    ///
    /// It throws `InvalidArgument` for a message that cannot be sent, before anything is written. A failed send throws
    /// `Unroutable`, `Nacked`, `BrokerError`, `ConnectionError` or `Timeout`. With the option `retry` it can also throw
    /// `RetryExhausted`, and with the circuit breaker `CircuitOpen`.
    ///
    /// If you send an envelope that you received, it keeps its routing key and `message_id`. It loses what the broker
    /// added or would act on a second time: the dead-letter, delivery count, stream offset and `CC` headers, the
    /// `expiration`, and a `user_id` that is not this transport's.
    void send(Envelope envelope, const std::stop_token& stop = {});

    /// Sends like `send()`, but returns a `Confirmation` instead of waiting for the broker's confirm. It still blocks
    /// while it connects or while too many sends are open, and throws if that wait fails. A large message may wait for
    /// earlier ones, as in `send()`.
    [[nodiscard]] Confirmation send_async(Envelope envelope, const std::stop_token& stop = {});

    /// Waits until the earlier sends of all threads are confirmed or have failed. If any failed, it throws the first
    /// failure, and the text says how many there were. It leaves out a failure that was already thrown to this thread,
    /// and another thread's failure that was already thrown to anyone.
    void flush_all(const std::stop_token& stop = {});
    /// Waits like `flush_all()`, but throws only for the sends that the calling thread made.
    void flush(const std::stop_token& stop = {});

    /// Waits for messages, and returns up to `batch_size` of them, taking from the queues in turn. The result is empty
    /// if `timeout` passes first. If the broker cannot be reached it throws, so an outage never looks like an empty
    /// queue. Pass each envelope to `ack()`, `reject()` or `requeue()` when you are done with it.
    [[nodiscard]] std::vector<Envelope> get(Duration timeout, const std::stop_token& stop = {});
    /// The same, with the option `read_timeout` as the timeout.
    [[nodiscard]] std::vector<Envelope> get(const std::stop_token& stop = {});

    /// Receives like `get()`, and decodes each message with `serializer`. A message for which that throws `DecodeError`
    /// is rejected and left out of the result; if it cannot be rejected, the call throws a `DecodeError` with the same
    /// text. Whenever the call throws, the rest of the batch goes back to the queue.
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
    /// The same, with the option `read_timeout` as the timeout.
    template <Serializer S>
    [[nodiscard]] std::vector<DecodedBy<S>> get(S&& serializer, const std::stop_token& stop = {}) {
        return get(serializer, options().connection.read_timeout, stop);
    }

    /// Tells the broker that the message is handled, so that it deletes the message. It never blocks or reconnects.
    ///
    /// It returns true if the ack is on its way, which takes a few milliseconds at most. It returns false and sends
    /// nothing if the message was already settled (acked, rejected or requeued), or if the channel that it came on has
    /// been lost. In the second case the broker delivers the message again. It throws `InvalidArgument` for an envelope
    /// that this transport did not deliver.
    bool ack(const Envelope& envelope);
    /// Gives up on a message. The broker passes it to the queue's dead-letter exchange, or deletes it if there is none.
    /// On a stream, the consumer just moves on. The result and the errors are those of `ack()`.
    bool reject(const Envelope& envelope);
    /// Gives a message back, to be delivered again at once. The result and the errors are those of `ack()`.
    bool requeue(const Envelope& envelope);

    /// Calls `handler` on this thread for each message. It returns when `stop` is requested, or after
    /// `stop_consuming()` or `close()`. Several threads may run it at once. During an outage it keeps trying to
    /// reconnect, with growing pauses, and it throws only for an error that waiting cannot mend.
    ///
    /// - If the handler returns, the message is acked. If the handler sent messages on this transport from this thread,
    ///   the ack waits until they are confirmed.
    /// - If it throws `Reject` or `DecodeError`, the message is rejected. `UnreadableReply` is an exception to this,
    ///   because it is about another message.
    /// - Any other exception is logged, and the message goes back to its queue after a pause. The pause grows while the
    ///   handler keeps failing.
    template <std::invocable<const Envelope&> Handler>
    void consume(Handler&& handler, const std::stop_token& stop = {}) {
        static_assert(std::is_void_v<std::invoke_result_t<Handler&, const Envelope&>>,
                      "a handler returns void: return to ack, throw consoomer::Reject to reject");
        consume_with([&handler](const Envelope& envelope) { std::invoke(handler, envelope); }, stop);
    }

    /// Stops receiving, and gives back the messages that were fetched ahead and not yet handed to you. You can still
    /// settle those that you hold. Waiting `get()` and `consume()` calls return, and a later one starts receiving
    /// again. It waits up to `rpc_timeout` and does not throw.
    ///
    /// A queue with `x-single-active-consumer` passes to its next consumer only after you have settled the messages
    /// that you hold, which keeps its order.
    void stop_consuming(const std::stop_token& stop = {});

    /// Sends a request and blocks until its reply arrives. It sets `reply_to` and `correlation_id` itself, and uses
    /// RabbitMQ's direct reply-to, so no reply queue is needed and the reply needs no ack.
    ///
    /// `timeout` covers the whole call, including connecting. It throws `Timeout`, any error of `send()`, or
    /// `ConnectionError` if the connection is lost meanwhile. A request that was written is never sent again.
    [[nodiscard]] Envelope request(Envelope envelope, Duration timeout, const std::stop_token& stop = {});
    /// Sends a request like `request()`, but returns a `PendingReply` instead of waiting. It blocks only while too many
    /// sends are unconfirmed. Any number of requests may be open at once.
    [[nodiscard]] PendingReply request_async(Envelope envelope, Duration timeout, const std::stop_token& stop = {});
    /// Answers a request that you received. It blocks and throws as `send()` does, and throws `InvalidArgument` if the
    /// request has no `reply_to`. It does not ack the request, and it cannot tell whether the caller is still waiting.
    void reply(const Envelope& request, Envelope response, const std::stop_token& stop = {});

    /// Connects now instead of on first use, so that a wrong address or password shows early. It declares nothing.
    void connect(const std::stop_token& stop = {});
    /// Creates the exchange, the queues and the bindings, whatever `auto_setup` says. Throws `BrokerError` if one of
    /// them already exists with other settings.
    void setup(const std::stop_token& stop = {});
    /// Creates the exchanges and queues that these delays need, so that a user without the configure permission can
    /// send them later. Call `setup()` first. Throws `InvalidArgument` for a delay that `send()` would refuse, and
    /// `BrokerError` if the broker refuses.
    void setup_delays(const std::vector<PlannedDelay>& delays, const std::stop_token& stop = {});
    /// Checks whether the exchange and the queues exist as the options describe them. It creates nothing. It cannot
    /// check bindings, because AMQP has no way to list them.
    [[nodiscard]] std::vector<TopologyFinding> check_topology(const std::stop_token& stop = {});
    /// Asks the broker how many messages and consumers each queue has. It creates nothing and does not start receiving.
    /// A missing queue is a `BrokerError` with the code 404.
    [[nodiscard]] std::vector<QueueStats> queue_stats(const std::stop_token& stop = {});
    /// The number of ready messages in all the transport's queues. It asks the broker as `queue_stats()` does.
    [[nodiscard]] std::size_t message_count(const std::stop_token& stop = {});
    /// Deletes the ready messages of all the transport's queues, and returns their number. Throws `InvalidArgument` for
    /// a stream.
    std::size_t purge(const std::stop_token& stop = {});

    /// The transport's counters. It never connects or waits for the broker.
    [[nodiscard]] Metrics metrics() const;
    /// The state of its connections. It never connects or waits for the broker.
    [[nodiscard]] Health health() const;
    /// The options in effect.
    [[nodiscard]] const Options& options() const;

    /// Waits up to `rpc_timeout` for open sends and acks, ends the calls that are waiting, and disconnects. Messages
    /// that were not settled go back to their queues. `stop` cuts the wait short.
    ///
    /// It throws if a send of any thread has failed and no call has thrown that failure yet. A second call, or the
    /// destructor, waits until the first has ended.
    void close(const std::stop_token& stop = {});

    /// @name Calls for an event loop
    /// These never wait. Unless a call throws or returns false, its callback is called exactly once, under no lock and
    /// never from within the call. The callback usually runs on the transport's I/O thread, so it should only pass the
    /// news to your own loop. It may make calls that never wait, but a blocking call throws `InvalidArgument` there.
    /// If the callback throws, the exception is logged. docs/event-loops.md has a whole program.
    ///@{

    /// Queues a message, and calls `done` when the broker confirms it or when it fails. If too many sends are open or
    /// the broker is blocking publishers, it queues nothing and returns false: use `notify_when_room()` to learn when
    /// to try again. Throws `InvalidArgument`, `CircuitOpen` or `Closed`.
    [[nodiscard]] bool try_send(const Envelope& envelope, Callback done);
    /// Calls `notice` once, when `try_send()` is worth trying again or the transport closes. Throws `Closed` if it is
    /// closed already.
    void notify_when_room(std::function<void()> notice);

    /// Returns up to `batch_size` messages that have already arrived, or none. The first call starts receiving in the
    /// background. If an attempt to do so fails, one later call throws its error, and the attempts go on with growing
    /// pauses. Settle each envelope, as after `get()`.
    [[nodiscard]] std::vector<Envelope> try_get();
    /// Calls `notice` once, when `try_get()` may have a message or an error, or when the transport closes. It also
    /// starts receiving. Throws `Closed` if it is closed already, and `InvalidArgument` if the options name no queue.
    void notify_when_message(std::function<void()> notice);

    /// Starts what `connect()` does, and gives the outcome to `done`. Throws `Closed` if the transport is closed.
    void begin_connect(Callback done);
    /// Starts what `setup()` does, and gives the outcome to `done`. Throws `Closed` if the transport is closed.
    void begin_setup(Callback done);
    /// Starts what `close()` does, and gives the outcome to `done`. After that, the destructor does not block.
    void begin_close(Callback done);

    ///@}

private:
    friend struct detail::TransportAccess;

    [[nodiscard]] detail::TransportState& state() const;
    bool reject_because(const Envelope& envelope, const Error& reason);
    void consume_with(const std::function<void(const Envelope&)>& handler, const std::stop_token& stop);

    std::shared_ptr<detail::TransportState> state_;
};

} // namespace consoomer
