#pragma once

#include "amqp/protocol/error_value.hpp"

#include <consoomer/circuit_breaker.hpp>
#include <consoomer/retry_policy.hpp>

#include <atomic>

namespace consoomer::detail {

/// A transport's retry policy and circuit breaker, which all its attempts go through. Thread-safe.
class RetryControl {
public:
    /// What follows a failed attempt: the failure that ends the call, or else a pause and another attempt.
    struct Decision {
        std::optional<ErrorValue> failure{};
        Duration pause{0};
    };

    /// `closing` ends the pauses between attempts.
    RetryControl(const RetryOptions& options, std::stop_token closing);

    /// Nothing while the circuit breaker refuses.
    [[nodiscard]] std::optional<CircuitBreaker::Ticket> admit();
    void record(CircuitBreaker::Ticket ticket, CircuitBreaker::Outcome outcome);
    /// As a success if there is no failure, and as a failure if a retry could help.
    void record(CircuitBreaker::Ticket ticket, const std::optional<ErrorValue>& failure);
    [[nodiscard]] CircuitState breaker_state() const;

    [[nodiscard]] const RetryPolicy& policy() const noexcept { return policy_; }
    void count_retry() noexcept { ++retries_; }
    [[nodiscard]] std::uint64_t retries() const noexcept { return retries_; }

    /// `attempts` includes the one that has failed.
    [[nodiscard]] Decision after_failure(const ErrorValue& failure, std::size_t attempts);

    /// From off the loop: runs `attempt` once, or as often as the `retry` options say.
    void run(const std::function<void()>& attempt, const std::stop_token& stop);
    /// Throws `Closed` or `Cancelled`, for a wait that one of the two ended.
    [[noreturn]] void raise_interrupted() const;

private:
    bool enabled_;
    std::size_t most_attempts_;
    RetryPolicy policy_;
    std::optional<CircuitBreaker> breaker_;
    std::stop_token closing_;
    std::atomic<std::uint64_t> retries_{0};
};

} // namespace consoomer::detail
