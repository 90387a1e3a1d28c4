#pragma once

#include "common/waiting.hpp"
#include "event_loop.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

namespace consoomer::detail {

/// A condition variable for what the loop brings about. A thread that waits on it polls the loop if it gets the turn.
class LoopCondition {
public:
    explicit LoopCondition(EventLoop& loop) noexcept : loop_{&loop} {}

    /// After a change that was made under the waiters' mutex.
    void notify_all() {
        changed_.notify_all();
        if (const std::thread::id poller = poller_.load();
            poller != std::thread::id{} && poller != std::this_thread::get_id()) {
            loop_->interrupt();
        }
    }

    /// From off the loop: waits for `done()`, and says whether it holds.
    template <class Predicate>
    bool wait(std::unique_lock<std::mutex>& lock, Clock::time_point deadline, const std::stop_token& stop,
              Predicate done) {
        if (done() || stop.stop_requested() || (deadline != never && Clock::now() >= deadline)) {
            return done();
        }
        lock.unlock();
        const EventLoop::Turn turn{*loop_};
        lock.lock();
        if (turn.granted()) {
            const std::stop_callback wake{stop, [this] { loop_->interrupt(); }};
            const Polling polling{poller_};
            for (bool go_on = true; go_on && !done() && !stop.stop_requested();) {
                lock.unlock();
                go_on = turn.run_one(deadline);
                lock.lock();
            }
        }
        return wait_for(lock, changed_, deadline, stop, done);
    }

private:
    class Polling {
    public:
        explicit Polling(std::atomic<std::thread::id>& poller) noexcept : poller_{&poller} {
            *poller_ = std::this_thread::get_id();
        }
        Polling(const Polling&) = delete;
        Polling& operator=(const Polling&) = delete;
        ~Polling() { *poller_ = std::thread::id{}; }

    private:
        std::atomic<std::thread::id>* poller_;
    };

    EventLoop* loop_;
    std::condition_variable changed_;
    /// The waiter that is in the loop's wait instead of ours.
    std::atomic<std::thread::id> poller_;
};

} // namespace consoomer::detail
