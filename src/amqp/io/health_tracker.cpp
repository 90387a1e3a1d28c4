#include "health_tracker.hpp"

namespace consoomer::detail {

HealthTracker::HandlerStopwatch::HandlerStopwatch(HealthTracker& tracker) : tracker_{&tracker} {
    const std::lock_guard lock{tracker.mutex_};
    since_ = tracker.handlers_since_.emplace(tracker.handlers_since_.end(), Clock::time_point::max());
}

HealthTracker::HandlerStopwatch::~HandlerStopwatch() {
    if (!tracker_->session_->loop().is_in_forked_child()) {
        const std::lock_guard lock{tracker_->mutex_};
        tracker_->handlers_since_.erase(since_);
    }
}

void HealthTracker::observe(Direction direction) {
    if (!std::exchange(links_.at(static_cast<std::size_t>(direction)).observed, true)) {
        session_->connection(direction).add_observer(*this);
    }
}

void HealthTracker::stop_observing() {
    reconnect_timer_.cancel();
    on_blocked_ = {};
    session_->connection(Direction::publishing).remove_observer(*this);
    session_->connection(Direction::consuming).remove_observer(*this);
    const std::lock_guard lock{mutex_};
    links_ = {};
}

Health HealthTracker::health() const {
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
    const Clock::time_point now = Clock::now();
    Clock::time_point oldest = now;
    for (const auto& since : handlers_since_) {
        oldest = std::min(oldest, since.load(std::memory_order_relaxed));
    }
    health.longest_handler = std::chrono::duration_cast<Duration>(now - oldest);
    return health;
}

void HealthTracker::add_to(Metrics& metrics) const {
    metrics.health = health();
    metrics.breaker = retries_->breaker_state();
    metrics.retries = retries_->retries();
    const std::lock_guard lock{mutex_};
    metrics.reconnects = reconnects_;
}

void HealthTracker::on_connection_change(ConnectionChange change, const ConnectionEvent& event) {
    const bool refused = change == ConnectionChange::refused;
    const bool attempt_failed = refused || change == ConnectionChange::unreachable;
    Link& link = links_.at(static_cast<std::size_t>(event.direction));
    link.wanted = attempt_failed || change == ConnectionChange::lost;
    if (link.wanted) { // repeated wrong logins can lock an account
        reconnect_after(std::chrono::seconds{refused ? 5 : 1});
    }
    if (refused && !link.was_refused) {
        events_->connection_changed(change, event, false);
    }
    link.was_refused = refused;
    if (attempt_failed) {
        return;
    }
    const std::optional<std::string> blocked =
        change == ConnectionChange::blocked ? std::optional{event.reason} : std::nullopt;
    bool reconnected = false;
    {
        const std::lock_guard lock{mutex_};
        reconnected = change == ConnectionChange::connected && link.was_lost;
        reconnects_ += reconnected ? 1 : 0;
        link.up = change != ConnectionChange::lost;
        link.was_lost = !link.up;
        link.blocked = blocked;
    }
    events_->connection_changed(change, event, reconnected);
    if (event.direction == Direction::publishing && on_blocked_) {
        on_blocked_(blocked);
    }
}

/// Without it, a service that gets no traffic while `health()` says it is disconnected would never be ready again.
/// The pause leaves the first attempts to the calls, which follow the retry options.
void HealthTracker::reconnect_after(Duration least) {
    const auto pause = std::chrono::duration_cast<Duration>(least * (1 + random_fraction()));
    reconnect_timer_.set(deadline_after(pause), [this, least] {
        if (retries_->breaker_state() == CircuitState::open) {
            reconnect_after(least);
            return;
        }
        for (const Direction direction : {Direction::publishing, Direction::consuming}) {
            if (std::exchange(links_.at(static_cast<std::size_t>(direction)).wanted, false)) {
                session_->connection(direction).connect_ahead();
            }
        }
    });
}

} // namespace consoomer::detail
