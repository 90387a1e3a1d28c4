#pragma once

#include "amqp/io/completion.hpp"
#include "amqp/io/transport_core.hpp"
#include "unsettled_deliveries.hpp"

#include <consoomer/detail/consume/read_pacer.hpp>

namespace consoomer::detail {

/// Where consuming threads meet the loop: they take deliveries and settle them, and ask for the consumers to be
/// started. Thread-safe.
class DeliveryBuffer {
public:
    struct Arrival {
        Envelope envelope;
        /// Set if it is not to be handed out.
        std::optional<Verdict> verdict;
    };

    enum class Taken { some, none_in_time, interrupted, not_consuming };

    /// One `get()` or `consume()`. It is interrupted by each `stop_consuming()` after its start.
    struct TakeCall {
        std::optional<std::uint64_t> stops_before{};
        Duration timeout{0};
        /// Set when it first has to wait.
        std::optional<Clock::time_point> deadline{};

        void begin_to_wait() { deadline = timeout == Duration::max() ? never : deadline_after(timeout); }
    };

    /// What changes when there is news for every waiting call, and not just a message for the first.
    struct Progress {
        /// Those to start the consumers that have ended.
        std::uint64_t attempts = 0;
        std::uint64_t stops = 0;
        bool consuming = false;
        bool operator==(const Progress&) const = default;
    };

    /// `on_change` runs on the loop after each change that a waiting call may care about.
    DeliveryBuffer(TransportCore& core, const std::vector<QueueOptions>& queues, Task on_change);

    /// Appends up to `most` envelopes. Throws `Closed` if that was so before the call began.
    Taken take(std::vector<Envelope>& batch, std::size_t most, TakeCall& call, const std::stop_token& stop);

    /// The same without the wait.
    Taken take_now(std::vector<Envelope>& batch, std::size_t most, TakeCall& call);
    /// Takes back, in their order, envelopes that the program has not seen. Then `announce_again` has to run.
    void put_back(std::vector<Envelope>& batch);
    [[nodiscard]] bool has_interrupted(const TakeCall& call) const;
    [[nodiscard]] Progress progress() const;
    /// Of the last attempt to start the consumers.
    [[nodiscard]] std::optional<ErrorValue> last_failure() const;
    /// Asks for the consumers to be started. Whether the subscriber has yet to be told.
    [[nodiscard]] bool want_consumers();

    /// Asks for the consumers to be started, calling `wake` off the lock unless they have been asked for already, and
    /// waits for that attempt. False if the call is interrupted. Throws the attempt's failure.
    bool await_consuming(const std::function<void()>& wake, const TakeCall& call, const std::stop_token& stop);

    /// Never waits. Sets `wake` if the consumers are to be started, and `failure` if an attempt has newly failed.
    std::optional<Envelope> poll(bool& wake, std::optional<ErrorValue>& failure);
    /// Registers a completion for when `poll` may have something to say, and sets `wake` as that does. Then
    /// `complete_due` has to run on the loop. Throws `Closed`.
    void when_news(Completion completion, bool& wake);
    /// See `TransportAccess::watch`.
    void watch(Completion notify, bool serves_io);
    /// Polls the loop if this thread gets the turn, and otherwise sleeps, until the stop.
    void serve_io(const std::stop_token& stop);

    /// Nothing if the delivery can no longer be settled.
    std::optional<Flush> settle(const Envelope& envelope, Verdict verdict);
    /// See `UnsettledDeliveries`.
    std::optional<Clock::time_point> hold(AmqpDelivery& delivery);
    /// See `TransportAccess::holds`.
    [[nodiscard]] bool holds(const Envelope& envelope) const;
    void record_handler_time(Clock::duration elapsed);
    void add_to(Metrics& metrics) const;
    /// Why consuming last ended.
    [[nodiscard]] ErrorValue last_loss() const;

    /// Calls `action` with a stream's cursor, under the lock.
    template <class Action>
    void with_cursor(std::size_t queue, Action action) {
        const std::lock_guard lock{mutex_};
        action(deliveries_.cursor(queue));
    }
    [[nodiscard]] std::size_t prefetch(std::size_t queue) const { return deliveries_.prefetch(queue); }
    [[nodiscard]] bool keeps_order(std::size_t queue) const { return deliveries_.keeps_order(queue); }

    // For the loop.
    void complete_due();
    void announce_again();
    /// `report` is called on the loop for each delivery that is rejected since its stored body cannot be had.
    void on_rejected(std::function<void(const Envelope&, const std::string& reason)> report) {
        on_rejected_ = std::move(report);
    }
    [[nodiscard]] bool start_is_wanted() const;
    void end_attempt(std::optional<ErrorValue> failure);
    /// A consumer has gone, and its channel has not.
    void lose_consumer(const ErrorValue& cause);
    /// Returns the next channel's generation.
    std::uint64_t lose_channel(const ErrorValue& cause);
    /// Interrupts the calls, and gives back what waits. With `hand_over`, some queue keeps its order.
    void stop_consuming(bool hand_over);
    /// Whether the channel is now to be closed, which passes such a queue to its standby consumer: consuming is
    /// stopped, and all that was handed out is settled.
    [[nodiscard]] bool is_ready_to_hand_over() const;
    /// Nothing can be settled afterwards.
    void close();
    /// Empties the list, and adds what has been settled to `spares`. Whether there is something to send.
    bool deliver(std::vector<Arrival>& arrivals, SpareMessages& spares, Clock::time_point now);
    /// See `UnsettledDeliveries`.
    void take_settlements(std::vector<Settlement>& frames, bool timer_fired);
    Clock::time_point release_held(Clock::time_point now);

private:
    [[nodiscard]] bool is_interrupted(const TakeCall& call) const { return closed_ || call.stops_before != stops_; }
    [[nodiscard]] bool owes_handover() const noexcept { return handover_wanted_ && deliveries_.handed_out() == 0; }
    /// Whether the loop has yet to be woken for it.
    [[nodiscard]] bool ask_for_start();
    void enter(TakeCall& call) const;
    Taken hand_out(std::vector<Envelope>& batch, std::size_t most, const TakeCall& call);
    /// Makes the pause that the pacer asks for, off the lock, unless it would pass `deadline`.
    void pause_reading(std::unique_lock<std::mutex>& lock, Clock::time_point deadline);
    void wake_calls();
    void announce();

    /// Whether the next message's body has yet to be asked for.
    [[nodiscard]] bool is_body_wanted() const noexcept {
        return !loading_body_ && deliveries_.awaiting_body() != nullptr;
    }
    /// Asks for it if so, and then throws the last attempt's failure unless a caller has had that.
    void pursue_body();
    void load_body();
    void forget_body();
    void on_body_loaded(std::uint64_t tag, const Envelope& message, std::optional<ErrorValue> failure);

    TransportCore* core_;
    EventLoop* loop_;
    mutable std::mutex mutex_;
    Completions completions_;
    Completion notify_;
    bool reserves_loop_ = false;
    Task on_change_;
    std::uint64_t changes_ = 0;
    UnsettledDeliveries deliveries_;
    ReadPacer pacer_;
    SpareMessages spares_;
    Histogram handler_time_;
    /// A stream's message is made ready again by a requeue, with no news from the broker.
    bool requeued_ = false;

    bool consuming_ = false;
    bool start_wanted_ = false;
    std::uint64_t attempts_ = 0;
    /// Of the last attempt.
    std::optional<ErrorValue> failure_;
    bool failure_polled_ = false;
    ErrorValue last_loss_;
    std::uint64_t stops_ = 0;
    bool handover_wanted_ = false;
    bool closed_ = false;

    bool loading_body_ = false;
    /// Of the last attempt to load the next message's body.
    std::optional<ErrorValue> body_failure_;
    bool body_failure_told_ = false;
    ReconnectPause body_pause_;
    std::function<void(const Envelope&, const std::string&)> on_rejected_;
};

} // namespace consoomer::detail
