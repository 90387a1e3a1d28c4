#pragma once

#include "amqp/protocol/error_value.hpp"

#include "common/log.hpp"
#include <consoomer/duration.hpp>

#include <exception>
#include <functional>
#include <memory>

namespace consoomer::detail {

using Task = std::function<void()>;

/// Hears when a task on the loop has thrown, as for lack of memory. Any object on the loop may then be half changed.
class LoopFailureListener {
public:
    /// Forgets its channels and timers, and ends with `failure` whatever others wait for. It may be called again.
    virtual void on_loop_failed(const ErrorValue& failure) = 0;

protected:
    ~LoopFailureListener() = default;
};

/// The I/O thread, started on first use.
///
/// Every task runs under one lock. Whoever holds that lock is "on the loop" and may touch connections, channels and
/// timers; a calling thread can take it too, which saves waking the I/O thread. To get work there:
///
/// | Use | When |
/// |---|---|
/// | `post` | As a rule |
/// | `try_run` | For each message, where a thread switch would cost more than the work. If it fails, `post` |
/// | `run` | To start or close something, where the caller needs the effect before it goes on |
/// | `defer` | From the loop, for what must follow the present task |
class EventLoop {
public:
    /// Held by a calling thread while it waits for the loop. See `PollArbiter`.
    class Turn {
    public:
        explicit Turn(EventLoop& loop);
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn();

        /// If so, nothing happens unless this thread calls `run_one`.
        [[nodiscard]] bool granted() const noexcept { return granted_; }
        /// Waits for one task, callback or interrupt. False at the deadline, or if the loop has been stopped.
        [[nodiscard]] bool run_one(Clock::time_point deadline) const;

    private:
        EventLoop* loop_;
        bool granted_;
    };

    explicit EventLoop(Log log = Log{nullptr});
    EventLoop(const EventLoop&) = delete;
    EventLoop& operator=(const EventLoop&) = delete;
    ~EventLoop();

    /// From any thread: starts the I/O thread if need be. Throws `ConnectionError` if the process is out of threads or
    /// file descriptors. A call that will wait for the loop comes here first, before it changes anything.
    void start();
    /// Whether the loop was started before a fork whose child this is. The thread is then gone, locks may be held for
    /// ever, and the sockets are the parent's.
    [[nodiscard]] bool is_in_forked_child() const noexcept;

    /// From any thread: runs `task` on the polling thread, unless the loop has been stopped.
    void post(Task task);
    /// From off the loop: runs `task` here, once the loop is free.
    void run(const Task& task);
    /// From off the loop: runs `task` here if the loop is free, and says whether it was. With `gather`, more is about
    /// to follow, so what it writes is posted.
    bool try_run(const Task& task, bool gather = false);
    /// On the loop: runs `task` before the lock is released.
    void defer(Task task);
    /// On the loop: runs `completion` once the lock is released. If this throws, it is left with the caller.
    void complete(Task&& completion);

    /// Whether this thread is in a completion of any loop, which may be holding up the thread that polls.
    [[nodiscard]] static bool is_in_completion() noexcept;
    /// Throws `InvalidArgument` if so. A blocking call comes here first, before it changes anything.
    static void require_right_to_wait();

    /// From off the loop: does here what is ready now, if this thread gets the turn.
    void poll_ready();
    /// From off the loop: if this thread gets the turn, sleeps with it until `time`, so that what arrives meanwhile
    /// wakes nobody. Whether it slept.
    bool pause_until(Clock::time_point time);
    /// From any thread: makes the polling thread return from its wait.
    void interrupt() noexcept;

    /// From any thread: between these only the I/O thread polls. They nest.
    void reserve_for_io_thread();
    void unreserve();

    [[nodiscard]] const Log& log() const noexcept;

    /// On the loop: whether writes are to be posted instead of made now, since more is about to follow.
    [[nodiscard]] bool is_gathering() const noexcept;
    /// On the loop.
    [[nodiscard]] bool on_io_thread() const noexcept;

    /// On the loop. Listeners hear in the order in which they were added.
    void add_listener(LoopFailureListener& listener);
    void remove_listener(LoopFailureListener& listener) noexcept;
    /// On the loop, for code that may not throw: acts, once the task ends, as if the task had thrown this.
    void fail(std::exception_ptr error) noexcept;

    /// From off the loop: ends the thread.
    void stop();

private:
    friend class Timer;
    friend class TcpSocket;
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

/// For use on the loop. It may be destroyed anywhere once it is cancelled.
class Timer {
public:
    explicit Timer(EventLoop& loop) noexcept : loop_{&loop} {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { cancel(); }

    /// Replaces an earlier setting. The end of time is no setting.
    void set(Clock::time_point when, Task task);
    /// Like `set`, unless it is set for that time or earlier already.
    void set_by(Clock::time_point when, Task task);
    void cancel() noexcept;
    [[nodiscard]] bool is_set() const noexcept { return wait_ != nullptr; }

private:
    struct Wait;
    EventLoop* loop_;
    std::shared_ptr<Wait> wait_;
};

} // namespace consoomer::detail
