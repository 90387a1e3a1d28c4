#include "message_source.hpp"

#include <algorithm>

namespace consoomer::detail::messaging {

void add_health(Health& sum, const Health& part) {
    if (part.blocked) {
        sum.blocked = true;
        sum.blocked_reason = part.blocked_reason;
    }
    sum.last_activity = std::max(sum.last_activity, part.last_activity);
}

void add_deliveries(Metrics& sum, const Metrics& part) {
    for (const auto counter : {&Metrics::received, &Metrics::acked, &Metrics::rejected, &Metrics::requeued,
                               &Metrics::poisoned, &Metrics::retries, &Metrics::reconnects}) {
        sum.*counter += part.*counter;
    }
    sum.breaker = sum.breaker == CircuitState::closed ? part.breaker : sum.breaker;
    add_health(sum.health, part.health);
}

Metrics MessageSource::metrics() const {
    const std::lock_guard lock{mutex_};
    Metrics metrics = backend_->metrics();
    add_deliveries(metrics, of_earlier_backends_);
    return metrics;
}

void MessageSource::requeue(const Envelope& envelope) {
    while_open([&] {
        if (settings_.returns_by_closing && withdrawn()) {
            const std::lock_guard lock{mutex_};
            kept_.push_back(envelope);
        } else {
            backend_->requeue(envelope);
        }
    });
}

void MessageSource::close(const std::stop_token& cut_short) {
    std::vector<Envelope> kept;
    {
        const std::lock_guard closing{gate_};
        closed_ = true;
        const std::lock_guard lock{mutex_};
        kept.swap(kept_);
    }
    backend_->close(cut_short);
}

void MessageSource::reopen() {
    std::unique_ptr<Backend> other = settings_.open();
    const std::lock_guard opening{gate_};
    const std::lock_guard lock{mutex_};
    add_deliveries(of_earlier_backends_, backend_->metrics());
    of_earlier_backends_.health.blocked = false;
    of_earlier_backends_.breaker = CircuitState::closed;
    backend_.swap(other);
    closed_ = false;
}

} // namespace consoomer::detail::messaging
