#pragma once

#include "delay_queues.hpp"
#include "target.hpp"

#include <deque>

namespace consoomer::cli {

/// Deletes delay queues without losing a message. docs/architecture.md gives the steps and the reasons for them.
class DelayPruner {
public:
    /// Queues that go together or not at all: one alone, or a ladder from the top down.
    using Group = std::vector<DelayQueue>;

    struct Selection {
        std::vector<Group> unused{};
        /// The queues that hold messages, are needed by one that does, or are to be kept.
        std::size_t in_use = 0;
    };

    DelayPruner(const Options& options, ManagementApi api, std::stop_token stop);

    /// Changes nothing. The queues of the delays in `keep` count as used, and so does the ladder if there are any.
    Selection select(const std::vector<std::chrono::milliseconds>& keep);

    /// Deletes those that nobody sends to during `watch`, and says how many.
    std::size_t remove(const std::vector<Group>& groups, Duration watch);

private:
    struct StandIn {
        std::string name;
        /// Until then, none of its messages can have expired.
        Clock::time_point countable_until;
        /// By then, what was routed to it has arrived.
        Clock::time_point settled;
    };

    /// The ready messages and the consumers of the last step's queue.
    QueueStats perform(detail::Declarations steps, const std::stop_token& stop);
    void lock();
    void pause_until(Clock::time_point time) const;
    [[nodiscard]] bool looks_empty(const DelayQueue& queue);
    [[nodiscard]] bool is_empty(const DelayQueue& queue);
    [[nodiscard]] bool is_bound_again(const Group& group) const;
    [[nodiscard]] bool remove_group(const Group& group);
    [[nodiscard]] bool remove_queue(const DelayQueue& queue, const Group& group);
    /// Deletes those that are due and empty, or with `all` waits for the rest too. False if one has to stay.
    bool remove_stand_ins(bool all);
    void restore(const Group& group, bool declare) noexcept;

    Options options_;
    ManagementApi api_;
    std::stop_token stop_;
    QuickClosingTransport transport_;
    /// The exclusive queue that keeps a second run out.
    std::optional<detail::Declaration> lock_;
    std::deque<StandIn> stand_ins_;
};

} // namespace consoomer::cli
