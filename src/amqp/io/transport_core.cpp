#include "transport_core.hpp"

#include <system_error>

namespace consoomer::detail {

TransportCore::TransportCore(Options validated)
    : options_{std::move(validated)}, log_{options_.logger}, session_{Session::join(options_)},
      retry_policy_{options_.retry}, reconnect_timer_{loop()} {
    if (options_.retry.circuit_breaker.enabled) {
        breaker_.emplace(options_.retry.circuit_breaker);
    }
    if (options_.tls.enabled && !options_.tls.verify) {
        log_.warn("ssl_verify is off: anyone on the network can pose as the broker");
    } else if (options_.tls.enabled && options_.tls.cacert.empty()) {
        log_.warn("the broker's CA is not pinned, so any CA of the system store is trusted; set ssl_cacert to pin it");
    }
}

void TransportCore::require_own_process() const {
    if (is_in_forked_child()) {
        throw Closed{"this transport belongs to the process that forked this one; make a new transport here"};
    }
}

void TransportCore::disconnect(Clock::time_point deadline, const std::stop_token& stop) {
    loop().run([this] {
        reconnect_timer_.cancel();
        on_blocked_ = {};
        session_->connection(Direction::publishing).remove_observer(*this);
        session_->connection(Direction::consuming).remove_observer(*this);
        const std::lock_guard lock{mutex_};
        links_ = {};
    });
    session_->leave(deadline, stop);
}

void TransportCore::finish_closing(Clock::time_point deadline, const std::stop_token& stop) {
    // Even when the broker has used up the time, the callbacks should hear of the sends that failed for it.
    events_.await_idle(std::max(deadline, deadline_after(std::chrono::seconds{1})), stop);
    events_.close();
    log_.flush();
}

void TransportCore::post_event(std::function<void()> callback) {
    try {
        const bool taken = events_.post([self = shared_from_this(), callback = std::move(callback)] {
            try {
                callback();
            } catch (...) {
                self->log_.current_exception("an event callback threw");
            }
        });
        if (!dropping_events_.exchange(!taken) && !taken && !closing_.stop_requested()) {
            log_.warn("events are being dropped because their callbacks do not keep up");
        }
    } catch (const std::system_error&) {
        log_.current_exception("events wait, since their thread cannot start");
    }
}

void TransportCore::raise_interrupted() const {
    (closing_.stop_requested() ? ErrorValue::closed() : ErrorValue::cancelled()).raise();
}

std::shared_ptr<Channel> TransportCore::open_channel(Direction direction, ChannelListener& listener) {
    Connection& connection = session_->connection(direction);
    if (!std::exchange(links_.at(static_cast<std::size_t>(direction)).observed, true)) {
        connection.add_observer(*this);
    }
    return connection.open_channel(listener, {options_.connection.rpc_timeout, options_.consume.max_body_bytes});
}

void TransportCore::report_failed_send(Envelope envelope, const ErrorValue& failure) {
    log_.error("message " + in_quotes(envelope.properties().message_id.value_or("")) +
               " has failed: " + failure.message);
    if (options_.events.send_failed) {
        post_event([this, envelope = std::move(envelope), failure] {
            try {
                failure.raise();
            } catch (const Error& error) {
                options_.events.send_failed(envelope, error);
            }
        });
    }
}

std::optional<CircuitBreaker::Ticket> TransportCore::admit() {
    return breaker_ ? breaker_->admit() : CircuitBreaker::Ticket{};
}

void TransportCore::record(CircuitBreaker::Ticket ticket, CircuitBreaker::Outcome outcome) {
    if (breaker_) {
        breaker_->record(ticket, outcome);
    }
}

void TransportCore::record(CircuitBreaker::Ticket ticket, const std::optional<ErrorValue>& failure) {
    using Outcome = CircuitBreaker::Outcome;
    if (!failure) {
        record(ticket, Outcome::success);
    } else {
        record(ticket, failure->retryable ? Outcome::failure : Outcome::ignored);
    }
}

CircuitState TransportCore::breaker_state() const {
    return breaker_ ? breaker_->state() : CircuitState::closed;
}

void TransportCore::with_retries(const std::function<void()>& attempt, const std::stop_token& stop) {
    if (!options_.retry.enabled) {
        attempt();
        return;
    }
    const EitherStop interrupted{stop, closing()};
    bool first = true;
    try {
        retry_policy_.run(
            [&] {
                if (!std::exchange(first, false)) {
                    count_retry();
                }
                attempt();
            },
            interrupted.token());
    } catch (const Cancelled&) {
        raise_interrupted();
    }
}

Health TransportCore::health() const {
    Health health;
    if (const Clock::time_point moved = last_activity_.load(std::memory_order_relaxed);
        moved != Clock::time_point::min()) {
        using std::chrono::system_clock;
        health.last_activity =
            system_clock::now() - std::chrono::duration_cast<system_clock::duration>(Clock::now() - moved);
    }
    const std::lock_guard lock{mutex_};
    for (const Link& link : links_) {
        health.connected = health.connected || link.up;
        if (link.blocked) {
            health.blocked = true;
            health.blocked_reason = *link.blocked;
        }
    }
    return health;
}

void TransportCore::add_to(Metrics& metrics) const {
    metrics.health = health();
    metrics.breaker = breaker_state();
    metrics.retries = retries_.load(std::memory_order_relaxed);
    const std::lock_guard lock{mutex_};
    metrics.reconnects = reconnects_;
}

void TransportCore::on_connection_change(ConnectionChange change, const ConnectionEvent& event) {
    const bool down = change == ConnectionChange::lost || change == ConnectionChange::unreachable;
    links_.at(static_cast<std::size_t>(event.direction)).wanted = down;
    if (down) {
        reconnect_later();
    }
    if (change == ConnectionChange::unreachable) { // whoever asked for the connection is told
        return;
    }
    const std::optional<std::string> blocked =
        change == ConnectionChange::blocked ? std::optional{event.reason} : std::nullopt;
    bool reconnected = false;
    {
        const std::lock_guard lock{mutex_};
        Link& link = links_.at(static_cast<std::size_t>(event.direction));
        reconnected = change == ConnectionChange::connected && link.was_lost;
        reconnects_ += reconnected ? 1 : 0;
        link.up = change != ConnectionChange::lost;
        link.was_lost = !link.up;
        link.blocked = blocked;
    }
    announce(change, event, reconnected);
    if (event.direction == Direction::publishing && on_blocked_) {
        on_blocked_(blocked);
    }
}

/// Without it, a service that gets no traffic while `health()` says it is disconnected would never be ready again.
/// The pause leaves the first attempts to the calls, which follow the retry options.
void TransportCore::reconnect_later() {
    const auto pause = std::chrono::duration_cast<Duration>(std::chrono::seconds{1} * (1 + random_fraction()));
    reconnect_timer_.set(deadline_after(pause), [this] {
        if (breaker_state() == CircuitState::open) {
            reconnect_later();
            return;
        }
        for (const Direction direction : {Direction::publishing, Direction::consuming}) {
            if (std::exchange(links_.at(static_cast<std::size_t>(direction)).wanted, false)) {
                session_->connection(direction).connect_ahead();
            }
        }
    });
}

void TransportCore::announce(ConnectionChange change, const ConnectionEvent& event, bool reconnected) {
    const std::string subject = (event.direction == Direction::publishing ? "publishing to " : "consuming from ") +
                                in_quotes(options_.topology.exchange) + ": ";
    const std::function<void(const ConnectionEvent&)>* callback = nullptr;
    switch (change) {
    case ConnectionChange::connected:
        log_.info(subject + (reconnected ? "reconnected to " : "connected to ") + event.host + ":" +
                  std::to_string(event.port));
        callback = &options_.events.connected;
        break;
    case ConnectionChange::lost:
    case ConnectionChange::unreachable:
        log_.warn(subject + event.reason);
        callback = &options_.events.lost;
        break;
    case ConnectionChange::blocked:
        log_.warn(subject + "the broker is blocking publishers: " + event.reason);
        callback = &options_.events.blocked;
        break;
    case ConnectionChange::unblocked:
        log_.info(subject + "the broker takes messages again");
        callback = &options_.events.unblocked;
        break;
    }
    if (callback != nullptr && *callback) {
        post_event([callback, event] { (*callback)(event); });
    }
}

} // namespace consoomer::detail
