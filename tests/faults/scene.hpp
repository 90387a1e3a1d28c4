#pragma once

#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/deadline.hpp"
#include "support/peer.hpp"
#include "support/recording_log.hpp"
#include "support/relay.hpp"
#include "support/wait.hpp"

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

using Bodies = std::vector<std::string>;

/// What `call` throws. Any other outcome fails the test.
template <class Expected>
Expected thrown_by(const std::function<void()>& call) {
    try {
        call();
    } catch (const Expected& error) {
        return error;
    }
    throw std::logic_error{"the call should have thrown"};
}

/// What `call` throws, if it does.
std::optional<Error> failure_of(const std::function<void()>& call);

/// A list that any thread can add to.
template <class T>
class Journal {
public:
    void add(T entry) {
        const std::scoped_lock lock{mutex_};
        entries_.push_back(std::move(entry));
    }
    [[nodiscard]] std::vector<T> all() const {
        const std::scoped_lock lock{mutex_};
        return entries_;
    }
    [[nodiscard]] std::size_t size() const {
        const std::scoped_lock lock{mutex_};
        return entries_.size();
    }
    [[nodiscard]] bool reaches(std::size_t count) const {
        return wait_until([&] { return size() >= count; });
    }

private:
    mutable std::mutex mutex_;
    std::vector<T> entries_;
};

enum class Link { plain, tls };

/// An exchange and a queue of one new name, a relay in front of their broker, and all that transports report.
/// It must outlive its transports.
class Scene {
public:
    explicit Scene(const Broker& broker = shared_broker(), Link link = Link::plain);

    /// Through the relay. `query` may name other queues.
    [[nodiscard]] std::string dsn(std::string_view query = {}) const;
    [[nodiscard]] Options options(std::string_view query = {});
    [[nodiscard]] Transport transport(std::string_view query = {}) { return Transport{options(query)}; }

    /// Declares what a transport with no further options would.
    void declare(const Table& queue_arguments = {});
    /// Puts a message into the queue, past the relay.
    void put(const std::string& body);
    /// Whether the queue comes to hold exactly that many ready messages.
    [[nodiscard]] bool queue_reaches(std::size_t count);

    Peer peer;
    std::string name;
    Relay relay;
    RecordingLog log;
    Journal<ConnectionEvent> lost;
    Journal<ConnectionEvent> blocked;
    Journal<ConnectionEvent> unblocked;
    Journal<std::string> failed_bodies;

private:
    Link link_;
};

/// The next message. Throws if none comes.
Envelope receive(Transport& transport);

/// "0" to `count - 1`.
Bodies numbered(std::size_t count);

/// Sends each without waiting.
std::vector<Confirmation> send_all(Transport& transport, const Bodies& bodies);

/// Those of `wanted` that `found` lacks.
Bodies missing(Bodies wanted, Bodies found);

} // namespace consoomer::testing
