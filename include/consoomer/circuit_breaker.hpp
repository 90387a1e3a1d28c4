#pragma once

#include <consoomer/detail/protocol/classify.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/options.hpp>

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

namespace consoomer {

/// A `closed` breaker lets all calls through, an `open` one none, and a `half_open` one a single trial call at a time.
enum class CircuitState { closed, open, half_open };

/// Stops calls to a service that keeps failing. After a while it lets one trial call, a probe, through at a time, to
/// find out whether the service is back. It is thread-safe and never blocks.
class CircuitBreaker {
public:
    using Now = std::function<Clock::time_point()>;

    /// How an attempt ended. Use `ignored` if it says nothing about the service's health.
    enum class Outcome { success, failure, ignored };

    /// Permission for one attempt. Pass it to `record` when the attempt has ended.
    struct Ticket {
        bool probe = false;
    };

    /// Throws `InvalidArgument` if a threshold is zero. It ignores `options.enabled`, which is a transport's switch.
    explicit CircuitBreaker(const CircuitBreakerOptions& options = {}, Now now = Clock::now)
        : options_{options}, now_{std::move(now)} {
        if (options.threshold == 0 || options.success_threshold == 0) {
            throw InvalidArgument{"a circuit breaker's threshold and success_threshold must be at least 1"};
        }
    }

    /// Runs `operation` and returns its result. If the breaker is open, it throws `CircuitOpen` instead. What the
    /// operation throws passes through, and counts as a failure only if it is a retryable `Error`.
    template <class Operation>
    decltype(auto) run(Operation&& operation) {
        /// Asks for permission, for an attempt that cannot be wrapped in `run`. It returns nothing while the breaker is
        /// open or another probe is running.
        const std::optional<Ticket> ticket = admit();
        if (!ticket) {
            throw CircuitOpen{"the circuit breaker is open after repeated failures; try again after its timeout"};
        }
        struct Recorder {
            CircuitBreaker* breaker;
            Ticket ticket;
            Outcome outcome;
            ~Recorder() { breaker->record(ticket, outcome); }
        } recorder{this, *ticket, Outcome::success};
        try {
            return std::forward<Operation>(operation)();
        } catch (...) {
            recorder.outcome =
                detail::is_failed_attempt(std::current_exception()) ? Outcome::failure : Outcome::ignored;
            throw;
        }
    }

    /// For attempts that end elsewhere: a ticket, or nothing while the breaker is open or a probe is out.
    [[nodiscard]] std::optional<Ticket> admit() {
        const std::lock_guard lock{mutex_};
        const CircuitState state = current_state();
        if (state == CircuitState::closed) {
            return Ticket{};
        }
        if (state == CircuitState::open || std::exchange(probing_, true)) {
            return std::nullopt;
        }
        return Ticket{.probe = true};
    }

    /// Reports how an attempt ended. Call it once for each ticket. Once the breaker has opened, only probes count.
    void record(Ticket ticket, Outcome outcome) {
        const std::lock_guard lock{mutex_};
        probing_ = probing_ && !ticket.probe;
        if (outcome == Outcome::ignored || (opened_ && !ticket.probe)) {
            return;
        }
        if (outcome == Outcome::success) {
            failures_ = 0;
            if (opened_ && ++successes_ >= options_.success_threshold) {
                opened_ = false;
            }
        } else if (opened_ || ++failures_ >= options_.threshold) {
            opened_ = true;
            successes_ = 0;
            probe_from_ = detail::deadline_after(options_.timeout, now_());
        }
    }

    [[nodiscard]] CircuitState state() const {
        const std::lock_guard lock{mutex_};
        return current_state();
    }

private:
    [[nodiscard]] CircuitState current_state() const {
        if (!opened_) {
            return CircuitState::closed;
        }
        return now_() < probe_from_ ? CircuitState::open : CircuitState::half_open;
    }

    CircuitBreakerOptions options_;
    Now now_;
    mutable std::mutex mutex_;
    bool opened_ = false;
    bool probing_ = false;
    std::size_t failures_ = 0;
    std::size_t successes_ = 0;
    Clock::time_point probe_from_;
};

} // namespace consoomer
