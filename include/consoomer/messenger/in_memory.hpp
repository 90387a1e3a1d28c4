#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {
class MemoryBroker;
}

namespace consoomer::messenger {

/// The clock of a bus's `in-memory://` transports, from `Bus::clock()`. It stands still until you advance it, so a test
/// never has to sleep. A worker that has only such transports also uses it for batches, rates, timeouts and retries. It
/// is thread-safe and cheap to copy.
class CONSOOMER_API TestClock {
public:
    /// Moves the clock forward. Delayed messages that are now due become ready, handlers past their timeout fail, and
    /// the workers wake up. A handler may call it. Throws `InvalidArgument` if `time` is negative.
    void advance(std::chrono::milliseconds time) const;
    /// Moves the clock to the moment when the next message is due, whether it is delayed or waits in a worker. Returns
    /// false if there is no such message. It does not stop at a handler's timeout.
    bool advance_to_next() const;
    /// How far the clock has been moved in all.
    [[nodiscard]] std::chrono::milliseconds elapsed() const;

private:
    friend class Bus;
    explicit TestClock(std::shared_ptr<detail::messaging::MemoryBroker> broker) : broker_{std::move(broker)} {}

    std::shared_ptr<detail::messaging::MemoryBroker> broker_;
};

/// Lets a test look into one `in-memory://` transport. Get it from `Bus::in_memory()`. The transport has one queue,
/// which has the transport's name. Read its envelopes with `history_of` and `Bus::decode`. It is thread-safe and cheap
/// to copy.
class CONSOOMER_API InMemoryTransport {
public:
    /// The messages that no worker has taken yet, delayed or not, in the order in which they will be delivered. With a
    /// suffix such as `.undecodable`, it lists the queue whose name ends that way.
    [[nodiscard]] std::vector<Envelope> waiting(std::string_view suffix = {}) const;

    /// The latest 10,000 messages that were sent, oldest first. Retries are included, and each has the stamps that it
    /// was sent with.
    [[nodiscard]] std::vector<Envelope> sent() const;
    /// The latest 10,000 messages that were acked, oldest first.
    [[nodiscard]] std::vector<Envelope> acked() const;
    /// The latest 10,000 messages that were rejected, oldest first.
    [[nodiscard]] std::vector<Envelope> rejected() const;

    /// Puts an envelope into the queue without checking it, as another program might.
    void inject(const Envelope& envelope) const;
    /// Simulates an outage. While the transport is down, sends to it throw `ConnectionError`.
    void set_down(bool down) const;

private:
    friend class Bus;
    InMemoryTransport(std::shared_ptr<detail::messaging::MemoryBroker> broker, std::string name)
        : broker_{std::move(broker)}, name_{std::move(name)} {}

    std::shared_ptr<detail::messaging::MemoryBroker> broker_;
    std::string name_;
};

} // namespace consoomer::messenger
