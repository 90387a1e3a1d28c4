#pragma once

#include "event_count.hpp"
#include "handler_slot.hpp"
#include "worker_state.hpp"

#include <atomic>
#include <functional>
#include <list>
#include <thread>

namespace consoomer::detail::messaging {

/// The threads that call handlers. One thread starts and replaces them; the rest is thread-safe.
class HandlerPool {
public:
    /// Each thread calls `work`, and then notifies `ended`.
    HandlerPool(const WorkerState& worker, EventCount& ended, std::function<void(HandlerSlot&)> work)
        : worker_{worker}, ended_{ended}, work_{std::move(work)} {}
    HandlerPool(const HandlerPool&) = delete;
    HandlerPool& operator=(const HandlerPool&) = delete;
    /// Waits for the threads.
    ~HandlerPool();

    void start();
    /// Starts a thread for each that is stuck, within `spare_threads`. Says when to call it again.
    std::optional<Clock::time_point> replace_stuck();

    /// For `drain`, which has no threads.
    [[nodiscard]] HandlerSlot& callers_slot() noexcept { return callers_slot_; }
    /// `visit` is called under the pool's lock.
    void for_each_slot(const std::function<void(HandlerSlot&)>& visit);

    [[nodiscard]] std::size_t at_work() const noexcept { return at_work_.load(); }
    /// The handlers that run past their timeout.
    [[nodiscard]] std::size_t stuck();
    /// Of the handlers that have no timeout.
    [[nodiscard]] Duration longest_run();
    /// Whether every thread has ended, but for stuck ones.
    [[nodiscard]] bool is_done();

private:
    struct Member {
        HandlerSlot slot;
        std::thread thread;
        std::atomic<bool> ended{false};
    };

    void start_one();
    void remove_ended();

    const WorkerState& worker_;
    EventCount& ended_;
    std::function<void(HandlerSlot&)> work_;
    HandlerSlot callers_slot_;
    std::atomic<std::size_t> at_work_{0};
    /// The one thread that changes `members_` reads it without the lock.
    std::mutex mutex_;
    std::list<Member> members_;
};

} // namespace consoomer::detail::messaging
