#pragma once

#include "common/waiting.hpp"
#include "event_loop.hpp"

#include <cstdint>
#include <vector>

namespace consoomer::detail {

/// How everything that the loop does for a caller ends: a send, a request, a delivery, a declaration. It is called
/// once, under no lock, on whichever thread was on the loop.
using Completion = Task;

/// Makes a blocking call of a completion. Copies are the same waiter. Thread-safe.
class Waiter {
public:
    explicit Waiter(EventLoop& loop);

    /// Ends the wait. It may outlive the waiter.
    [[nodiscard]] Completion completion() const;
    /// A task for the loop, which has `completion` called.
    [[nodiscard]] Task completer() const;

    /// From off the loop: whether the completion has been called by the deadline. This thread polls the loop meanwhile
    /// if it gets the turn.
    bool wait(Clock::time_point deadline, const std::stop_token& stop) const; // NOLINT(modernize-use-nodiscard)

private:
    struct State;
    std::shared_ptr<State> state_;
};

/// The completions that wait for some state, which the loop changes. Every call needs the mutex of that state.
class Completions {
public:
    explicit Completions(EventLoop& loop) noexcept : loop_{&loop} {}

    /// `is_due` is asked under the mutex after each change. The result is for `remove`.
    std::uint64_t add(std::function<bool()> is_due, Completion completion);
    /// False if it has been due already.
    bool remove(std::uint64_t id) noexcept;
    void clear() noexcept { entries_.clear(); }

    /// On the loop, after a change.
    void complete_due();

    /// From off the loop: blocks until `is_due()`, and says whether it holds.
    template <class Predicate>
    bool wait(std::unique_lock<std::mutex>& lock, Clock::time_point deadline, const std::stop_token& stop,
              const Predicate& is_due) {
        return is_due() || block(lock, deadline, stop, std::cref(is_due));
    }

private:
    struct Entry {
        std::uint64_t id;
        std::function<bool()> is_due;
        Completion completion;
    };

    bool block(std::unique_lock<std::mutex>& lock, Clock::time_point deadline, const std::stop_token& stop,
               const std::function<bool()>& is_due);

    EventLoop* loop_;
    std::vector<Entry> entries_;
    std::uint64_t last_id_ = 0;
};

} // namespace consoomer::detail
