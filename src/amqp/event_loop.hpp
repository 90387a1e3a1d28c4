#pragma once

#include <consoomer/duration.hpp>

#include <functional>
#include <memory>

namespace consoomer::detail {

using Task = std::function<void()>;

/// The I/O thread, started on first use, and the only door to Asio.
///
/// Every task and callback runs under one lock. Whoever holds that lock is "on the loop" and may touch connections,
/// channels and timers; a calling thread can take it too, which saves waking the I/O thread.
class EventLoop {
public:
    EventLoop();
    EventLoop(const EventLoop&) = delete;
    EventLoop& operator=(const EventLoop&) = delete;
    ~EventLoop();

    /// From any thread: runs `task` on the I/O thread, unless the loop has been stopped.
    void post(Task task);
    /// From off the loop: runs `task` here if the loop is free, and else posts it. Never blocks.
    void dispatch(Task task);
    /// From off the loop: runs `task` here, once the loop is free.
    void run(const Task& task);

    /// On the loop: runs `task` before the lock is released.
    void defer(Task task);
    /// On the loop.
    [[nodiscard]] bool on_io_thread() const noexcept;

    /// From off the loop: ends the thread.
    void stop();

private:
    friend class Timer;
    friend class SocketWatch;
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

/// Owns a socket and says when it is ready. For use on the loop; no callback runs once it is destroyed.
class SocketWatch {
public:
    SocketWatch(EventLoop& loop, int socket, Task readable, Task writable);
    SocketWatch(const SocketWatch&) = delete;
    SocketWatch& operator=(const SocketWatch&) = delete;
    ~SocketWatch();

    /// Each asks for one call.
    void await_readable();
    void await_writable();

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace consoomer::detail
