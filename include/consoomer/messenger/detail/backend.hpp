#pragma once

#include <consoomer/callback.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/metrics.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail {

/// What a worker asks of a backend that it consumes from.
struct Subscription {
    /// Called, on any thread, whenever `poll` may have something new to do or say. It only wakes a waiter, and owns
    /// what it touches, since a call may still be on its way after `stop_consuming`.
    std::function<void()> notify{};
    /// The `type` headers, or classes in PHP's own format, that the worker has handlers for; if not given, all. A
    /// backend that can leave messages to other workers leaves the other types. It still hands out a message with no
    /// readable type, to be parked.
    std::optional<std::vector<std::string>> types{};
    /// The worker's handler threads, which is how many messages it can take at once.
    std::size_t threads = 1;
    /// If not empty, consume each queue's name plus this instead, and hold one unsettled message of each at most.
    std::string suffix{};
    /// If not zero, the worker keeps messages waiting, and wants this many unsettled at most, in place of a number that
    /// follows from `threads`. The transport's own setting comes first.
    std::size_t prefetch = 0;
    /// The worker's only thread waits for this backend alone, and sleeps in its `io_wait` if it has one.
    bool serves_io = false;
};

/// Sleeps until the stop.
using IoWait = std::function<void(const std::stop_token& stop)>;

/// What the bus and the worker need of the AMQP, SQL and in-memory transports alike. Every method is thread-safe, ends
/// by a deadline, and throws `Error`s that say whether a retry can help.
///
/// For each transport the bus opens one backend to send, and each worker opens its own to consume. So a backend
/// connects, and starts threads, only when it needs to.
class CONSOOMER_API Backend {
public:
    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    /// The names of the transport's own queues.
    [[nodiscard]] virtual std::vector<std::string> queues() const = 0;

    virtual void setup(const std::stop_token& stop) = 0;

    // These three matter only where queues must be declared and rights granted.
    /// Creates the queues that have the names of the transport's own plus `suffix`.
    virtual void setup_side_queues(std::string_view /*suffix*/, const std::stop_token& /*stop*/) {}
    /// Creates what sends with these delays to each of the transport's own queues need.
    virtual void setup_retries(const std::vector<std::chrono::milliseconds>& /*delays*/,
                               const std::stop_token& /*stop*/) {}
    /// Throws, naming the right, if the server forbids sends with an `AmqpStamp::queue`. An outage is no error here.
    virtual void check_right_to_send_to_queues(const std::stop_token& /*stop*/) {}

    /// Returns once the message is confirmed or committed. Honours `DelayStamp` and `AmqpStamp::queue`, which may name
    /// a side queue. Throws `InvalidArgument` only for a message that it can never take.
    virtual void send(Envelope envelope, const std::stop_token& stop) = 0;

    /// `send` without the wait: unless it throws, `done` is called once, on any thread. Nothing, with no callback, from
    /// a backend that can only block.
    virtual std::optional<Canceller> begin_send(const Envelope& /*envelope*/, const Callback& /*done*/) {
        return std::nullopt;
    }

    /// Starts taking messages, without waiting on the network. It may be called again after `stop_consuming`.
    virtual void start_consuming(Subscription subscription) = 0;

    /// The next message, with a `ReceivedStamp`, if one is at hand. Never waits on the network. Throws, once, each
    /// failure to reach the server, and goes on trying with backoff. An error that is not retryable ends the worker.
    /// A message that is too large or deep for a handler is handed out as `Delivery::unreadable`.
    virtual std::optional<Envelope> poll() = 0;

    /// A way to sleep that does the backend's I/O meanwhile, which saves a thread switch for each message. It may
    /// outlive the backend. Empty if the backend has none.
    [[nodiscard]] virtual IoWait io_wait() { return {}; }

    /// Gives back what `poll` has not handed out, and stops notifying. The rest can still be settled.
    virtual void stop_consuming(const std::stop_token& stop) = 0;

    /// Whether a message from `poll` is still ours, and cannot have gone to another consumer. Never waits.
    [[nodiscard]] virtual bool holds(const Envelope& /*envelope*/) { return true; }

    /// As on `Transport`: false if the message is no longer ours to settle. They do not throw for an outage.
    virtual bool ack(const Envelope& envelope) = 0;
    virtual bool reject(const Envelope& envelope) = 0;
    virtual bool requeue(const Envelope& envelope) = 0;

    /// Completes what was settled, gives back the rest in its order, and disconnects; `stop` cuts the wait short.
    /// Afterwards only `metrics` is called.
    virtual void close(const std::stop_token& stop) = 0;

    /// Never waits on the network.
    [[nodiscard]] virtual Metrics metrics() const = 0;
};

} // namespace consoomer::detail
