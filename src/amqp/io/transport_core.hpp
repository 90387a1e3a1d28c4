#pragma once

#include "amqp/protocol/error_value.hpp"
#include "channel.hpp"
#include "common/callback_thread.hpp"
#include "common/waiting.hpp"
#include "connection.hpp"
#include "session.hpp"

#include "common/log.hpp"
#include <consoomer/circuit_breaker.hpp>
#include <consoomer/metrics.hpp>
#include <consoomer/options.hpp>
#include <consoomer/retry_policy.hpp>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

namespace consoomer::detail {

/// What the parts of one transport share: options, log, events, retries, and the way to its connections.
/// Envelopes and confirmations can keep it alive after the transport has gone.
class TransportCore final : public std::enable_shared_from_this<TransportCore>, ConnectionObserver {
public:
    explicit TransportCore(Options validated);

    [[nodiscard]] const Options& options() const noexcept { return options_; }
    [[nodiscard]] const Log& log() const noexcept { return log_; }
    [[nodiscard]] EventLoop& loop() const noexcept { return session_->loop(); }
    [[nodiscard]] bool is_in_forked_child() const noexcept { return loop().is_in_forked_child(); }
    /// Throws `Closed` in the child of a fork.
    void require_own_process() const;

    /// Stopped once `close()` has begun.
    [[nodiscard]] std::stop_token closing() const noexcept { return closing_.get_token(); }
    /// False if it had begun already.
    bool begin_closing() noexcept { return closing_.request_stop(); }
    /// From off the loop, once every channel has been closed.
    void disconnect(Clock::time_point deadline, const std::stop_token& stop);
    /// Lets the event callbacks and the logger finish.
    void finish_closing(Clock::time_point deadline, const std::stop_token& stop);
    /// Throws `Closed` or `Cancelled`, for a wait that one of the two ended.
    [[noreturn]] void raise_interrupted() const;

    /// On the loop.
    [[nodiscard]] std::shared_ptr<Channel> open_channel(Direction direction, ChannelListener& listener);
    /// On the loop: who hears, with the reason, when the publishing connection is blocked, and with none when it ends.
    void on_blocked(std::function<void(const std::optional<std::string>&)> callback) {
        on_blocked_ = std::move(callback);
    }

    void report_failed_send(Envelope envelope, const ErrorValue& failure);

    /// Nothing while the circuit breaker refuses.
    [[nodiscard]] std::optional<CircuitBreaker::Ticket> admit();
    void record(CircuitBreaker::Ticket ticket, CircuitBreaker::Outcome outcome);
    /// As a success if there is no failure, and as a failure if a retry could help.
    void record(CircuitBreaker::Ticket ticket, const std::optional<ErrorValue>& failure);
    [[nodiscard]] CircuitState breaker_state() const;

    [[nodiscard]] const RetryPolicy& retry_policy() const noexcept { return retry_policy_; }
    void count_retry() noexcept { retries_.fetch_add(1, std::memory_order_relaxed); }

    /// From off the loop: runs `attempt` once, or as often as the `retry` options say.
    void with_retries(const std::function<void()>& attempt, const std::stop_token& stop);

    void message_moved(Clock::time_point now) noexcept { last_activity_.store(now, std::memory_order_relaxed); }
    [[nodiscard]] Health health() const;
    void add_to(Metrics& metrics) const;

private:
    struct Link {
        /// On the loop.
        bool observed = false;
        /// On the loop: it is down, and is to be opened again in the background.
        bool wanted = false;
        bool up = false;
        bool was_lost = false;
        std::optional<std::string> blocked;
    };

    void on_connection_change(ConnectionChange change, const ConnectionEvent& event) override;
    void reconnect_later();
    void post_event(std::function<void()> callback);
    void announce(ConnectionChange change, const ConnectionEvent& event, bool reconnected);

    Options options_;
    Log log_;
    std::shared_ptr<Session> session_;
    RetryPolicy retry_policy_;
    std::optional<CircuitBreaker> breaker_;
    std::stop_source closing_;
    CallbackThread events_{"consoomer-event"};
    std::atomic<bool> dropping_events_{false};
    /// On the loop.
    Timer reconnect_timer_;
    std::function<void(const std::optional<std::string>&)> on_blocked_;
    std::atomic<std::uint64_t> retries_{0};
    std::atomic<Clock::time_point> last_activity_{Clock::time_point::min()};

    mutable std::mutex mutex_;
    /// By direction.
    std::array<Link, 2> links_;
    std::uint64_t reconnects_ = 0;
};

} // namespace consoomer::detail
