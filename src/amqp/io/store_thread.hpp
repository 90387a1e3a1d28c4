#pragma once

#include "common/callback_thread.hpp"
#include "event_loop.hpp"

#include <mutex>
#include <optional>
#include <stop_token>

namespace consoomer::detail {

/// Makes calls to a claim check's store, which block, on a thread that lives only while there are some. They run in
/// order, and each reports on the loop. Thread-safe.
class StoreThread {
public:
    /// It must own what it touches, since it may outlive the transport.
    using Call = std::function<void(const std::stop_token&)>;
    /// Gets what the call threw.
    using Done = std::function<void(std::optional<ErrorValue>)>;

    explicit StoreThread(EventLoop& loop) : link_{std::make_shared<Link>(loop)} {}
    StoreThread(const StoreThread&) = delete;
    StoreThread& operator=(const StoreThread&) = delete;
    ~StoreThread();

    /// Never blocks. Throws if no thread can be started, or too many calls wait.
    void start(Call call, Done done);
    /// On the loop: stops the calls so far. None of them reports afterwards.
    void cancel();
    /// From off the loop: waits for the thread to end.
    void await_idle(Clock::time_point deadline, const std::stop_token& stop) { thread_.await_idle(deadline, stop); }

private:
    struct Link {
        explicit Link(EventLoop& its_loop) : loop{&its_loop} {}

        std::mutex mutex;
        /// Null once it may be gone.
        EventLoop* loop;
        std::stop_source calls{std::nostopstate};
    };

    std::shared_ptr<Link> link_;
    CallbackThread thread_{"consoomer-store"};
};

} // namespace consoomer::detail
