#pragma once

#include <consoomer/detail/protocol/classify.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>
#include <consoomer/options.hpp>

#include <cstddef>
#include <functional>
#include <stop_token>
#include <string>
#include <utility>

namespace consoomer {

namespace detail {

/// Uniform in [0, 1), from the system's entropy.
CONSOOMER_API double random_fraction();

/// False if `stop` ended the sleep.
CONSOOMER_API bool sleep_unless_stopped(Duration pause, const std::stop_token& stop);

} // namespace detail

/// Runs an operation of yours again when it fails with a retryable `Error`. It never changes, so it is thread-safe if
/// the functions that you give it are.
class RetryPolicy {
public:
    /// Returns a random number from 0 up to, but not including, 1.
    using Random = std::function<double()>;
    /// Sleeps, and returns false if the stop token ended the sleep early.
    using Sleep = std::function<bool(Duration, const std::stop_token&)>;

    /// Throws `InvalidArgument` if the count is zero or a delay is negative. It ignores `options.enabled` and
    /// `options.circuit_breaker`, which are for a transport.
    explicit RetryPolicy(const RetryOptions& options = {}, Random random = detail::random_fraction,
                         Sleep sleep = detail::sleep_unless_stopped)
        : options_{options}, random_{std::move(random)}, sleep_{std::move(sleep)} {
        if (options.count == 0 || options.delay < Duration::zero() || options.max_delay < Duration::zero()) {
            throw InvalidArgument{"a retry policy needs a count of at least 1, and delays that are not negative"};
        }
    }

    /// The pause that follows the given number of failed attempts, counted from 1. It never exceeds `max_delay`.
    [[nodiscard]] Duration delay_after(std::size_t failures) const {
        const auto cap = static_cast<double>(options_.max_delay.count());
        auto pause = static_cast<double>(options_.delay.count());
        for (std::size_t i = 1; options_.backoff && i < failures && pause > 0 && pause < 2 * cap; ++i) {
            pause *= 2;
        }
        if (options_.jitter) {
            pause *= 0.75 + (random_() / 2);
        }
        return pause < cap ? Duration{static_cast<Duration::rep>(pause)} : options_.max_delay;
    }

    /// Runs `operation` until it succeeds, and returns its result. It sleeps between attempts. Any exception but a
    /// retryable `Error` passes through at once. Throws `RetryExhausted` after the last attempt, and `Cancelled` if
    /// `stop` is requested.
    template <class Operation>
    decltype(auto) run(Operation&& operation, const std::stop_token& stop = {}) const {
        bool may_have_arrived = false;
        for (std::size_t attempt = 1;; ++attempt) {
            try {
                return operation();
            } catch (const Error& error) {
                if (!detail::is_failed_attempt(std::current_exception())) {
                    throw;
                }
                may_have_arrived = may_have_arrived || error.may_have_arrived();
                if (attempt >= options_.count) {
                    throw RetryExhausted{"gave up after " + std::to_string(attempt) + " attempts: " + error.what(),
                                         std::current_exception(),
                                         {.retryable = true, .may_have_arrived = may_have_arrived}};
                }
                if (!sleep_(delay_after(attempt), stop)) {
                    throw Cancelled{std::string{"stopped while waiting to retry after: "} + error.what(),
                                    {.may_have_arrived = may_have_arrived}};
                }
            }
        }
    }

private:
    RetryOptions options_;
    Random random_;
    Sleep sleep_;
};

} // namespace consoomer
