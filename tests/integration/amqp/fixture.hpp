#pragma once

#include "support/catch.hpp"
#include "support/deadline.hpp"
#include "support/peer.hpp"
#include "support/recording_log.hpp"
#include "support/relay.hpp"

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace consoomer::testing {

using Strings = std::vector<std::string>;

/// How long a test watches for what must not happen.
inline constexpr std::chrono::milliseconds a_while{200};

/// An exchange and a queue that are both called `name`, on the shared broker. Transports reach it through `relay` and
/// log to `log`. What they declare is deleted at the end.
class Fixture {
public:
    Fixture() = default;
    Fixture(const Fixture&) = delete;
    Fixture& operator=(const Fixture&) = delete;
    ~Fixture();

    /// With no queue unless `query` names one.
    [[nodiscard]] Options bare(const std::string& query = {}) const;
    /// With the queue, and sends that wait for their confirm.
    [[nodiscard]] Options usual(const std::string& query = {}) const;
    /// A transport with the usual options, after `setup()`.
    [[nodiscard]] Transport ready(const std::string& query = {}) const;

    /// Publishes "0" to `count - 1` straight to the queue.
    void fill(std::size_t count);
    /// Waits until the queue, or another, has that many ready messages.
    [[nodiscard]] bool comes_to_hold(std::size_t count, const std::string& queue = {});
    /// Declares a queue for what the fixture's queue dead-letters, and returns the option that sends it there.
    [[nodiscard]] std::string dead_letter_option();
    /// The names in all the "queue.declare" or "exchange.declare" methods that passed the relay.
    [[nodiscard]] std::multiset<std::string> declared(const std::string& method) const;

    Peer peer;
    const std::string name = peer.temporary_name();
    /// For a second exchange or queue.
    const std::string other = peer.temporary_name();
    const std::string dead_letters = peer.temporary_name();
    RecordingLog log;
    Relay relay{shared_broker().port()};
};

/// The next `count` messages, unsettled. Throws if they do not come.
std::vector<Envelope> take(Transport& transport, std::size_t count);
Envelope take_one(Transport& transport);
/// The bodies of the next `count` messages, each acked as it comes.
Strings ack_bodies(Transport& transport, std::size_t count);

/// "0" to `count - 1`.
Strings numbers(std::size_t count);
Envelope keyed(const std::string& key);
const ReceivedStamp& received(const Envelope& envelope);
Duration time_of(const std::function<void()>& call);

/// The `E` that `call` throws. The test fails if there is none.
template <class E>
E thrown(const std::function<void()>& call) {
    try {
        call();
    } catch (const E& error) {
        return error;
    }
    throw std::runtime_error{"the call did not throw"};
}

/// A call on another thread. The destructor asks it to stop, and waits.
class Background {
public:
    explicit Background(std::function<void(const std::stop_token&)> call);
    Background(const Background&) = delete;
    Background& operator=(const Background&) = delete;
    ~Background();

    [[nodiscard]] bool running() const;
    /// Throws what the call threw, or if it does not end.
    void join();
    void stop_and_join();

private:
    std::stop_source stop_;
    std::future<void> result_;
};

/// Runs `consume()` in the background.
Background consuming(Transport& transport, std::function<void(const Envelope&)> handler);

/// What other threads have seen, in order.
class Journal {
public:
    void add(std::string entry);
    [[nodiscard]] Strings entries() const;
    /// Waits until there are at least that many.
    [[nodiscard]] bool reaches(std::size_t count) const;

private:
    mutable std::mutex mutex_;
    Strings entries_;
};

} // namespace consoomer::testing
