#include "unsettled_deliveries.hpp"

#include "amqp/store/claim_check.hpp"

#include <consoomer/detail/config/effective_options.hpp>

namespace consoomer::detail {

namespace {

/// The same delivery, not handed out yet. Only a stream's keeps its content.
Envelope unopened_copy(const AmqpDelivery& original) {
    auto copy = std::make_shared<AmqpDelivery>();
    copy->stamp = original.stamp;
    copy->stamp.redelivered = true;
    ++copy->stamp.delivery_count;
    copy->queue = original.queue;
    copy->unreadable = original.unreadable;
    copy->stream_content = original.stream_content;
    copy->awaits_body = original.body_origin != nullptr;
    copy->kept_if_unreadable = original.kept_if_unreadable;
    return EnvelopeAccess::received(original.stream_content, std::move(copy));
}

} // namespace

UnsettledDeliveries::UnsettledDeliveries(const ConsumeOptions& options, const std::vector<QueueOptions>& queues)
    : ready_{queues.size()}, ledger_{queues.size()} {
    for (const QueueOptions& queue : queues) {
        queues_.push_back({prefetch_share(options.max_unacked_messages, queues.size(), queues_.size()),
                           has_single_active_consumer(queue),
                           StreamCursor{options.stream_offset.value_or(StreamPosition::next)}});
    }
}

void UnsettledDeliveries::add(Envelope envelope, std::optional<Verdict> verdict) {
    const AmqpDelivery& delivery = own_delivery_of(envelope);
    const std::uint64_t tag = delivery.stamp.delivery_tag;
    const auto& offset = delivery.stamp.stream_offset;
    ledger_.delivered(tag, delivery.queue);
    if (offset && verdict != Verdict::requeue) {
        cursor(delivery.queue).delivered(tag, StreamMark::of(*offset, envelope));
    }
    poisoned_ += verdict == Verdict::reject || (!verdict && delivery.unreadable) ? 1U : 0U;
    if (!verdict) {
        ready_.push(delivery.queue, std::move(envelope));
        return;
    }
    cursor(delivery.queue).settled(tag);
    ledger_.decide(tag, offset ? Verdict::ack : *verdict);
}

Envelope UnsettledDeliveries::hand_out() {
    Envelope envelope = ready_.pop();
    ++received_;
    ++handed_out_;
    return envelope;
}

void UnsettledDeliveries::put_back(Envelope envelope) {
    const std::size_t queue = own_delivery_of(envelope).queue;
    ready_.push_front(queue, std::move(envelope));
    --received_;
    --handed_out_;
}

void UnsettledDeliveries::give_body(std::shared_ptr<const Content> loaded, const ClaimCheckOptions& store) {
    Envelope& next = ready_.front();
    AmqpDelivery& delivery = own_delivery_of(next);
    delivery.body_origin = std::make_shared<BodyOrigin>(BodyOrigin{read_reference(next.headers(), 0), store, loaded});
    delivery.awaits_body = false;
    next = EnvelopeAccess::received(std::move(loaded), EnvelopeAccess::shared_delivery(next));
}

std::optional<Envelope> UnsettledDeliveries::lose_body(std::string reason) {
    AmqpDelivery& delivery = own_delivery_of(ready_.front());
    ++poisoned_;
    if (delivery.kept_if_unreadable) {
        delivery.unreadable = std::make_shared<Unreadable>(Unreadable{std::move(reason)});
        delivery.awaits_body = false;
        return std::nullopt;
    }
    cursor(delivery.queue).settled(delivery.stamp.delivery_tag);
    ledger_.decide(delivery.stamp.delivery_tag, delivery.stamp.stream_offset ? Verdict::ack : Verdict::reject);
    return ready_.pop();
}

bool UnsettledDeliveries::take_back(AmqpDelivery& delivery) {
    if (!is_open(delivery)) {
        return false;
    }
    delivery.settled = true;
    --handed_out_;
    return true;
}

std::optional<Flush> UnsettledDeliveries::settle(AmqpDelivery& delivery, Verdict verdict) {
    if (!take_back(delivery)) {
        return std::nullopt;
    }
    apply(delivery, verdict);
    if (delivery.stamp.stream_offset && verdict == Verdict::requeue) { // the loop has a ready message to announce
        return Flush::now;
    }
    // Waiting lets one ack cover many messages, which is most of the broker's cost. It must not leave the broker idle.
    const std::size_t queue = delivery.queue;
    const bool half_used = 2 * ledger_.decided(queue) >= prefetch(queue);
    const bool starving = ledger_.at_broker(queue) >= prefetch(queue) && ready_.empty(queue);
    if (half_used || starving) {
        return std::exchange(flush_asked_, true) ? Flush::nothing : Flush::now;
    }
    return flush_asked_ || std::exchange(flush_timer_set_, true) ? Flush::nothing : Flush::soon;
}

void UnsettledDeliveries::apply(const AmqpDelivery& delivery, Verdict verdict) {
    ++settled_.at(static_cast<std::size_t>(verdict));
    if (!delivery.stamp.stream_offset) {
        ledger_.decide(delivery.stamp.delivery_tag, verdict);
    } else if (verdict != Verdict::requeue) { // anything but an ack makes RabbitMQ 3 close the connection
        cursor(delivery.queue).settled(delivery.stamp.delivery_tag);
        ledger_.decide(delivery.stamp.delivery_tag, Verdict::ack);
    } else {
        ready_.push_front(delivery.queue, unopened_copy(delivery));
    }
}

std::optional<Clock::time_point> UnsettledDeliveries::hold(AmqpDelivery& delivery) {
    if (!take_back(delivery)) {
        return std::nullopt;
    }
    Envelope copy = unopened_copy(delivery);
    own_delivery_of(copy).stamp = delivery.stamp;
    return held_.emplace_back(Held{pause_.due(Clock::now()), std::move(copy)}).due;
}

Clock::time_point UnsettledDeliveries::release_held(Clock::time_point now) {
    for (; !held_.empty() && held_.front().due <= now; held_.pop_front()) {
        apply(own_delivery_of(held_.front().envelope), Verdict::requeue);
    }
    return held_.empty() ? Clock::time_point::max() : held_.front().due;
}

void UnsettledDeliveries::give_back(const AmqpDelivery& delivery) {
    cursor(delivery.queue).given_back(delivery.stamp.delivery_tag);
    ledger_.decide(delivery.stamp.delivery_tag, delivery.stamp.stream_offset ? Verdict::ack : Verdict::requeue);
}

void UnsettledDeliveries::give_back_waiting() {
    for (auto waiting = std::exchange(ready_, QueueRotation<Envelope>{queues_.size()}); !waiting.empty();) {
        Envelope envelope = waiting.pop();
        if (const AmqpDelivery& delivery = own_delivery_of(envelope); keeps_order(delivery.queue)) {
            ready_.push(delivery.queue, std::move(envelope));
        } else {
            give_back(delivery);
        }
    }
    for (Held& held : std::exchange(held_, {})) {
        if (const AmqpDelivery& delivery = own_delivery_of(held.envelope); keeps_order(delivery.queue)) {
            held_.push_back(std::move(held));
        } else {
            ++settled_[static_cast<std::size_t>(Verdict::requeue)];
            give_back(delivery);
        }
    }
}

void UnsettledDeliveries::take_settlements(std::vector<Settlement>& frames, bool timer_fired) {
    ledger_.take(frames);
    flush_asked_ = false;
    flush_timer_set_ = flush_timer_set_ && !timer_fired;
}

std::uint64_t UnsettledDeliveries::clear() {
    ready_.clear();
    held_.clear();
    ledger_.clear();
    handed_out_ = 0;
    for (Queue& queue : queues_) {
        queue.cursor.rewind();
    }
    return ++generation_;
}

void UnsettledDeliveries::add_to(Metrics& metrics) const {
    metrics.received = received_;
    metrics.acked = settled_[static_cast<std::size_t>(Verdict::ack)];
    metrics.rejected = settled_[static_cast<std::size_t>(Verdict::reject)];
    metrics.requeued = settled_[static_cast<std::size_t>(Verdict::requeue)];
    metrics.poisoned = poisoned_;
    metrics.unacked = ledger_.undecided();
}

} // namespace consoomer::detail
