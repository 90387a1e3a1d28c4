#pragma once

#include "event_dispatcher.hpp"
#include "retry_control.hpp"
#include "session.hpp"

#include <consoomer/metrics.hpp>

#include <array>
#include <list>
#include <mutex>

namespace consoomer::detail {

/// Follows the connections that a transport uses, and opens a lost one again when no call does.
class HealthTracker final : ConnectionObserver {
public:
    /// Shows in `health()` for how long one thread has been in a handler.
    class HandlerStopwatch {
    public:
        explicit HandlerStopwatch(HealthTracker& tracker);
        HandlerStopwatch(const HandlerStopwatch&) = delete;
        HandlerStopwatch& operator=(const HandlerStopwatch&) = delete;
        ~HandlerStopwatch();

        void start(Clock::time_point now) noexcept { since_->store(now, std::memory_order_relaxed); }
        void stop() noexcept { start(Clock::time_point::max()); }

    private:
        HealthTracker* tracker_;
        std::list<std::atomic<Clock::time_point>>::iterator since_;
    };

    HealthTracker(Session& session, const RetryControl& retries, EventDispatcher& events)
        : session_{&session}, retries_{&retries}, events_{&events}, reconnect_timer_{session.loop()} {}

    // On the loop.
    void observe(Direction direction);
    void stop_observing();
    /// Who hears, with the reason, when the publishing connection is blocked, and with none when that ends.
    void on_blocked(std::function<void(const std::optional<std::string>&)> callback) {
        on_blocked_ = std::move(callback);
    }

    // From any thread.
    void message_moved(Clock::time_point now) noexcept { last_activity_.store(now, std::memory_order_relaxed); }
    [[nodiscard]] Health health() const;
    void add_to(Metrics& metrics) const;

private:
    struct Link {
        // On the loop.
        bool observed = false;
        /// It is down, and is to be opened again in the background.
        bool wanted = false;
        bool was_refused = false;

        // Under the mutex.
        bool up = false;
        bool was_lost = false;
        std::optional<std::string> blocked;
    };

    void on_connection_change(ConnectionChange change, const ConnectionEvent& event) override;
    void reconnect_after(Duration least);

    Session* session_;
    const RetryControl* retries_;
    EventDispatcher* events_;
    Timer reconnect_timer_;
    std::function<void(const std::optional<std::string>&)> on_blocked_;
    std::atomic<Clock::time_point> last_activity_{Clock::time_point::min()};
    mutable std::mutex mutex_;
    /// By direction.
    std::array<Link, 2> links_;
    std::uint64_t reconnects_ = 0;
    std::list<std::atomic<Clock::time_point>> handlers_since_;
};

} // namespace consoomer::detail
