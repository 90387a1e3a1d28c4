#include <consoomer/sql/relay.hpp>

#include "relay_state.hpp"

#include "common/scope_exit.hpp"

namespace consoomer::sql {

namespace detail {

RelayState::RelayState(const Outbox& given_outbox, std::unique_ptr<RelayTarget> given_target,
                       RelayOptions given_options)
    : outbox{given_outbox}, options{std::move(given_options)}, log{outbox.options().logger},
      target{std::move(given_target)} {
    if (options.batch_size == 0 || options.batch_size > 10'000) {
        throw InvalidArgument{"a relay's batch_size must be from 1 to 10,000"};
    }
    if (options.poll_interval < std::chrono::milliseconds{1} || options.poll_interval > std::chrono::hours{1}) {
        throw InvalidArgument{"a relay's poll_interval must be from a millisecond to an hour"};
    }
}

void RelayState::record(const OutboxBacklog& backlog) {
    const std::lock_guard lock{mutex_};
    metrics_.backlog = backlog;
    counted_at_ = Clock::now();
}

RelayMetrics RelayState::snapshot() const {
    const Health of_target = target->health();
    const std::lock_guard lock{mutex_};
    RelayMetrics metrics = metrics_;
    metrics.health.connected = metrics.health.connected && of_target.connected;
    metrics.health.blocked = of_target.blocked;
    metrics.health.blocked_reason = of_target.blocked_reason;
    if (metrics.backlog && metrics.backlog->waiting > 0) { // so that an alert fires while nobody can count
        metrics.backlog->oldest_age += std::chrono::duration_cast<Duration>(Clock::now() - counted_at_);
    }
    return metrics;
}

} // namespace detail

Relay::Relay(const Outbox& outbox, consoomer::Transport& transport, RelayOptions options)
    : state_{std::make_unique<detail::RelayState>(outbox, std::make_unique<detail::RelayTarget>(transport),
                                                  std::move(options))},
      snapshot_{[this] { return state_->snapshot(); }} {
    if (!state_->options.default_transport.empty()) {
        throw InvalidArgument{"default_transport is for a relay to a bus; leave it empty"};
    }
}

Relay::Relay(const Outbox& outbox, const messenger::Bus& bus, RelayOptions options)
    : snapshot_{[this] { return state_->snapshot(); }} {
    auto target = std::make_unique<detail::RelayTarget>(bus, options.default_transport);
    state_ = std::make_unique<detail::RelayState>(outbox, std::move(target), std::move(options));
}

Relay::~Relay() = default;

void Relay::run(const std::stop_token& stop) {
    if (state_->running.exchange(true)) {
        throw InvalidArgument{"this relay is running already; make another one for a standby"};
    }
    const consoomer::detail::ScopeExit ended{[this] {
        state_->update([](RelayMetrics& metrics) { metrics.active = metrics.health.connected = false; });
        state_->log.flush();
        state_->running = false;
    }};
    detail::run_relay(*state_, stop);
}

} // namespace consoomer::sql
