#pragma once

#include "common/waiting.hpp"
#include "health_tracker.hpp"
#include "pending_calls.hpp"
#include "store_thread.hpp"

#include <array>

namespace consoomer::detail {

class ClaimCheck;

/// What the parts of one transport share. Envelopes and confirmations can keep it alive after the transport has gone.
class TransportCore {
public:
    explicit TransportCore(Options validated);

    [[nodiscard]] const Options& options() const noexcept { return options_; }
    [[nodiscard]] const Log& log() const noexcept { return log_; }
    [[nodiscard]] EventLoop& loop() const noexcept { return session_->loop(); }
    [[nodiscard]] RetryControl& retries() noexcept { return retries_; }
    [[nodiscard]] EventDispatcher& events() noexcept { return events_; }
    [[nodiscard]] HealthTracker& health() noexcept { return health_; }
    [[nodiscard]] PendingCalls& calls() noexcept { return *calls_; }

    /// Null without one.
    [[nodiscard]] const std::shared_ptr<const ClaimCheck>& claim_check() const noexcept { return claim_check_; }
    /// Each has a thread of its own, so that none waits for another.
    [[nodiscard]] StoreThread& send_stores() noexcept { return store_threads_[0]; }
    [[nodiscard]] StoreThread& delivery_loads() noexcept { return store_threads_[1]; }
    [[nodiscard]] StoreThread& reply_loads() noexcept { return store_threads_[2]; }

    [[nodiscard]] bool is_in_forked_child() const noexcept { return loop().is_in_forked_child(); }
    /// Throws `Closed` in the child of a fork.
    void require_own_process() const;

    /// On the loop.
    [[nodiscard]] std::shared_ptr<Channel> open_channel(Direction direction, ChannelListener& listener);

    /// Stopped once `close()` has begun.
    [[nodiscard]] std::stop_token closing() const noexcept { return closing_.get_token(); }
    /// False if it had begun already.
    bool begin_closing() noexcept { return closing_.request_stop(); }
    /// From off the loop, once every channel has been closed.
    void disconnect(Clock::time_point deadline, const std::stop_token& stop);

private:
    Options options_;
    Log log_{options_.logger};
    std::shared_ptr<const ClaimCheck> claim_check_;
    std::shared_ptr<Session> session_ = Session::join(options_, log_);
    std::stop_source closing_;
    RetryControl retries_{options_.retry, closing()};
    EventDispatcher events_{options_, log_};
    HealthTracker health_{*session_, retries_, events_};
    std::shared_ptr<PendingCalls> calls_ = std::make_shared<PendingCalls>(loop());
    std::array<StoreThread, 3> store_threads_{StoreThread{loop()}, StoreThread{loop()}, StoreThread{loop()}};
};

} // namespace consoomer::detail
