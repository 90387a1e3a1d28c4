#pragma once

#include "crash_quarantine.hpp"
#include "handler_table.hpp"
#include "job.hpp"

#include <deque>
#include <optional>
#include <span>

namespace consoomer::detail::messaging {

/// The sources of one run. It takes their messages by priority, with redelivered ones sent through the suspect queues
/// first. Thread-safe, except that only the thread that called `run` or `drain` stops and closes them.
class SourceSet {
public:
    /// Opens the sources, and starts those that are not paused. They share `events`, since a backend may notify after
    /// it was stopped. `abandon` cuts waits short.
    SourceSet(WorkerState& worker, const HandlerTable& handlers, const std::shared_ptr<EventCount>& events,
              Redeliverer& redeliverer, std::stop_token abandon);

    /// Whether messages may have to wait in the worker, for which the sources then fetch more.
    [[nodiscard]] bool feed_a_backlog() const noexcept { return feed_a_backlog_; }
    [[nodiscard]] std::deque<MessageSource>& all() noexcept { return sources_; }

    /// Appends the next message, counted as in flight, if there is one. Throws a transport's permanent error. Call
    /// `done` once it is settled or with the redeliverer. If a source is throttled, `due` becomes no later than the
    /// end of that.
    bool take(std::vector<Job>& jobs, std::optional<Clock::time_point>& due);
    void done(const Job& job);
    /// Sleeps as `EventCount::wait` does. The only thread of a worker with one source does that source's I/O meanwhile.
    void wait(std::uint64_t seen, std::optional<Clock::time_point> until);
    /// Returns a message that no handler has.
    void give_back(const Job& job);
    [[nodiscard]] std::optional<Clock::time_point> quiet_until() const { return quarantine_.quiet_until(); }

    /// Makes the sources follow the worker's paused transports. Call it with the worker's mutex held.
    void follow_pauses();
    /// Gives back what a withdrawn source had fetched ahead, unless that must wait for it to close.
    void stop(MessageSource& source);
    /// Takes a stopped source as far towards consuming again as it can go. False if it must be called again soon.
    bool restore(MessageSource& source);
    void close_all();

private:
    std::optional<Envelope> from(MessageSource& source, std::optional<Clock::time_point>& due);
    std::optional<Envelope> poll(MessageSource& source);
    void close(std::span<MessageSource* const> sources);

    WorkerState& worker_;
    EventCount& events_;
    std::stop_token abandon_;
    bool feed_a_backlog_;
    std::deque<MessageSource> sources_;
    CrashQuarantine quarantine_;
};

} // namespace consoomer::detail::messaging
