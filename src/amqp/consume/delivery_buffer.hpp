#pragma once

#include "amqp/io/loop_condition.hpp"
#include "amqp/io/transport_core.hpp"
#include "amqp/protocol/error_value.hpp"
#include "object_pool.hpp"

#include <consoomer/detail/consume/ack_ledger.hpp>
#include <consoomer/detail/consume/pacing.hpp>
#include <consoomer/detail/consume/queue_rotation.hpp>
#include <consoomer/detail/consume/stream_cursor.hpp>
#include <consoomer/envelope.hpp>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

namespace consoomer::detail {

class Receiver;

struct AmqpDelivery final : Delivery {
    ~AmqpDelivery() override;

    std::size_t queue = 0;
    /// Set when it is handed out.
    std::shared_ptr<Receiver> owner;
    /// Under the delivery buffer's lock.
    bool settled = false;
    /// A stream cannot take a message back, so we keep what it takes to hand it out again.
    std::shared_ptr<const Content> stream_content;
    /// The content that it came with, if that is small enough for its memory to be kept. Only for comparing.
    const Content* reusable = nullptr;
};

struct SpareMessages {
    /// A reusable message's size on the wire, and the most that its body may have room for.
    static constexpr std::size_t largest = std::size_t{8} << 10U;

    ObjectPool<Content> contents;
    /// They hold their receiver, so they must be cleared when it closes.
    ObjectPool<AmqpDelivery> deliveries;
};

/// Null unless an AMQP transport made the envelope.
AmqpDelivery* amqp_delivery_of(const Envelope& envelope) noexcept;

/// Where consuming threads meet the loop: buffered deliveries, their settlement, and whether the consumers are running.
/// Thread-safe.
class DeliveryBuffer {
public:
    /// What the loop has to be asked for after a settlement.
    enum class Flush { nothing, soon, now };

    struct Arrival {
        Envelope envelope;
        /// Set if it is not to be handed out.
        std::optional<Verdict> verdict;
    };

    enum class Taken { some, none_in_time, interrupted, not_consuming };

    /// One call's view of `stop_consuming()`: it is interrupted by those after its start.
    struct TakeCall {
        std::optional<std::uint64_t> stops_before{};
        Duration timeout{0};
        /// Set when it first has to wait.
        std::optional<Clock::time_point> deadline{};

        void begin_to_wait() { deadline = timeout == Duration::max() ? never : deadline_after(timeout); }
    };

    DeliveryBuffer(TransportCore& core, const std::vector<QueueOptions>& queues);

    /// Appends up to `most` envelopes. Throws `Closed` if that was so before the call began.
    Taken take(std::vector<Envelope>& batch, std::size_t most, TakeCall& call, const std::stop_token& stop);

    /// Asks for the consumers to be started, calling `wake` off the lock unless they have been asked for already, and
    /// waits for that attempt. False if the call is interrupted. Throws the attempt's failure.
    bool await_consuming(const std::function<void()>& wake, const TakeCall& call, const std::stop_token& stop);

    /// Never waits. Sets `wake` if the consumers are to be started, and `failure` if an attempt has newly failed.
    std::optional<Envelope> poll(bool& wake, std::optional<ErrorValue>& failure);
    void watch(std::function<void()> ring);

    /// Nothing if the delivery can no longer be settled.
    std::optional<Flush> settle(const Envelope& envelope, Verdict verdict);
    /// Requeues it at the time returned; nothing if it can no longer be settled.
    std::optional<Clock::time_point> hold(AmqpDelivery& delivery);

    void record_handler_time(Clock::duration elapsed);
    void add_to(Metrics& metrics) const;
    [[nodiscard]] std::size_t prefetch(std::size_t queue) const { return prefetch_[queue]; }
    /// Why consuming last ended.
    [[nodiscard]] ErrorValue last_loss() const;

    // For the loop.
    [[nodiscard]] bool start_is_wanted() const;
    void end_attempt(std::optional<ErrorValue> failure);
    /// A consumer has gone, and its channel has not.
    void lose_consumer(const ErrorValue& cause);
    /// Returns the next channel's generation.
    std::uint64_t lose_channel(const ErrorValue& cause);
    /// Interrupts the calls, and gives back what has not been handed out, except to queues that keep their order.
    void stop_consuming();
    /// Whether the channel is now to be closed, which passes a queue that keeps its order to its standby consumer:
    /// consuming is stopped, and all that was handed out is settled.
    [[nodiscard]] bool is_ready_to_hand_over() const;
    /// Whether the queue has a single active consumer. A cancel would let the standby begin with later messages.
    [[nodiscard]] bool keeps_order(std::size_t queue) const { return keeps_order_[queue]; }
    /// Nothing can be settled afterwards.
    void close();
    /// Empties the list, and adds what has been settled to `spares`. Whether there is something to send.
    bool deliver(std::vector<Arrival>& arrivals, SpareMessages& spares);
    /// `timer_fired` ends the promise that `Flush::soon` was answered with.
    void take_settlements(std::vector<Settlement>& frames, bool timer_fired);
    /// Requeues the held messages that are due, and says when the next is.
    Clock::time_point release_held(Clock::time_point now);
    [[nodiscard]] StreamCursor stream_cursor(std::size_t queue) const;
    void restart_stream(std::size_t queue);
    void stream_subscribed(std::size_t queue);

private:
    struct Held {
        Clock::time_point due;
        /// A copy of the delivery that was dropped.
        Envelope envelope;
    };

    [[nodiscard]] bool is_open(const AmqpDelivery& delivery) const;
    [[nodiscard]] bool is_interrupted(const TakeCall& call) const;
    void apply(AmqpDelivery& delivery, Verdict verdict);
    void give_back(const Envelope& envelope);
    void keep_as_spare(const Envelope& envelope);
    [[nodiscard]] Flush flush_for(std::size_t queue);
    void announce();
    [[nodiscard]] bool owes_handover() const noexcept { return handover_wanted_ && handed_out_ == 0; }
    [[nodiscard]] Envelope hand_out();

    TransportCore* core_;
    std::vector<std::size_t> prefetch_;
    std::vector<bool> keeps_order_;
    mutable std::mutex mutex_;
    LoopCondition changed_;
    std::function<void()> ring_;

    QueueRotation<Envelope> ready_;
    AckLedger ledger_;
    std::vector<StreamCursor> cursors_;
    std::uint64_t generation_ = 1;
    std::deque<Held> held_;
    SpareMessages spares_;
    RequeuePause pause_;
    bool flush_timer_set_ = false;
    bool flush_asked_ = false;

    bool consuming_ = false;
    bool start_wanted_ = false;
    std::uint64_t attempts_ = 0;
    /// Of the last attempt.
    std::optional<ErrorValue> failure_;
    bool failure_polled_ = false;
    ErrorValue last_loss_;
    std::uint64_t stops_ = 0;
    bool closed_ = false;
    /// On this channel, and not settled.
    std::size_t handed_out_ = 0;
    bool handover_wanted_ = false;

    std::uint64_t received_ = 0;
    /// By verdict.
    std::array<std::uint64_t, 3> settled_{};
    std::uint64_t poisoned_ = 0;
    Histogram handler_time_;
};

} // namespace consoomer::detail
