#pragma once

#include "schema.hpp"

#include "sql/queue/outage.hpp"

#include "messenger/worker/stoppable_thread.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace consoomer::sql::detail {

using consoomer::detail::messaging::StoppableThread;

/// The right to be the active relay: one row that its holder keeps renewing, and that others may take once it has
/// lapsed. Unlike a session's lock, it works through a transaction pooler, and lapses if its holder freezes or is cut
/// off. It has a thread and a connection of its own, so that waiting for the broker does not cost it. Thread-safe.
class Lease {
public:
    static constexpr std::chrono::milliseconds lifetime{3000};

    /// Starts to contend for it.
    Lease(const Options& outbox, const Log& log);
    /// Hands it over, within `lifetime`.
    ~Lease() = default;

    /// By our own clock, which ends it no later than the database's does.
    [[nodiscard]] bool held() const noexcept { return Clock::now() < held_until_.load(); }
    /// Returns `held()`, once that is true or at the deadline; the first attempt is always awaited. If it is false and
    /// the last attempt failed, it throws that error.
    bool wait(Clock::time_point deadline, const std::stop_token& stop);

private:
    void keep(const std::stop_token& stop);
    bool take_or_renew(const std::stop_token& stop);
    void release() noexcept;

    Options options_;
    std::string holder_;
    std::unique_ptr<Connection> connection_;
    std::atomic<Clock::time_point> held_until_{Clock::time_point::min()};
    std::mutex mutex_;
    std::condition_variable changed_;
    bool attempted_ = false;
    std::optional<Outage> outage_;
    StoppableThread thread_;
};

} // namespace consoomer::sql::detail
