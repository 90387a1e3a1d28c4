#pragma once

#include "handler_policy.hpp"
#include "job.hpp"

#include <functional>
#include <list>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

/// The messages that wait in the worker, and the rules for which goes next: the order within a key, and each handler's
/// concurrency, rate and batches. No I/O, no clock and no locking. The transports' prefetch bounds its size.
class Backlog {
public:
    /// A job's `group` is an index into `policies`, which must outlive this.
    explicit Backlog(const std::vector<HandlerPolicy*>& policies);

    void add(Job job);

    /// Fills the empty `call` with the jobs of one call of a handler, oldest first, if one may begin. Afterwards call
    /// `end_call` once, and `finish` or `put_back` for each job.
    bool take(Clock::time_point now, std::vector<Job>& call);
    void end_call(std::size_t group);
    void finish(const Job& job);
    /// It waits again, ahead of the later ones of its key.
    void put_back(Job job);

    /// Removes waiting jobs, and returns them oldest first.
    std::vector<Job> remove_if(const std::function<bool(const Job&)>& unwanted);

    /// Batches linger only while more messages can come.
    void expect_more(bool more) noexcept { expects_more_ = more; }

    /// When `take` should next be tried, which may have passed. Nothing if time alone changes nothing.
    [[nodiscard]] std::optional<Clock::time_point> next_due() const;
    /// The first such time after `now`.
    [[nodiscard]] std::optional<Clock::time_point> next_due_after(Clock::time_point now) const;
    [[nodiscard]] std::size_t waiting() const noexcept { return waiting_; }
    /// Whether no job waits and none is out.
    [[nodiscard]] bool idle() const noexcept { return waiting_ == 0 && out_ == 0; }

private:
    struct Group {
        HandlerPolicy* policy = nullptr;
        /// The jobs that nothing of their key is ahead of, by rank and sequence.
        std::map<std::pair<std::size_t, std::uint64_t>, Job> ready{};
        /// Those, and the followers that could join them in a batch.
        std::size_t available = 0;
        std::size_t calls = 0;
    };

    /// It exists while one of its jobs is ready, delayed or out.
    struct Key {
        std::list<Job> followers{};
        std::size_t out = 0;
        /// Set while its first job is ready for a batch: that job's group, and how many followers could go with it.
        std::optional<std::size_t> batch_group{};
        std::size_t joinable = 0;
    };

    static bool can_join(const Key& key, const Job& follower);
    [[nodiscard]] std::optional<Clock::time_point> due(const Group& group) const;
    void enqueue(Job job);
    void offer(Job job);
    void take_from(Group& group, std::vector<Job>& call);
    void release_key(const std::string& name);

    std::vector<Group> groups_;
    std::unordered_map<std::string, Key> keys_;
    std::multimap<Clock::time_point, Job> delayed_;
    std::uint64_t arrivals_ = 0;
    std::size_t waiting_ = 0;
    std::size_t out_ = 0;
    bool expects_more_ = true;
};

} // namespace consoomer::detail::messaging
