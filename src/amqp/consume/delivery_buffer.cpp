#include "delivery_buffer.hpp"

namespace consoomer::detail {

DeliveryBuffer::DeliveryBuffer(TransportCore& core, const std::vector<QueueOptions>& queues, Task on_change)
    : core_{&core}, loop_{&core.loop()}, completions_{core.loop()}, on_change_{std::move(on_change)},
      deliveries_{core.options().consume, queues}, pacer_{queues.size()} {}

void DeliveryBuffer::enter(TakeCall& call) const {
    if (!call.stops_before) {
        if (closed_) {
            ErrorValue::closed().raise();
        }
        call.stops_before = stops_;
    }
}

DeliveryBuffer::Taken DeliveryBuffer::take(std::vector<Envelope>& batch, std::size_t most, TakeCall& call,
                                           const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    enter(call);
    const auto wait_is_over = [&] { return !consuming_ || deliveries_.has_ready() || is_interrupted(call); };
    for (bool in_time = true; in_time && !wait_is_over() && !stop.stop_requested();) {
        pursue_body();
        if (!call.deadline) {
            call.begin_to_wait();
        }
        pause_reading(lock, *call.deadline);
        in_time = completions_.wait(lock, *call.deadline, stop, [&] { return wait_is_over() || is_body_wanted(); });
    }
    return stop.stop_requested() ? Taken::interrupted : hand_out(batch, most, call);
}

void DeliveryBuffer::pause_reading(std::unique_lock<std::mutex>& lock, Clock::time_point deadline) {
    const std::optional<Clock::time_point> ends = pacer_.take_pause();
    if (!ends || *ends >= deadline) {
        return;
    }
    lock.unlock();
    const bool paused = loop_->pause_until(*ends);
    const Clock::time_point now = Clock::now();
    if (paused && now >= deadline) { // the wait that follows would not read, and a backlog would look empty
        loop_->poll_ready();
    }
    lock.lock();
    if (paused) {
        pacer_.woke(*ends, now);
    }
}

void DeliveryBuffer::serve_io(const std::stop_token& stop) {
    {
        std::unique_lock lock{mutex_};
        pause_reading(lock, never);
    }
    Waiter{*loop_}.wait(never, stop);
}

DeliveryBuffer::Taken DeliveryBuffer::take_now(std::vector<Envelope>& batch, std::size_t most, TakeCall& call) {
    const std::lock_guard lock{mutex_};
    enter(call);
    return hand_out(batch, most, call);
}

DeliveryBuffer::Taken DeliveryBuffer::hand_out(std::vector<Envelope>& batch, std::size_t most, const TakeCall& call) {
    if (is_interrupted(call)) {
        return Taken::interrupted;
    }
    if (!consuming_) { // even if other queues have messages, so that a lost one is never passed over in silence
        return Taken::not_consuming;
    }
    if (!deliveries_.has_ready()) {
        pursue_body();
        if (body_failure_ && call.deadline && Clock::now() >= *call.deadline) { // an outage is no empty queue
            body_failure_->raise();
        }
        return Taken::none_in_time;
    }
    for (; most > 0 && deliveries_.has_ready(); --most) {
        Envelope& place = batch.emplace_back();
        place = deliveries_.hand_out();
    }
    return Taken::some;
}

void DeliveryBuffer::put_back(std::vector<Envelope>& batch) {
    const std::lock_guard lock{mutex_};
    for (; !batch.empty(); batch.pop_back()) {
        AmqpDelivery& delivery = own_delivery_of(batch.back());
        delivery.owner.reset();
        if (!closed_ && deliveries_.is_open(delivery)) {
            deliveries_.put_back(std::move(batch.back()));
        }
    }
    if (!consuming_ && !start_wanted_ && !closed_) { // it was out while the others were given back
        deliveries_.give_back_waiting();
    }
}

bool DeliveryBuffer::has_interrupted(const TakeCall& call) const {
    const std::lock_guard lock{mutex_};
    return is_interrupted(call);
}

DeliveryBuffer::Progress DeliveryBuffer::progress() const {
    const std::lock_guard lock{mutex_};
    return {attempts_, stops_, consuming_};
}

std::optional<ErrorValue> DeliveryBuffer::last_failure() const {
    const std::lock_guard lock{mutex_};
    return failure_;
}

bool DeliveryBuffer::want_consumers() {
    const std::lock_guard lock{mutex_};
    return ask_for_start();
}

bool DeliveryBuffer::ask_for_start() {
    handover_wanted_ = false;
    return !std::exchange(start_wanted_, true);
}

bool DeliveryBuffer::await_consuming(const std::function<void()>& wake, const TakeCall& call,
                                     const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (is_interrupted(call) || consuming_) {
        return !is_interrupted(call);
    }
    const std::uint64_t attempts_before = attempts_;
    if (ask_for_start()) {
        lock.unlock();
        wake();
        lock.lock();
    }
    // Each step of the attempt has its own deadline.
    if (!completions_.wait(lock, never, stop, [&] { return attempts_ != attempts_before || is_interrupted(call); }) ||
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
        wake = ask_for_start();
        if (!std::exchange(failure_polled_, true)) {
            failure = failure_;
        }
    } else if (deliveries_.has_ready()) {
        return deliveries_.hand_out();
    } else {
        pursue_body();
    }
    return std::nullopt;
}

void DeliveryBuffer::when_news(Completion completion, bool& wake) {
    const std::lock_guard lock{mutex_};
    if (closed_) {
        ErrorValue::closed().raise();
    }
    const bool has_news = consuming_ ? deliveries_.has_ready() || is_body_wanted() : failure_ && !failure_polled_;
    completions_.add([this, has_news, seen = changes_] { return has_news || changes_ != seen; }, std::move(completion));
    wake = !consuming_ && ask_for_start();
}

void DeliveryBuffer::watch(Completion notify, bool serves_io) {
    const std::lock_guard lock{mutex_};
    // Any other watcher waits where the loop cannot see it.
    const bool reserves = notify && !serves_io;
    if (std::exchange(reserves_loop_, reserves) != reserves) {
        reserves ? loop_->reserve_for_io_thread() : loop_->unreserve();
    }
    notify_ = std::move(notify);
}

std::optional<Flush> DeliveryBuffer::settle(const Envelope& envelope, Verdict verdict) {
    AmqpDelivery& delivery = own_delivery_of(envelope);
    const std::lock_guard lock{mutex_};
    const std::optional<Flush> flush = closed_ ? std::nullopt : deliveries_.settle(delivery, verdict);
    if (!flush) {
        return std::nullopt;
    }
    requeued_ = requeued_ || verdict == Verdict::requeue;
    // A changed copy has other content, of any size.
    if (const auto& content = EnvelopeAccess::content(envelope);
        content && content.get() == delivery.reusable && envelope.body().capacity() <= SpareMessages::largest) {
        spares_.contents.offer(std::const_pointer_cast<Content>(content));
        spares_.deliveries.offer(std::static_pointer_cast<AmqpDelivery>(EnvelopeAccess::shared_delivery(envelope)));
    }
    return owes_handover() ? Flush::now : flush;
}

std::optional<Clock::time_point> DeliveryBuffer::hold(AmqpDelivery& delivery) {
    const std::lock_guard lock{mutex_};
    return closed_ ? std::nullopt : deliveries_.hold(delivery);
}

bool DeliveryBuffer::holds(const Envelope& envelope) const {
    const std::lock_guard lock{mutex_};
    return !closed_ && deliveries_.is_open(own_delivery_of(envelope));
}

Clock::time_point DeliveryBuffer::release_held(Clock::time_point now) {
    const std::lock_guard lock{mutex_};
    requeued_ = true;
    return deliveries_.release_held(now);
}

void DeliveryBuffer::record_handler_time(Clock::duration elapsed) {
    const std::lock_guard lock{mutex_};
    handler_time_.record(elapsed);
}

void DeliveryBuffer::add_to(Metrics& metrics) const {
    const std::lock_guard lock{mutex_};
    deliveries_.add_to(metrics);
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

void DeliveryBuffer::complete_due() {
    const std::lock_guard lock{mutex_};
    completions_.complete_due();
}

void DeliveryBuffer::announce_again() {
    const std::lock_guard lock{mutex_};
    announce();
}

void DeliveryBuffer::wake_calls() {
    ++changes_;
    completions_.complete_due();
    loop_->defer(on_change_);
}

void DeliveryBuffer::announce() {
    wake_calls();
    if (notify_) {
        loop_->complete(Completion{notify_});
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
    handover_wanted_ = false;
    forget_body();
    const std::uint64_t generation = deliveries_.clear();
    announce();
    return generation;
}

void DeliveryBuffer::stop_consuming(bool hand_over) {
    const std::lock_guard lock{mutex_};
    consuming_ = false;
    start_wanted_ = false;
    failure_.reset();
    ++stops_;
    handover_wanted_ = hand_over;
    forget_body();
    deliveries_.give_back_waiting();
    wake_calls();
}

bool DeliveryBuffer::is_ready_to_hand_over() const {
    const std::lock_guard lock{mutex_};
    return owes_handover();
}

void DeliveryBuffer::close() {
    const std::lock_guard lock{mutex_};
    closed_ = true;
    forget_body();
    spares_ = {};
    announce();
}

bool DeliveryBuffer::deliver(std::vector<Arrival>& arrivals, SpareMessages& spares, Clock::time_point now) {
    bool refused_some = false;
    {
        const std::lock_guard lock{mutex_};
        for (auto& [envelope, verdict] : arrivals) {
            const std::size_t queue = own_delivery_of(envelope).queue;
            pacer_.delivered(queue, prefetch(queue));
            deliveries_.add(std::move(envelope), verdict);
            refused_some = refused_some || verdict;
        }
        pacer_.end_read(now);
        spares.contents.take_over(spares_.contents);
        spares.deliveries.take_over(spares_.deliveries);
        announce();
    }
    arrivals.clear();
    return refused_some;
}

void DeliveryBuffer::take_settlements(std::vector<Settlement>& frames, bool timer_fired) {
    const std::lock_guard lock{mutex_};
    deliveries_.take_settlements(frames, timer_fired);
    if (std::exchange(requeued_, false) && (deliveries_.has_ready() || is_body_wanted())) {
        announce();
    }
}

} // namespace consoomer::detail
