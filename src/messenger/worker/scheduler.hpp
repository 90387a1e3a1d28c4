#pragma once

#include "backlog.hpp"
#include "source_set.hpp"

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

namespace consoomer::detail::messaging {

/// Hands the threads of one run their messages, within the message limit. Each thread pulls for itself: straight from
/// the sources, or through a backlog if the worker has an order, a limit or a batch to keep. Thread-safe.
class Scheduler {
public:
    Scheduler(WorkerState& worker, const HandlerTable& handlers, SourceSet& sources, EventCount& events);

    /// Replaces `call` with the messages for one call of a handler; with `wait`, it blocks for them. False once the
    /// scheduler has ended. Throws a transport's permanent error.
    bool next(std::vector<Job>& call, bool wait);
    /// When the handler has returned, which for one past its timeout may be after its messages were settled.
    void end_call(std::size_t group);
    /// One of these two for each message: when it is settled or with the redeliverer, or to have it handed out again.
    void finish(const Job& job);
    void put_back(Job job);

    /// Hands out nothing more. Never blocks.
    void end();
    [[nodiscard]] bool ended() const noexcept { return ended_.load(); }
    [[nodiscard]] bool limit_reached() const noexcept { return limit_reached_.load(); }

    /// Gives back what withdrawn sources have fetched ahead or have waiting here, and restarts those that were resumed.
    /// False if it must be called again soon. Only for the thread that called `run` or `drain`.
    bool tend_sources();

    [[nodiscard]] std::size_t waiting() const;
    [[nodiscard]] std::optional<Clock::time_point> next_due_after(Clock::time_point now) const;

private:
    bool from_sources(std::vector<Job>& call, std::optional<Clock::time_point>& due);
    bool through_backlog(std::vector<Job>& call, std::optional<Clock::time_point>& due);
    void fill_backlog(std::optional<Clock::time_point>& due);
    void classify(Job& job) const;
    void add_to_backlog(std::vector<Job>& arrivals);
    bool from_backlog(std::vector<Job>& call, std::optional<Clock::time_point>& due);
    void withdraw(MessageSource& source);
    void give_back(const Job& job);
    void forget(const Job& job);

    WorkerState& worker_;
    const HandlerTable& handlers_;
    SourceSet& sources_;
    EventCount& events_;
    std::atomic<bool> ended_{false};
    std::atomic<bool> limit_reached_{false};
    /// Towards the message limit: those taken, and those plus the ones that threads are looking for.
    std::atomic<std::size_t> taken_{0};
    std::atomic<std::size_t> reserved_{0};
    /// Held from polling a message until it is in the backlog, which so gets them in queue order.
    std::mutex intake_mutex_;
    std::vector<Job> arrivals_;
    mutable std::mutex backlog_mutex_;
    std::optional<Backlog> backlog_;
};

} // namespace consoomer::detail::messaging
