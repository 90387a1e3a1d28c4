#pragma once

#include "crash_quarantine.hpp"

#include <atomic>
#include <deque>
#include <optional>

namespace consoomer::detail::messaging {

struct Taken {
    MessageSource* source = nullptr;
    Envelope envelope{};
};

/// Hands the threads of one run their messages: by priority, within the message limit, and with redelivered ones sent
/// through the suspect queues first. Each thread pulls for itself. Thread-safe.
class Scheduler {
public:
    /// Opens the sources and starts them. They share `events`, since a backend may notify after it was stopped.
    /// `abandon` cuts waits short.
    Scheduler(WorkerState& worker, const Handlers& handlers, const std::shared_ptr<EventCount>& events,
              Redeliverer& redeliverer, std::stop_token abandon);

    /// The next message, counted as in flight; with `wait`, it blocks for one. Nothing once the scheduler has ended.
    /// Throws a transport's permanent error. Call `done` after settling the message.
    std::optional<Taken> next(bool wait);
    void done(const Taken& taken);

    /// Hands out nothing more. Never blocks.
    void end();
    [[nodiscard]] bool ended() const noexcept { return ended_.load(); }
    [[nodiscard]] bool limit_reached() const noexcept { return limit_reached_.load(); }

    /// After `end`: gives back what the transports had fetched ahead.
    void give_back_prefetched();

    [[nodiscard]] std::deque<MessageSource>& sources() noexcept { return sources_; }

private:
    std::optional<Taken> within_limit();
    std::optional<Taken> by_priority();
    std::optional<Envelope> from(MessageSource& source);
    std::optional<Envelope> poll(MessageSource& source);

    WorkerState& worker_;
    EventCount& events_;
    std::stop_token abandon_;
    std::deque<MessageSource> sources_;
    std::atomic<bool> ended_{false};
    std::atomic<bool> limit_reached_{false};
    /// Towards the message limit: those taken, and those plus the ones that threads are looking for.
    std::atomic<std::size_t> taken_{0};
    std::atomic<std::size_t> reserved_{0};
    CrashQuarantine quarantine_;
};

} // namespace consoomer::detail::messaging
