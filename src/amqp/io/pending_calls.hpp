#pragma once

#include "completion.hpp"

#include <consoomer/callback.hpp>

#include <deque>
#include <list>
#include <mutex>

namespace consoomer::detail {

class PendingCalls; // NOLINT(cppcoreguidelines-virtual-class-destructor): it is final

/// A call that goes through several steps on the loop, or has a deadline there. All its methods are for the loop.
class PendingCall {
public:
    PendingCall(EventLoop& loop, Callback done) : timer_{loop}, done_{std::move(done)} {}
    PendingCall(const PendingCall&) = delete;
    PendingCall& operator=(const PendingCall&) = delete;
    virtual ~PendingCall() = default;

    virtual void begin() = 0;
    /// Ends it early, perhaps before it has begun.
    virtual void abort(const ErrorValue& reason) { end(reason.exception()); }
    virtual void on_loop_failed(const ErrorValue& failure) { abort(failure); }

protected:
    /// The call lives on until the loop's lock is released.
    void end(std::exception_ptr failure);
    /// It is cancelled when the call ends.
    [[nodiscard]] Timer& timer() noexcept { return timer_; }

private:
    friend class PendingCalls;

    Timer timer_;
    Callback done_;
    std::exception_ptr failure_;
    PendingCalls* owner_ = nullptr;
    std::list<std::shared_ptr<PendingCall>>::iterator place_;
    bool ended_ = false;
};

/// Brings a transport's calls onto the loop, in order, and sees that each ends: by itself, when it is cancelled, when
/// the loop fails or when the transport closes.
class PendingCalls final : public LoopFailureListener, public std::enable_shared_from_this<PendingCalls> {
public:
    /// From off the loop.
    explicit PendingCalls(EventLoop& loop);

    /// From any thread, without waiting. Throws `Closed`, or what `EventLoop::start` does.
    Canceller begin(std::shared_ptr<PendingCall> call);
    /// The same for a call that only succeeds after a pause.
    Canceller begin_pause(Duration pause, Callback done);

    /// From off the loop: ends every call with `Closed`, and refuses later ones.
    void close();

private:
    friend class PendingCall;

    void cancel(const std::weak_ptr<PendingCall>& call);
    void begin_new_calls();
    [[nodiscard]] std::vector<std::shared_ptr<PendingCall>> open_calls();
    void on_loop_failed(const ErrorValue& failure) override;

    EventLoop* loop_;
    std::mutex mutex_;
    std::list<std::shared_ptr<PendingCall>> open_;
    std::deque<std::shared_ptr<PendingCall>> new_;
    bool closed_ = false;
};

} // namespace consoomer::detail
