#pragma once

#include "amqp/io/completion.hpp"
#include "amqp/io/transport_core.hpp"
#include "unreported_failures.hpp"

#include <consoomer/detail/publish/message_ids.hpp>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

namespace consoomer::detail {

/// Where sending threads meet the loop: the sends that are open, and the room for more. Thread-safe.
class SendQueue {
public:
    struct Added {
        /// The sends that the loop has yet to take, this one included. The first has to wake it.
        std::size_t untaken = 0;
        /// The channel was open.
        bool ready = false;
        /// How often one had been opened.
        std::uint64_t openings = 0;
        /// A good write's worth has been added since this was last so.
        bool fills_batch = false;
        /// This send included.
        std::size_t unconfirmed = 0;
        /// If it waits for room, its place in the line, from 1.
        std::size_t place_in_line = 0;
    };

    /// What a send does that finds no room, if its caller cannot wait.
    enum class IfFull { refuse, stand_in_line };

    /// `on_admitted` runs on the loop when sends have left the line for the window.
    SendQueue(TransportCore& core, Task on_admitted);

    /// Waits for room, until `write_timeout` or `deadline`. Throws `Timeout`, `Cancelled` or `Closed`.
    Added add(const std::shared_ptr<Publish>& publish, Clock::time_point deadline, const std::stop_token& stop);

    /// The same for a caller that will not ask for the outcome. It reuses the memory of a confirmed send. The caller
    /// gets the send as `watched` only if it has more to wait for: because it is paced, or no channel is open.
    Added add_new(Outgoing&& message, CircuitBreaker::Ticket ticket, std::shared_ptr<Publish>& watched,
                  const std::stop_token& stop);

    /// Never waits. Nothing if it is refused. Throws `Closed`, or `Timeout` if the line is full too.
    std::optional<Added> add_now(const std::shared_ptr<Publish>& publish, IfFull if_full);
    /// Whether a message of about that size would find room now. If not, `when_room` goes by that size.
    [[nodiscard]] bool would_take(std::size_t size);

    /// These two register a completion, and return an id for `forget`. Then `complete_due` has to run on the loop.
    /// They throw `Closed`.
    std::uint64_t when_room(Completion completion);
    /// For the end of all earlier sends.
    std::uint64_t when_flushed(Completion completion);
    /// False if the completion is on its way already.
    bool forget(std::uint64_t id);

    /// These return false on `stop`. They need no deadline: the loop ends every publish by one.
    /// A failure that they find counts as seen.
    bool await_outcome(Publish& publish, const std::stop_token& stop);
    /// Until a channel opens after it was `added`, or it has `failed` without one.
    bool await_channel(Publish& publish, const Added& added, bool& failed, const std::stop_token& stop);

    /// Until a paced send is no longer unwritten, the deadline or `stop`.
    void await_written(const Publish& publish, Clock::time_point deadline, const std::stop_token& stop);

    [[nodiscard]] bool is_done(const Publish& publish) const;
    /// Nobody will ask for its outcome any more. A failure, now or later, is reported unless it was `seen`.
    void unwatch(Publish& publish, bool seen);

    /// The id that the next send will get.
    [[nodiscard]] std::uint64_t next_id() const noexcept { return next_id_.load(std::memory_order_relaxed); }
    /// Waits for all earlier sends. False on `stop` or at the deadline.
    bool await_all(Clock::time_point deadline, const std::stop_token& stop);
    /// The same for this thread's sends from `first_id` on.
    bool await_own(std::uint64_t first_id, Clock::time_point deadline, const std::stop_token& stop);
    /// See `UnreportedFailures`.
    [[nodiscard]] std::optional<ErrorValue> take_own_failures(std::uint64_t first_id);
    [[nodiscard]] std::optional<ErrorValue> take_all_failures();

    void add_to(Metrics& metrics) const;

    // For the loop.
    /// Refuses further sends.
    void close();
    /// Swaps the new sends into `taken`, which must be empty.
    void take(Publishes& taken);
    /// All that have no outcome yet, new or not.
    [[nodiscard]] Publishes take_all_open();
    /// Publishes their outcomes, and empties the list.
    void finish(Publishes& finished);
    /// Takes the sends out of the line that are withdrawn or have waited since `cutoff`, each with its failure. They
    /// have to be finished.
    [[nodiscard]] Publishes take_from_line(Clock::time_point cutoff, bool seek_withdrawn);
    /// When the first in line began to wait.
    [[nodiscard]] std::optional<Clock::time_point> line_since() const;
    void complete_due();
    void set_ready(bool ready);
    void set_blocked(const std::optional<std::string>& reason);

    /// Drawn at first use, so that the children of a fork do not share those of a transport that was made before it.
    [[nodiscard]] const MessageIds& message_ids() const;

private:
    [[nodiscard]] bool has_room(std::size_t size) const;
    [[nodiscard]] bool takes(std::size_t size) const { return line_.empty() && has_room(size); }
    [[nodiscard]] ErrorValue no_room() const;
    void require_open() const;
    void await_room(std::unique_lock<std::mutex>& lock, std::size_t size, Clock::time_point deadline,
                    const std::stop_token& stop);
    Added enter_window(std::shared_ptr<Publish> publish);
    void enlist(std::shared_ptr<Publish>&& publish, auto& list);
    void keep_for_reuse(Publishes& finished);
    void leave_line(const Publish& publish) noexcept;
    void admit_from_line();
    void report(const Publish& publish) const;

    TransportCore* core_;
    mutable std::once_flag ids_drawn_;
    mutable std::optional<MessageIds> message_ids_;
    mutable std::mutex mutex_;
    Completions completions_;
    UnreportedFailures unreported_;
    Task on_admitted_;
    /// The sends that wait for room and hold no thread, in order. They are in `open_` too, but not in its counts.
    std::deque<std::shared_ptr<Publish>> line_;
    std::size_t line_bytes_ = 0;
    std::size_t refused_size_ = 0;
    Publishes fresh_;
    /// Confirmed and empty, for `add_new`.
    Publishes spares_;
    /// In order of id; those that are done leave lazily.
    std::deque<std::shared_ptr<Publish>> open_;
    std::size_t open_count_ = 0;
    std::size_t open_bytes_ = 0;
    std::size_t batched_bytes_ = 0;
    std::atomic<std::uint64_t> next_id_{1};
    bool ready_ = false;
    std::uint64_t openings_ = 0;
    bool closed_ = false;
    std::optional<std::string> blocked_;
    std::uint64_t confirmed_ = 0;
    std::uint64_t failed_ = 0;
    Histogram confirm_time_;
};

} // namespace consoomer::detail
