#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/export.hpp>
#include <consoomer/metrics.hpp>
#include <consoomer/sql/outbox.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

namespace consoomer {
class Transport;
}

namespace consoomer::messenger {
class Bus;
}

namespace consoomer::sql {

namespace detail {
struct RelayState;
}

struct RelayOptions {
    /// The most rows that are sent and not yet deleted, from 1 to 10,000. A crash repeats at most that many messages.
    /// With 1, a row is sent only after the one before it is confirmed.
    std::size_t batch_size = 1000;
    /// How often an idle relay looks for rows that nothing announced. PostgreSQL announces them.
    Duration poll_interval = std::chrono::milliseconds{100};
    /// For a bus: the transport of rows that name none. If empty, the one named `default`, or the only one.
    std::string default_transport{};
    /// Called on the thread of `run()` with true when this relay becomes the active one, and false when it stands by.
    std::function<void(bool active)> on_active{};
};

/// A snapshot of one relay. The counters start at its construction.
struct RelayMetrics {
    /// Rows that were confirmed and deleted.
    std::uint64_t sent = 0;
    std::uint64_t set_aside = 0;
    /// Attempts that the database or the target failed.
    std::uint64_t failures = 0;
    /// False while it stands by.
    bool active = false;
    /// Counted about once a second while it runs, by a standby too. Nothing before the first count.
    std::optional<OutboxBacklog> backlog{};
    /// `connected` says that it runs, and reaches both the database and the target.
    Health health{};
};

/// Sends the rows of an outbox in the order of their ids, and deletes each after its confirm. Of all the relays of one
/// outbox, one is active. The others stand by, and one of them takes over within five seconds of its death.
class CONSOOMER_API Relay {
public:
    /// Sends every row to `transport`, whatever transport the row names. `transport` must outlive the relay.
    /// No I/O. Throws `InvalidArgument` for a wrong option.
    Relay(const Outbox& outbox, consoomer::Transport& transport, RelayOptions options = {});
    /// Sends each row to the bus's transport that it names.
    Relay(const Outbox& outbox, const messenger::Bus& bus, RelayOptions options = {});
    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;
    /// `run()` must have returned.
    ~Relay();

    /// Blocks until `stop`. It then waits up to three seconds for the rows in flight, and hands over to a standby. It
    /// outlives outages, with backoff, and throws only for a permanent error, such as a wrong password; no row is lost
    /// by that. It may be called again, but throws `InvalidArgument` while another call is running.
    void run(const std::stop_token& stop = {});

    /// For any thread. They never block on the database or the broker.
    [[nodiscard]] RelayMetrics metrics() const { return snapshot_(); }
    [[nodiscard]] Health health() const { return metrics().health; }

private:
    std::unique_ptr<detail::RelayState> state_;
    /// Keeps `metrics()` inline, so that `consoomer::prometheus` need not link this library.
    std::function<RelayMetrics()> snapshot_;
};

} // namespace consoomer::sql
