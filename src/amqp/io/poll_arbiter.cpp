#include "poll_arbiter.hpp"

namespace consoomer::detail {

namespace {

/// Several callers are best served by the I/O thread: passing the turn among them costs more than it saves.
constexpr Duration crowd_memory = std::chrono::milliseconds{100};
constexpr Duration longest_handover = std::chrono::milliseconds{1};

} // namespace

bool PollArbiter::await_turn() {
    std::unique_lock lock{mutex_};
    if (yield_asked_.exchange(false)) {
        poller_ = Poller::caller;
        yielded_.notify_one();
    }
    while (!ended_ && poller_ != Poller::io_thread) {
        if (const Clock::time_point due = last_left_ + longest_absence; Clock::now() < due) {
            io_thread_needed_.wait_until(lock, due);
        } else if (poller_ == Poller::nobody) {
            poller_ = Poller::io_thread;
        } else {
            io_thread_asleep_ = true;
            io_thread_needed_.wait(lock);
            io_thread_asleep_ = false;
        }
    }
    return !ended_;
}

bool PollArbiter::enter() {
    const Clock::time_point now = Clock::now();
    std::unique_lock lock{mutex_};
    if (++callers_ > 1) {
        crowded_until_ = now + crowd_memory;
        return false;
    }
    if (poller_ == Poller::nobody) {
        poller_ = Poller::caller;
        return true;
    }
    const bool came_back_soon = now < last_left_ + longest_absence;
    return came_back_soon && now >= crowded_until_ && reservations_ == 0 && !ended_ && ask_for_turn(lock);
}

bool PollArbiter::ask_for_turn(std::unique_lock<std::mutex>& lock) {
    yield_asked_ = true;
    interrupt_();
    const bool granted = yielded_.wait_for(lock, longest_handover, [this] { return poller_ == Poller::caller; });
    yield_asked_ = false;
    return granted;
}

void PollArbiter::leave(bool polled) {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock{mutex_};
    --callers_;
    last_left_ = now;
    if (!polled) {
        return;
    }
    poller_ = Poller::nobody;
    if (now < crowded_until_ || callers_ > 0 || reservations_ > 0) {
        recall_io_thread();
    } else if (io_thread_asleep_) {
        io_thread_needed_.notify_one();
    }
}

void PollArbiter::recall_io_thread() {
    poller_ = Poller::io_thread;
    io_thread_needed_.notify_one();
}

void PollArbiter::reserve() {
    const std::lock_guard lock{mutex_};
    ++reservations_;
    if (poller_ == Poller::nobody) {
        recall_io_thread();
    }
}

void PollArbiter::unreserve() {
    const std::lock_guard lock{mutex_};
    --reservations_;
}

void PollArbiter::end() {
    const std::lock_guard lock{mutex_};
    ended_ = true;
    io_thread_needed_.notify_one();
}

} // namespace consoomer::detail
