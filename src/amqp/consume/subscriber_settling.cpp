// How the subscriber sends settlements, and stops without losing any.
#include "subscriber.hpp"

namespace consoomer::detail {

namespace {

constexpr Duration longest_ack_wait = std::chrono::milliseconds{3};
/// A channel holds settlements back while a quorum queue has this many to commit, and drops them when it closes.
constexpr std::size_t quorum_command_window = 32;
constexpr Duration quorum_commit_grace = std::chrono::milliseconds{250};

} // namespace

void Subscriber::flush(bool timer_fired) {
    buffer_->take_settlements(frames_, timer_fired);
    bool held_back = false;
    for (const Settlement& frame : frames_) {
        if (!channel_open_) {
            break;
        }
        if (++frames_since_cancel_ > quorum_command_window && frame.verdict != Verdict::requeue) {
            held_back = true;
        }
        if (frame.verdict == Verdict::ack) {
            amqp_basic_ack_t ack{frame.tag, frame.multiple ? 1 : 0};
            channel_->cast(AMQP_BASIC_ACK_METHOD, &ack);
        } else {
            amqp_basic_nack_t nack{frame.tag, 0, frame.verdict == Verdict::requeue ? 1 : 0};
            channel_->cast(AMQP_BASIC_NACK_METHOD, &nack);
        }
    }
    frames_.clear();
    if (held_back) {
        held_back_since_ = Clock::now();
    }
    if (has_ordered_queue_ && channel_open_ && !shut_down_ && buffer_->is_ready_to_hand_over()) {
        // Not at once: the caller may be in the middle of using the channel.
        core_->loop().defer([this] { pass_to_standby(); });
    }
}

/// Closing the channel puts its deliveries back and activates the standby in one step, so that begins with the first
/// of them. A cancel would activate it before they are back, and a requeue before the cancel would bring them to us.
void Subscriber::pass_to_standby() {
    if (!channel_open_ || !buffer_->is_ready_to_hand_over()) {
        return;
    }
    flush();
    leaves_at_ = push_out_settlements();
    if (leaving_) {
        leaving_->close();
    }
    leaving_ = channel_;
    forget_channel(ErrorValue::cancelled());
    leaving_->close_at(leaves_at_, [this] { report_stopped(); });
}

void Subscriber::flush_soon() {
    if (!shut_down_) {
        flush_timer_.set_by(deadline_after(longest_ack_wait), [this] { flush(true); });
    }
}

void Subscriber::release_held_at(Clock::time_point due) {
    if (!shut_down_) {
        pass_to_standby();
        held_timer_.set_by(due, [this] {
            release_held_at(buffer_->release_held(Clock::now()));
            flush();
        });
    }
}

void Subscriber::after_round_trip(Task then) {
    amqp_basic_qos_t unchanged{0, static_cast<std::uint16_t>(buffer_->prefetch(0)), 0};
    channel_->call(AMQP_BASIC_QOS_METHOD, &unchanged, [then = std::move(then)](Method) { then(); });
}

void Subscriber::cancel(Consumer& consumer, const Task& then) {
    frames_since_cancel_ = 0;
    held_back_since_.reset();
    Task send = [this, tag = std::exchange(consumer.tag, {}), then] {
        amqp_basic_cancel_t fields{as_bytes(tag), 0};
        channel_->call(AMQP_BASIC_CANCEL_METHOD, &fields, [then](Method) { then(); });
    };
    if (consumer.once_started) { // a cancel that overtakes consume-ok crashes RabbitMQ 3's channel
        *std::exchange(consumer.once_started, nullptr) = std::move(send);
    } else {
        send();
    }
}

void Subscriber::stop(Task done) {
    abort_attempt();
    buffer_->stop_consuming(has_ordered_queue_);
    declared_ = false; // an auto-delete queue goes with its consumer
    if (!channel_open_) {
        done();
        return;
    }
    const auto awaited = std::make_shared<std::size_t>(1);
    const Task count_down = [this, awaited] {
        if (--*awaited == 0) {
            deliver_arrivals();
            flush();
            after_round_trip([this] {
                if (!stopped_.empty()) {
                    const Task first = std::move(stopped_.front());
                    stopped_.erase(stopped_.begin());
                    first();
                }
            });
        }
    };
    stopped_.push_back(std::move(done));
    for (std::size_t index = 0; index < consumers_.size(); ++index) {
        if (!consumers_[index].tag.empty() && !buffer_->keeps_order(index)) {
            ++*awaited;
            cancel(consumers_[index], count_down);
        }
    }
    flush();
    count_down();
}

/// A cancel waits for the queue's commits. Where no consumer is left, only time helps. Returns when to close.
Clock::time_point Subscriber::push_out_settlements() {
    if (!held_back_since_) {
        return {};
    }
    Clock::time_point close_at;
    for (std::size_t index = 0; index < consumers_.size(); ++index) {
        const Consumer& consumer = consumers_[index];
        if (consumer.stream) {
            continue;
        }
        if (consumer.tag.empty() || consumer.once_started || buffer_->keeps_order(index)) {
            close_at = *held_back_since_ + quorum_commit_grace;
        } else {
            amqp_basic_cancel_t without_reply{as_bytes(consumer.tag), 1};
            channel_->cast(AMQP_BASIC_CANCEL_METHOD, &without_reply);
        }
    }
    return close_at;
}

void Subscriber::shut_down(Task done) {
    shut_down_ = true;
    abort_attempt();
    flush_timer_.cancel();
    held_timer_.cancel();
    buffer_->close();
    spares_ = {};
    flush();
    std::shared_ptr<Channel> last = std::exchange(leaving_, nullptr);
    if (channel_) {
        if (last) {
            last->close();
        }
        last = channel_;
        leaves_at_ = push_out_settlements();
    }
    forget_channel(ErrorValue::closed());
    report_stopped();
    if (last) {
        last->close_at(leaves_at_, std::move(done));
    } else {
        done();
    }
}

} // namespace consoomer::detail
