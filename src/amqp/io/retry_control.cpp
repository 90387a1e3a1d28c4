#include "retry_control.hpp"

#include "common/waiting.hpp"

namespace consoomer::detail {

RetryControl::RetryControl(const RetryOptions& options, std::stop_token closing)
    : enabled_{options.enabled}, most_attempts_{options.count}, policy_{options}, closing_{std::move(closing)} {
    if (options.circuit_breaker.enabled) {
        breaker_.emplace(options.circuit_breaker);
    }
}

std::optional<CircuitBreaker::Ticket> RetryControl::admit() {
    return breaker_ ? breaker_->admit() : CircuitBreaker::Ticket{};
}

void RetryControl::record(CircuitBreaker::Ticket ticket, CircuitBreaker::Outcome outcome) {
    if (breaker_) {
        breaker_->record(ticket, outcome);
    }
}

void RetryControl::record(CircuitBreaker::Ticket ticket, const std::optional<ErrorValue>& failure) {
    using Outcome = CircuitBreaker::Outcome;
    if (!failure) {
        record(ticket, Outcome::success);
    } else {
        record(ticket, failure->retryable ? Outcome::failure : Outcome::ignored);
    }
}

CircuitState RetryControl::breaker_state() const {
    return breaker_ ? breaker_->state() : CircuitState::closed;
}

RetryControl::Decision RetryControl::after_failure(const ErrorValue& failure, std::size_t attempts) {
    if (!enabled_ || !is_failed_attempt(failure.exception())) {
        return {.failure = failure};
    }
    if (attempts >= most_attempts_) {
        return {.failure = ErrorValue::exhausted(failure, attempts)};
    }
    count_retry();
    return {.pause = policy_.delay_after(attempts)};
}

void RetryControl::run(const std::function<void()>& attempt, const std::stop_token& stop) {
    if (!enabled_) {
        attempt();
        return;
    }
    const EitherStop interrupted{stop, closing_};
    bool first = true;
    try {
        policy_.run(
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

void RetryControl::raise_interrupted() const {
    (closing_.stop_requested() ? ErrorValue::closed() : ErrorValue::cancelled()).raise();
}

} // namespace consoomer::detail
