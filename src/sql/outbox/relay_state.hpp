#pragma once

#include "relay_target.hpp"

#include "sql/drivers/connection.hpp"

#include <consoomer/sql/relay.hpp>

#include <atomic>

namespace consoomer::sql::detail {

/// What lasts as long as a `Relay`.
struct RelayState {
    /// Throws `InvalidArgument` for a wrong option.
    RelayState(const Outbox& given_outbox, std::unique_ptr<RelayTarget> given_target, RelayOptions given_options);

    [[nodiscard]] RelayMetrics snapshot() const;

    template <class Change>
    void update(Change change) {
        const std::lock_guard lock{mutex_};
        change(metrics_);
    }
    void record(const OutboxBacklog& backlog);

    const Outbox outbox;
    const RelayOptions options;
    const Log log;
    const std::unique_ptr<RelayTarget> target;
    std::atomic<bool> running = false;

private:
    mutable std::mutex mutex_;
    RelayMetrics metrics_;
    Clock::time_point counted_at_;
};

/// One `Relay::run()`.
void run_relay(RelayState& relay, const std::stop_token& stop);

} // namespace consoomer::sql::detail
