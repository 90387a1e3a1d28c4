#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/metrics.hpp>

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

namespace consoomer::detail {

/// What the bus and the worker need of the AMQP, SQL and in-memory transports alike. Every method is thread-safe, ends
/// by a deadline, and throws `Error`s that say whether a retry can help.
class Backend {
public:
    /// Whether the worker has a handler for a message with this `type` header.
    using TypeFilter = std::function<bool(const std::string& type)>;

    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    virtual void setup(const std::stop_token& stop) = 0;

    /// Returns once the message is confirmed or committed. Honours `DelayStamp` and `AmqpStamp::queue`.
    virtual void send(Envelope envelope, const std::stop_token& stop) = 0;

    /// Starts taking messages. `ring` is called whenever `poll` may have something new to do or say; it only wakes a
    /// waiter. A transport that can leave messages to other workers leaves those that `wanted` refuses.
    virtual void start_consuming(std::function<void()> ring, TypeFilter wanted) = 0;

    /// The next message, with a `ReceivedStamp`, if one is at hand. Never waits on the network. Throws, once, each
    /// failure to reach the server, and goes on trying with backoff.
    virtual std::optional<Envelope> poll() = 0;

    /// Gives back what `poll` has not handed out, and stops ringing. The rest can still be settled.
    virtual void stop_consuming(const std::stop_token& stop) = 0;

    /// As on `Transport`: false if the message is no longer ours to settle.
    virtual bool ack(const Envelope& envelope) = 0;
    virtual bool reject(const Envelope& envelope) = 0;
    virtual bool requeue(const Envelope& envelope) = 0;

    [[nodiscard]] virtual Metrics metrics() const = 0;
};

} // namespace consoomer::detail
