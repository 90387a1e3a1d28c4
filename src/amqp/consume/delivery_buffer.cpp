#include "delivery_buffer.hpp"

#include <consoomer/detail/config/effective_options.hpp>

#include <algorithm>
#include <typeinfo>

namespace consoomer::detail {

namespace {

/// For an envelope that is known to be ours.
AmqpDelivery& delivery_of(const Envelope& envelope) {
    return *static_cast<AmqpDelivery*>(EnvelopeAccess::delivery(envelope)); // NOLINT(*-static-cast-downcast)
}

/// The same delivery, not handed out yet. Only a stream's keeps its content.
Envelope unopened_copy(const AmqpDelivery& original) {
    auto copy = std::make_shared<AmqpDelivery>();
    copy->stamp = original.stamp;
    copy->stamp.redelivered = true;
    ++copy->stamp.delivery_count;
    copy->queue = original.queue;
    copy->unreadable = original.unreadable;
    copy->stream_content = original.stream_content;
    return EnvelopeAccess::received(original.stream_content, std::move(copy));
}

} // namespace

AmqpDelivery* amqp_delivery_of(const Envelope& envelope) noexcept {
    const Delivery* delivery = EnvelopeAccess::delivery(envelope);
    return delivery != nullptr && typeid(*delivery) == typeid(AmqpDelivery) ? &delivery_of(envelope) : nullptr;
}

DeliveryBuffer::DeliveryBuffer(TransportCore& core, const std::vector<QueueOptions>& queues)
    : core_{&core}, changed_{core.loop()}, ready_{queues.size()}, ledger_{queues.size()},
      cursors_(queues.size(), StreamCursor{core.options().consume.stream_offset.value_or(StreamPosition::next)}) {
    for (std::size_t i = 0; i < queues.size(); ++i) {
        prefetch_.push_back(prefetch_share(core.options().consume.max_unacked_messages, queues.size(), i));
        const Field* single = queues[i].arguments.find("x-single-active-consumer");
        keeps_order_.push_back(single != nullptr && *single == Field{true} && !is_stream(queues[i]));
    }
}

bool DeliveryBuffer::is_interrupted(const TakeCall& call) const {
    return closed_ || call.stops_before != stops_;
}

DeliveryBuffer::Taken DeliveryBuffer::take(std::vector<Envelope>& batch, std::size_t most, TakeCall& call,
                                           const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (!call.stops_before) {
        if (closed_) {
            ErrorValue::closed().raise();
        }
        call.stops_before = stops_;
    }
    const auto wait_is_over = [&] { return !consuming_ || !ready_.empty() || is_interrupted(call); };
    if (!wait_is_over()) {
        if (!call.deadline) {
            call.begin_to_wait();
        }
        changed_.wait(lock, *call.deadline, stop, wait_is_over);
    }
    if (is_interrupted(call) || stop.stop_requested()) {
        return Taken::interrupted;
    }
    if (!consuming_) { // even if other queues have messages, so that a lost one is never passed over in silence
        return Taken::not_consuming;
    }
    if (ready_.empty()) {
        return Taken::none_in_time;
    }
    for (; most > 0 && !ready_.empty(); --most) {
        Envelope& place = batch.emplace_back();
        place = hand_out();
    }
    return Taken::some;
}

Envelope DeliveryBuffer::hand_out() {
    ++received_;
    ++handed_out_;
    return ready_.pop();
}

bool DeliveryBuffer::await_consuming(const std::function<void()>& wake, const TakeCall& call,
                                     const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (is_interrupted(call) || consuming_) {
        return !is_interrupted(call);
    }
    const std::uint64_t attempts_before = attempts_;
    handover_wanted_ = false;
    if (!std::exchange(start_wanted_, true)) {
        lock.unlock();
        wake();
        lock.lock();
    }
    // Each step of the attempt has its own deadline.
    if (!changed_.wait(lock, never, stop, [&] { return attempts_ != attempts_before || is_interrupted(call); }) ||
        is_interrupted(call)) {
        return false;
    }
    if (failure_) {
        failure_->raise();
    }
    return true;
}

std::optional<Envelope> DeliveryBuffer::poll(bool& wake, std::optional<ErrorValue>& failure) {
    const std::lock_guard lock{mutex_};
    if (closed_) {
        failure = ErrorValue::closed();
    } else if (!consuming_) {
        wake = !std::exchange(start_wanted_, true);
        handover_wanted_ = false;
        if (!std::exchange(failure_polled_, true)) {
            failure = failure_;
        }
    } else if (!ready_.empty()) {
        return hand_out();
    }
    return std::nullopt;
}

void DeliveryBuffer::watch(std::function<void()> ring) {
    const std::lock_guard lock{mutex_};
    // A watcher waits where the loop cannot see it.
    if (ring && !ring_) {
        core_->loop().reserve_for_io_thread();
    } else if (!ring && ring_) {
        core_->loop().unreserve();
    }
    ring_ = std::move(ring);
}

bool DeliveryBuffer::is_open(const AmqpDelivery& delivery) const {
    return !delivery.settled && !closed_ && delivery.stamp.generation == generation_;
}

std::optional<DeliveryBuffer::Flush> DeliveryBuffer::settle(const Envelope& envelope, Verdict verdict) {
    AmqpDelivery& delivery = delivery_of(envelope);
    const std::lock_guard lock{mutex_};
    if (!is_open(delivery)) {
        return std::nullopt;
    }
    --handed_out_;
    apply(delivery, verdict);
    keep_as_spare(envelope);
    return owes_handover() ? Flush::now : flush_for(delivery.queue);
}

void DeliveryBuffer::keep_as_spare(const Envelope& envelope) {
    // A changed copy has other content, of any size.
    const auto& content = EnvelopeAccess::content(envelope);
    if (content && content.get() == delivery_of(envelope).reusable &&
        envelope.body().capacity() <= SpareMessages::largest) {
        spares_.contents.offer(std::const_pointer_cast<Content>(content));
        spares_.deliveries.offer(std::static_pointer_cast<AmqpDelivery>(EnvelopeAccess::shared_delivery(envelope)));
    }
}

void DeliveryBuffer::apply(AmqpDelivery& delivery, Verdict verdict) {
    delivery.settled = true;
    ++settled_.at(static_cast<std::size_t>(verdict));
    if (!delivery.stamp.stream_offset) {
        ledger_.decide(delivery.stamp.delivery_tag, verdict);
    } else if (verdict != Verdict::requeue) { // anything but an ack makes RabbitMQ 3 close the connection
        cursors_[delivery.queue].settled(delivery.stamp.delivery_tag);
        ledger_.decide(delivery.stamp.delivery_tag, Verdict::ack);
    } else {
        ready_.push_front(delivery.queue, unopened_copy(delivery));
        announce();
    }
}

/// Waiting lets one ack cover many messages, which is most of the broker's cost. It must not leave the broker idle.
DeliveryBuffer::Flush DeliveryBuffer::flush_for(std::size_t queue) {
    const bool half_used = 2 * ledger_.decided(queue) >= prefetch_[queue];
    const bool starving = ledger_.at_broker(queue) >= prefetch_[queue] && ready_.empty(queue);
    if (half_used || starving) {
        return std::exchange(flush_asked_, true) ? Flush::nothing : Flush::now;
    }
    return flush_asked_ || std::exchange(flush_timer_set_, true) ? Flush::nothing : Flush::soon;
}

std::optional<Clock::time_point> DeliveryBuffer::hold(AmqpDelivery& delivery) {
    const std::lock_guard lock{mutex_};
    if (!is_open(delivery)) {
        return std::nullopt;
    }
    delivery.settled = true;
    --handed_out_;
    Envelope copy = unopened_copy(delivery);
    delivery_of(copy).stamp = delivery.stamp;
    return held_.emplace_back(Held{pause_.due(Clock::now()), std::move(copy)}).due;
}

Clock::time_point DeliveryBuffer::release_held(Clock::time_point now) {
    const std::lock_guard lock{mutex_};
    for (; !held_.empty() && held_.front().due <= now; held_.pop_front()) {
        apply(delivery_of(held_.front().envelope), Verdict::requeue);
    }
    return held_.empty() ? never : held_.front().due;
}

void DeliveryBuffer::record_handler_time(Clock::duration elapsed) {
    const std::lock_guard lock{mutex_};
    handler_time_.record(elapsed);
}

void DeliveryBuffer::add_to(Metrics& metrics) const {
    const std::lock_guard lock{mutex_};
    metrics.received = received_;
    metrics.acked = settled_[static_cast<std::size_t>(Verdict::ack)];
    metrics.rejected = settled_[static_cast<std::size_t>(Verdict::reject)];
    metrics.requeued = settled_[static_cast<std::size_t>(Verdict::requeue)];
    metrics.poisoned = poisoned_;
    metrics.unacked = ledger_.undecided();
    metrics.handler_time = handler_time_;
}

ErrorValue DeliveryBuffer::last_loss() const {
    const std::lock_guard lock{mutex_};
    return last_loss_;
}

bool DeliveryBuffer::start_is_wanted() const {
    const std::lock_guard lock{mutex_};
    return start_wanted_ && !closed_;
}

void DeliveryBuffer::announce() {
    changed_.notify_all();
    if (ring_) {
        ring_();
    }
}

void DeliveryBuffer::end_attempt(std::optional<ErrorValue> failure) {
    const std::lock_guard lock{mutex_};
    consuming_ = !failure;
    start_wanted_ = false;
    ++attempts_;
    failure_ = std::move(failure);
    failure_polled_ = false;
    announce();
}

void DeliveryBuffer::lose_consumer(const ErrorValue& cause) {
    const std::lock_guard lock{mutex_};
    consuming_ = false;
    last_loss_ = cause;
    announce();
}

std::uint64_t DeliveryBuffer::lose_channel(const ErrorValue& cause) {
    const std::lock_guard lock{mutex_};
    consuming_ = false;
    last_loss_ = cause;
    ready_.clear();
    held_.clear();
    ledger_.clear();
    handed_out_ = 0;
    handover_wanted_ = false;
    for (StreamCursor& cursor : cursors_) {
        cursor.rewind();
    }
    announce();
    return ++generation_;
}

void DeliveryBuffer::give_back(const Envelope& envelope) {
    const AmqpDelivery& delivery = delivery_of(envelope);
    if (delivery.stamp.stream_offset) {
        cursors_[delivery.queue].given_back(delivery.stamp.delivery_tag);
    }
    ledger_.decide(delivery.stamp.delivery_tag, delivery.stamp.stream_offset ? Verdict::ack : Verdict::requeue);
}

void DeliveryBuffer::stop_consuming() {
    const std::lock_guard lock{mutex_};
    consuming_ = false;
    start_wanted_ = false;
    failure_.reset();
    ++stops_;
    handover_wanted_ = std::find(keeps_order_.begin(), keeps_order_.end(), true) != keeps_order_.end();
    for (auto buffered = std::exchange(ready_, QueueRotation<Envelope>{prefetch_.size()}); !buffered.empty();) {
        Envelope envelope = buffered.pop();
        if (const std::size_t queue = delivery_of(envelope).queue; keeps_order_[queue]) {
            ready_.push(queue, std::move(envelope));
        } else {
            give_back(envelope);
        }
    }
    for (Held& held : std::exchange(held_, {})) {
        if (keeps_order_[delivery_of(held.envelope).queue]) {
            held_.push_back(std::move(held));
        } else {
            ++settled_[static_cast<std::size_t>(Verdict::requeue)];
            give_back(held.envelope);
        }
    }
    changed_.notify_all();
}

bool DeliveryBuffer::is_ready_to_hand_over() const {
    const std::lock_guard lock{mutex_};
    return owes_handover();
}

void DeliveryBuffer::close() {
    const std::lock_guard lock{mutex_};
    closed_ = true;
    spares_ = {};
    announce();
}

bool DeliveryBuffer::deliver(std::vector<Arrival>& arrivals, SpareMessages& spares) {
    bool refused_some = false;
    std::size_t kept = 0;
    {
        const std::lock_guard lock{mutex_};
        for (auto& [envelope, verdict] : arrivals) {
            const AmqpDelivery& delivery = delivery_of(envelope);
            const auto& offset = delivery.stamp.stream_offset;
            ledger_.delivered(delivery.stamp.delivery_tag, delivery.queue);
            if (offset && verdict != Verdict::requeue) {
                cursors_[delivery.queue].delivered(delivery.stamp.delivery_tag, StreamMark::of(*offset, envelope));
            }
            poisoned_ += verdict == Verdict::reject || (!verdict && delivery.unreadable) ? 1U : 0U;
            if (!verdict) {
                ready_.push(delivery.queue, std::move(envelope));
                ++kept;
                continue;
            }
            if (offset && verdict == Verdict::reject) {
                cursors_[delivery.queue].settled(delivery.stamp.delivery_tag);
            }
            ledger_.decide(delivery.stamp.delivery_tag, offset ? Verdict::ack : *verdict);
            refused_some = true;
        }
        spares.contents.take_over(spares_.contents);
        spares.deliveries.take_over(spares_.deliveries);
        if (ring_ && kept > 0) {
            ring_();
        }
    }
    if (kept > 0) {
        changed_.notify_all();
    }
    arrivals.clear();
    return refused_some;
}

void DeliveryBuffer::take_settlements(std::vector<Settlement>& frames, bool timer_fired) {
    const std::lock_guard lock{mutex_};
    ledger_.take(frames);
    flush_asked_ = false;
    flush_timer_set_ = flush_timer_set_ && !timer_fired;
}

StreamCursor DeliveryBuffer::stream_cursor(std::size_t queue) const {
    const std::lock_guard lock{mutex_};
    return cursors_[queue];
}

void DeliveryBuffer::restart_stream(std::size_t queue) {
    const std::lock_guard lock{mutex_};
    cursors_[queue].restart();
}

void DeliveryBuffer::stream_subscribed(std::size_t queue) {
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch());
    const std::lock_guard lock{mutex_};
    cursors_[queue].subscribed(Timestamp{static_cast<std::uint64_t>(now.count())});
}

} // namespace consoomer::detail
