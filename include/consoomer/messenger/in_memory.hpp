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

/// The time of a bus's `in-memory://` transports, from `Bus::clock()`. It stands still until it is advanced. A worker
/// that has only such transports takes its lingers, rates, timeouts and retries in place from it too. A cheap,
/// thread-safe handle.
class CONSOOMER_API TestClock {
public:
    /// Makes the delayed messages that fall due ready, times handlers out, and wakes the workers. A handler may call
    /// it. Throws `InvalidArgument` if negative.
    void advance(std::chrono::milliseconds time) const;
    /// Advances to when the next message is due, delayed or waiting in a worker. False if there is none. It does not
    /// look for timeouts.
    bool advance_to_next() const;
    /// The sum of all advances.
    [[nodiscard]] std::chrono::milliseconds elapsed() const;

private:
    friend class Bus;
    explicit TestClock(std::shared_ptr<detail::messaging::MemoryBroker> broker) : broker_{std::move(broker)} {}

    std::shared_ptr<detail::messaging::MemoryBroker> broker_;
};

/// A test's view of one `in-memory://` transport, from `Bus::in_memory()`. Its one queue has the transport's name. A
/// cheap, thread-safe handle; read an envelope with `history_of` and `Bus::decode`.
class CONSOOMER_API InMemoryTransport {
public:
    /// What no worker has taken yet, delayed or not, in the order of delivery. With a suffix such as `.undecodable`,
    /// the same for the side queue of that name.
    [[nodiscard]] std::vector<Envelope> waiting(std::string_view suffix = {}) const;

    /// The latest 10,000 of each, oldest first. `sent` includes retries, and keeps the stamps of each send.
    [[nodiscard]] std::vector<Envelope> sent() const;
    [[nodiscard]] std::vector<Envelope> acked() const;
    [[nodiscard]] std::vector<Envelope> rejected() const;

    /// Queues an envelope unchecked, as another program might.
    void inject(const Envelope& envelope) const;
    /// While it is down, sends to it throw `ConnectionError`.
    void set_down(bool down) const;

private:
    friend class Bus;
    InMemoryTransport(std::shared_ptr<detail::messaging::MemoryBroker> broker, std::string name)
        : broker_{std::move(broker)}, name_{std::move(name)} {}

    std::shared_ptr<detail::messaging::MemoryBroker> broker_;
    std::string name_;
};

} // namespace consoomer::messenger
