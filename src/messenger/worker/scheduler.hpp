#pragma once

#include "event_count.hpp"
#include "redeliverer.hpp"
#include "message_source.hpp"
#include "worker_state.hpp"

#include <atomic>
#include <cstddef>
#include <deque>
#include <optional>
#include <stop_token>

namespace consoomer::detail::messaging {

struct Taken {
    Lane* lane = nullptr;
    Envelope envelope{};
};

/// Hands the threads of one run their messages: by priority, within the message limit, and with redelivered ones sent
/// through the suspect queues first. Each thread pulls for itself. Thread-safe.
class Intake {
public:
    /// Opens the lanes and starts them. `abandon` cuts waits short.
    Intake(WorkerState& worker, const Handlers& handlers, Bell& bell, Courier& courier, std::stop_token abandon);

    /// The next message, counted as in flight; with `wait`, it blocks for one. Nothing once the intake has ended.
    /// Throws a transport's permanent error. Call `done` after settling the message.
    std::optional<Taken> next(bool wait);
    void done(const Taken& taken);

    /// Hands out nothing more. Never blocks.
    void end();
    [[nodiscard]] bool ended() const noexcept { return ended_.load(); }
    [[nodiscard]] bool limit_reached() const noexcept { return limit_reached_.load(); }

    /// After `end`: gives back what the transports had fetched ahead.
    void give_back_prefetched();

    [[nodiscard]] std::deque<Lane>& lanes() noexcept { return lanes_; }

private:
    std::optional<Taken> within_limit();
    std::optional<Taken> by_priority();
    std::optional<Envelope> from(Lane& lane);
    std::optional<Envelope> from_suspects(Lane& lane);
    std::optional<Envelope> poll(Lane& lane);
    void screen(Lane& lane, Envelope envelope);
    bool put_down(Lane& lane);
    [[nodiscard]] std::optional<Clock::time_point> quiet_until() const;

    WorkerState& worker_;
    Bell& bell_;
    Courier& courier_;
    std::stop_token abandon_;
    std::deque<Lane> lanes_;
    std::atomic<bool> ended_{false};
    std::atomic<bool> limit_reached_{false};
    /// Towards the message limit: those taken, and those plus the ones that threads are looking for.
    std::atomic<std::size_t> taken_{0};
    std::atomic<std::size_t> reserved_{0};
    /// One suspect is out at a time, and `resting_` belongs to the thread that has it.
    std::atomic<bool> suspect_out_{false};
    std::vector<Lane*> resting_;
    std::atomic<Clock::time_point> last_screened_{Clock::time_point{}};
};

} // namespace consoomer::detail::messaging
