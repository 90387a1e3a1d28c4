#pragma once

#include "amqp/io/channel.hpp"
#include "amqp/io/transport_core.hpp"
#include "amqp/topology/declarer.hpp"
#include "delivery_buffer.hpp"

#include <consoomer/detail/consume/pacing.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace consoomer::detail {

/// Keeps a consumer on each queue, on one channel, fills the delivery buffer and sends its settlements. For use on the
/// loop.
class Subscriber final : ChannelListener, public LoopFailureListener {
public:
    Subscriber(TransportCore& core, DeliveryBuffer& buffer, const std::vector<QueueOptions>& queues);

    /// Makes one attempt to start the consumers that are missing. Unless `paced`, a failure of the previous attempt
    /// does not hold it back, since the caller has its own backoff.
    void start(bool paced);
    /// `done` runs, perhaps at once, when the broker has what was given back or the channel is gone.
    void stop(Task done);
    /// `done` runs, perhaps at once, when the broker has the last acks or cannot be expected to answer.
    void shut_down(Task done);

    /// See `TransportAccess::keep_unreadable`.
    void keep_unreadable() noexcept { keeps_unreadable_ = true; }

    void flush(bool timer_fired = false);
    void flush_soon();
    void release_held_at(Clock::time_point due);

private:
    struct Consumer {
        std::string queue;
        /// Empty while there is no consumer.
        std::string tag{};
        bool stream = false;
        /// Nothing that we declare says what type of queue it is.
        bool type_unknown = false;
        /// For a partition. Each process draws its own, so each partition goes to a random one of them.
        std::int32_t priority = 0;
        /// Set until the broker answers `basic.consume`; it holds what to do then.
        std::shared_ptr<Task> once_started{};
        /// For a stream: the delivery that must come first, until one has.
        std::optional<StreamCursor::Anchor> anchor{};
    };

    void attempt();
    void open_channel();
    void consume_next();
    void end_attempt(std::optional<ErrorValue> failure);
    void abort_attempt();
    void note_loss(Duration least_pause);
    void on_cancelled(std::string_view tag);
    void lose_consumer(std::size_t index, const std::string& reason, Duration least_pause);
    [[nodiscard]] bool check_anchor(std::size_t index, StreamMark first);
    void watch_anchors();
    void restart_stream(std::size_t index);
    void pass_to_standby();
    void forget_channel(const ErrorValue& cause);
    void report_stopped();
    void cancel(Consumer& consumer, const Task& then);
    [[nodiscard]] Clock::time_point push_out_settlements();
    void expect_body(AmqpDelivery& delivery, Inbound& message);
    void log_rejection(const Envelope& envelope, const std::string& reason) const;
    void warn_if_early(const Consumer& consumer, const Headers& headers);
    void warn_if_stream(Consumer& consumer, const Headers& headers);
    void after_round_trip(Task then);
    [[nodiscard]] std::shared_ptr<AmqpDelivery> blank_delivery();
    void deliver_arrivals();
    [[nodiscard]] Declarations needed_declarations() const;

    void on_channel_open() override;
    void on_channel_lost(const ErrorValue& failure) override;
    void on_loop_failed(const ErrorValue& failure) override;
    [[nodiscard]] bool keeps_unreadable() const override { return keeps_unreadable_; }
    void on_notice(Method method) override;
    void on_message(Inbound& message) override;
    void on_read_done() override { deliver_arrivals(); }

    TransportCore* core_;
    DeliveryBuffer* buffer_;
    std::vector<Consumer> consumers_;
    bool owns_exclusive_queue_ = false;
    bool has_ordered_queue_ = false;
    std::shared_ptr<Channel> channel_;
    bool channel_open_ = false;
    std::uint64_t generation_ = 1;
    bool shut_down_ = false;
    bool keeps_unreadable_ = false;
    bool warned_of_reference_ = false;
    /// The channel that `pass_to_standby` is closing, and when.
    std::shared_ptr<Channel> leaving_;
    Clock::time_point leaves_at_;

    /// Set during an attempt.
    std::optional<CircuitBreaker::Ticket> ticket_;

    std::uint64_t attempts_ = 0;
    std::uint64_t tags_ = 0;
    std::optional<Declarer> declarer_;
    bool declared_ = false;
    /// The queue whose consumer is being started.
    std::string starting_;
    std::optional<Clock::time_point> consuming_since_;
    bool ever_consumed_ = false;
    ReconnectPause pause_;
    /// No attempt starts before the first, and no paced one before the second.
    Clock::time_point after_loss_;
    Clock::time_point after_failure_;
    /// Those that `stop` has yet to call.
    std::vector<Task> stopped_;

    std::vector<DeliveryBuffer::Arrival> arrivals_;
    SpareMessages spares_;
    std::vector<Settlement> frames_;
    std::size_t frames_since_cancel_ = 0;
    /// When the last ack or reject left that a quorum queue's channel may be holding back.
    std::optional<Clock::time_point> held_back_since_;
    Timer attempt_timer_;
    Timer flush_timer_;
    Timer held_timer_;
    Timer anchor_timer_;
    Clock::time_point next_early_warning_{};
};

} // namespace consoomer::detail
