#include "watchdog.hpp"

#include "deadlines.hpp"

#include <consoomer/retry_policy.hpp>

#include <algorithm>

namespace consoomer::detail::messaging {

std::optional<Clock::time_point> Watchdog::check() {
    const Clock::time_point now = worker_.clock.now();
    std::optional<Clock::time_point> next;
    std::vector<HandlerSlot::Overdue> calls;
    pool_.for_each_slot([&](HandlerSlot& slot) {
        HandlerSlot::Overdue call = slot.check(now);
        next = earlier_of(next, call.next);
        if (call.abandon || !call.jobs.empty()) {
            calls.push_back(std::move(call));
        }
    });
    for (HandlerSlot::Overdue& call : calls) {
        if (call.abandon) {
            worker_.bus->log().warn(timeout_error(call.timeout).what());
            const std::lock_guard lock{worker_.counters_mutex};
            ++worker_.counters.timed_out;
        }
        processor_.fail_overdue(call.jobs, call.timeout);
        noticed_();
        if (call.abandon) { // last, since it runs the handler's stop callbacks
            call.abandon->request_stop();
        }
    }
    return next;
}

// A call that begins during a sleep is not due before its end, so handlers need not wake this thread.
void Watchdog::watch(Duration shortest_timeout, const std::stop_token& stop) {
    const Duration longest_sleep = std::max<Duration>(shortest_timeout, std::chrono::milliseconds{1});
    while (!stop.stop_requested()) {
        const Clock::time_point latest = deadline_after(longest_sleep);
        const Clock::time_point until = std::min(latest, check().value_or(latest));
        sleep_unless_stopped(std::chrono::ceil<Duration>(until - Clock::now()), stop);
    }
}

} // namespace consoomer::detail::messaging
