#include "handler_slot.hpp"

#include <algorithm>

namespace consoomer::detail::messaging {

void HandlerSlot::begin() {
    const std::lock_guard lock{mutex_};
    calling_ = true;
    began_ = Clock::now();
    settler_ = Settler::own_thread;
}

std::stop_token HandlerSlot::arm(const WorkerClock& clock, Duration timeout, Duration hold_limit) {
    const std::lock_guard lock{mutex_}; // the time is read under it, so that no advance of a test clock is missed
    const Clock::time_point deadline = deadline_after(timeout, clock.now());
    Clock::time_point settle_at = deadline;
    if (const auto keyed = std::ranges::find_if(jobs, [](const Job& job) { return job.key.has_value(); });
        keyed != jobs.end()) {
        constexpr Duration time_to_end = std::chrono::seconds{10};
        settle_at = std::max(deadline_after(time_to_end, deadline), deadline_after(hold_limit, keyed->arrived));
    }
    timer_ = Timer{.length = timeout, .deadline = deadline, .settle_at = settle_at};
    return timer_->abandon.get_token();
}

HandlerSlot::Ending HandlerSlot::end() {
    const std::lock_guard lock{mutex_};
    Ending ending{.settler = settler_};
    if (timer_ && timer_->passed) {
        ending.timed_out = timer_->length;
    }
    calling_ = false;
    timer_.reset();
    return ending;
}

HandlerSlot::Overdue HandlerSlot::check(Clock::time_point now) {
    const std::lock_guard lock{mutex_};
    if (!timer_) {
        return {};
    }
    Overdue overdue{.timeout = timer_->length};
    if (now < timer_->deadline) {
        overdue.next = timer_->deadline;
        return overdue;
    }
    if (!timer_->passed) {
        timer_->passed = Clock::now();
        overdue.abandon = timer_->abandon;
    }
    if (now < timer_->settle_at) {
        overdue.next = timer_->settle_at;
    } else if (settler_ == Settler::own_thread) {
        overdue.jobs = jobs;
        settler_ = Settler::watchdog;
    }
    return overdue;
}

std::vector<Job> HandlerSlot::take_at_stop() {
    const std::lock_guard lock{mutex_};
    if (!calling_ || settler_ != Settler::own_thread) {
        return {};
    }
    settler_ = Settler::stop;
    return jobs;
}

std::optional<Clock::time_point> HandlerSlot::stuck_since() const {
    const std::lock_guard lock{mutex_};
    return timer_ ? timer_->passed : std::nullopt;
}

Duration HandlerSlot::untimed_run() const {
    const std::lock_guard lock{mutex_};
    return calling_ && !timer_ ? std::chrono::duration_cast<Duration>(Clock::now() - began_) : Duration::zero();
}

bool HandlerSlot::retire() {
    const std::lock_guard lock{mutex_};
    if (timer_ && timer_->passed) {
        retired_ = true;
    }
    return retired_;
}

} // namespace consoomer::detail::messaging
