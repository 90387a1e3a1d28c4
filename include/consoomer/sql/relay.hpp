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

/// How a `Relay` reads and sends.
struct RelayOptions {
    /// The most rows that are sent and not yet deleted, from 1 to 10,000. After a crash, at most that many messages are
    /// sent twice. With 1, a row is sent only after the one before it is confirmed.
    std::size_t batch_size = 1000;
    /// How often an idle relay looks for rows that it was not notified of. Only PostgreSQL notifies it.
    Duration poll_interval = std::chrono::milliseconds{100};
    /// For a relay that sends through a bus: the transport for rows that name none. If it is empty, they go to the
    /// transport named `default`, or to the only one.
    std::string default_transport{};
    /// Called on the thread of `run()`: with true when this relay becomes the active one, and with false when it goes
    /// on standby.
    std::function<void(bool active)> on_active{};
};

/// The counters of one relay at one moment. They start at zero when the relay is constructed.
struct RelayMetrics {
    /// The rows that were confirmed and deleted.
    std::uint64_t sent = 0;
    /// The rows that were refused for good.
    std::uint64_t set_aside = 0;
    /// The attempts that failed at the database or at the target.
    std::uint64_t failures = 0;
    /// False while the relay is on standby.
    bool active = false;
    /// A running relay counts this about once a second, even on standby. It is empty before the first count.
    std::optional<OutboxBacklog> backlog{};
    /// `connected` is true while the relay runs and can reach both the database and the target.
    Health health{};
};

/// Sends the rows of an outbox in the order of their ids, and deletes each row after its confirm. You may run several
/// relays for one outbox. Only one is active, and if it dies, another takes over within five seconds.
class CONSOOMER_API Relay {
public:
    /// Sends every row to `transport`, even if the row names another. `transport` must outlive the relay. It does not
    /// connect yet. Throws `InvalidArgument` if an option is wrong.
    Relay(const Outbox& outbox, consoomer::Transport& transport, RelayOptions options = {});
    /// Sends each row to the transport of the bus that the row names.
    Relay(const Outbox& outbox, const messenger::Bus& bus, RelayOptions options = {});
    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;
    /// `run()` must have returned.
    ~Relay();

    /// Sends rows until `stop` is requested. It then waits up to three seconds for the rows that are on their way, and
    /// lets another relay take over.
    ///
    /// During an outage it keeps trying, with growing pauses. It throws only for an error that waiting cannot mend,
    /// such as a wrong password, and no row is lost then. You may call it again, but it throws `InvalidArgument` while
    /// another call is running.
    void run(const std::stop_token& stop = {});

    /// You may call this and `health()` from any thread. They never wait for the database or the broker.
    [[nodiscard]] RelayMetrics metrics() const { return snapshot_(); }
    [[nodiscard]] Health health() const { return metrics().health; }

private:
    std::unique_ptr<detail::RelayState> state_;
    /// Keeps `metrics()` inline, so that `consoomer::prometheus` need not link this library.
    std::function<RelayMetrics()> snapshot_;
};

} // namespace consoomer::sql
