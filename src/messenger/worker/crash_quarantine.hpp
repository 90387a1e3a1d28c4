#pragma once

#include "redeliverer.hpp"

#include <deque>
#include <vector>

namespace consoomer::detail::messaging {

/// Carries out `crash_limit`: a redelivered message goes to a suspect queue, from which one is handled at a time.
/// Thread-safe.
class CrashQuarantine {
public:
    using Poll = std::function<std::optional<Envelope>(MessageSource&)>;

    CrashQuarantine(WorkerState& worker, std::deque<MessageSource>& sources, EventCount& events,
                    Redeliverer& redeliverer, std::stop_token abandon, Poll poll)
        : worker_{worker}, sources_{sources}, events_{events}, redeliverer_{redeliverer}, abandon_{std::move(abandon)},
          poll_{std::move(poll)} {}

    [[nodiscard]] bool must_screen(const Envelope& envelope) const {
        return worker_.options.crash_limit > 0 && envelope.stamp<ReceivedStamp>()->redelivered &&
               unreadable_of(envelope) == nullptr;
    }
    /// Sends a message to the back of its suspect queue, or parks it if it has seen too many deaths.
    void screen(MessageSource& source, Envelope envelope);

    /// A suspect, unless one is out. A death counts against every suspect that the process holds, so the other sources
    /// of suspects are suspended until `release`.
    std::optional<Envelope> take_alone(MessageSource& source, const Poll& take);
    void release();
    /// Stops a source that holds suspects, and returns them by a send, since a requeue would look like a death. False
    /// if it held none.
    bool suspend(MessageSource& source);
    /// When the next suspect may be taken, unless that is now.
    [[nodiscard]] std::optional<Clock::time_point> quiet_until() const;

private:
    WorkerState& worker_;
    std::deque<MessageSource>& sources_;
    EventCount& events_;
    Redeliverer& redeliverer_;
    std::stop_token abandon_;
    Poll poll_;
    /// `suspended_` belongs to the thread that has the suspect.
    std::atomic<bool> suspect_out_{false};
    std::vector<MessageSource*> suspended_;
    std::atomic<Clock::time_point> last_screened_{Clock::time_point{}};
};

} // namespace consoomer::detail::messaging
