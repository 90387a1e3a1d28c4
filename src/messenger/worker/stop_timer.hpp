#pragma once

#include "event_count.hpp"
#include "stoppable_thread.hpp"

namespace consoomer::detail::messaging {

/// Requests a stop on `target` when `wait` has passed since `armed` was requested, unless it is destroyed first. A run
/// ends only if this works, so its thread allocates nothing.
inline StoppableThread stop_timer(const Log& log, std::stop_source target, std::stop_token armed, Duration wait) {
    return {"consoomer-timer", log,
            [target = std::move(target), armed = std::move(armed), wait](const std::stop_token& cancelled) {
                EventCount events;
                const std::stop_callback on_armed{armed, [&events] { events.notify_all(); }};
                const std::stop_callback on_cancelled{cancelled, [&events] { events.notify_all(); }};
                std::optional<Clock::time_point> due;
                for (std::uint64_t seen = events.count(); !cancelled.stop_requested(); seen = events.count()) {
                    if (!due && armed.stop_requested()) {
                        due = deadline_after(wait);
                    }
                    if (due && Clock::now() >= *due) {
                        std::stop_source{target}.request_stop();
                        return;
                    }
                    events.wait(seen, due);
                }
            }};
}

} // namespace consoomer::detail::messaging
