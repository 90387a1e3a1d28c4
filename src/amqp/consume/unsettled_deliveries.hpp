#pragma once

#include "amqp_delivery.hpp"

#include <consoomer/detail/consume/ack_ledger.hpp>
#include <consoomer/detail/consume/pacing.hpp>
#include <consoomer/detail/consume/queue_rotation.hpp>
#include <consoomer/detail/consume/stream_cursor.hpp>
#include <consoomer/metrics.hpp>

namespace consoomer::detail {

/// What the loop has to be asked for after a settlement.
enum class Flush { nothing, soon, now };

/// The deliveries of the consuming channel from their arrival to their settlement: which wait to be handed out, which
/// wait to be requeued, and what the broker is to be told. Not thread-safe.
class UnsettledDeliveries {
public:
    UnsettledDeliveries(const ConsumeOptions& options, const std::vector<QueueOptions>& queues);

    /// These two never change.
    [[nodiscard]] std::size_t prefetch(std::size_t queue) const { return queues_[queue].prefetch; }
    /// Whether the queue has a single active consumer. A cancel would let the standby begin with later messages.
    [[nodiscard]] bool keeps_order(std::size_t queue) const { return queues_[queue].keeps_order; }
    [[nodiscard]] StreamCursor& cursor(std::size_t queue) { return queues_[queue].cursor; }

    /// With a verdict, it is settled without being handed out.
    void add(Envelope envelope, std::optional<Verdict> verdict);
    [[nodiscard]] bool has_ready() const noexcept { return !ready_.empty() && awaiting_body() == nullptr; }
    [[nodiscard]] Envelope hand_out();
    /// Undoes `hand_out` for an open delivery that the program has not seen.
    void put_back(Envelope envelope);
    [[nodiscard]] std::size_t handed_out() const noexcept { return handed_out_; }

    /// The next message, if it cannot be handed out until its body has been loaded. The other two are about that one.
    [[nodiscard]] const Envelope* awaiting_body() const noexcept {
        return !ready_.empty() && own_delivery_of(ready_.front()).awaits_body ? &ready_.front() : nullptr;
    }
    void give_body(std::shared_ptr<const Content> loaded, const ClaimCheckOptions& store);
    /// Returns the message if it has been rejected for that.
    std::optional<Envelope> lose_body(std::string reason);

    [[nodiscard]] bool is_open(const AmqpDelivery& delivery) const noexcept {
        return !delivery.settled && delivery.stamp.generation == generation_;
    }
    /// Nothing if the delivery can no longer be settled.
    std::optional<Flush> settle(AmqpDelivery& delivery, Verdict verdict);
    /// Requeues it at the time returned; nothing if it can no longer be settled.
    std::optional<Clock::time_point> hold(AmqpDelivery& delivery);
    /// Requeues the held messages that are due, and says when the next is.
    Clock::time_point release_held(Clock::time_point now);
    /// Requeues what has not been handed out, except to queues that keep their order.
    void give_back_waiting();
    /// `timer_fired` ends the promise that `Flush::soon` was answered with.
    void take_settlements(std::vector<Settlement>& frames, bool timer_fired);
    /// For a lost channel. Returns the next one's generation.
    std::uint64_t clear();

    void add_to(Metrics& metrics) const;

private:
    struct Queue {
        std::size_t prefetch;
        bool keeps_order;
        StreamCursor cursor;
    };

    struct Held {
        Clock::time_point due;
        /// A copy of the delivery that was dropped.
        Envelope envelope;
    };

    [[nodiscard]] bool take_back(AmqpDelivery& delivery);
    void apply(const AmqpDelivery& delivery, Verdict verdict);
    void give_back(const AmqpDelivery& delivery);

    std::vector<Queue> queues_;
    QueueRotation<Envelope> ready_;
    AckLedger ledger_;
    std::uint64_t generation_ = 1;
    std::size_t handed_out_ = 0;
    std::deque<Held> held_;
    RequeuePause pause_;
    bool flush_timer_set_ = false;
    bool flush_asked_ = false;
    std::uint64_t received_ = 0;
    /// By verdict.
    std::array<std::uint64_t, 3> settled_{};
    std::uint64_t poisoned_ = 0;
};

} // namespace consoomer::detail
