#include "receiver.hpp"

namespace consoomer::detail {

AmqpDelivery::~AmqpDelivery() {
    if (owner && !settled) {
        owner->dropped(*this);
    }
}

Receiver::Receiver(const std::shared_ptr<TransportCore>& core) : Receiver{core, queues_of(core->options().topology)} {}

Receiver::Receiver(std::shared_ptr<TransportCore> core, const std::vector<QueueOptions>& queues)
    : core_{std::move(core)}, has_queues_{!queues.empty()}, buffer_{*core_, queues, [this] { gets_.serve(); }},
      subscriber_{*core_, buffer_, queues}, gets_{*core_, *this, subscriber_} {}

template <class Action>
Task Receiver::on_subscriber(Action action) {
    return [alive = weak_from_this(), action] {
        if (const auto self = alive.lock()) {
            action(self->subscriber_);
        }
    };
}

void Receiver::require_queues() const {
    if (!has_queues_) {
        throw InvalidArgument{"receiving needs a queue; set the option queue or queues, as in ?queue=orders"};
    }
}

void Receiver::prepare(bool paced, const std::stop_token& stop) {
    require_queues();
    try {
        core_->loop().start();
    } catch (const Error&) {
        if (paced) { // without a loop there is no timer to do it
            sleep_unless_stopped(ReconnectPause::shortest, stop);
        }
        throw;
    }
}

void Receiver::keep_unreadable() {
    core_->loop().run([this] { subscriber_.keep_unreadable(); });
}

void Receiver::claim(const Envelope& envelope) {
    own_delivery_of(envelope).owner = shared_from_this();
}

bool Receiver::take(std::vector<Envelope>& batch, std::size_t most, DeliveryBuffer::TakeCall& call, bool paced,
                    const std::stop_token& stop) {
    EventLoop::require_right_to_wait();
    prepare(paced, stop);
    for (bool restarted = false;; restarted = true) {
        const DeliveryBuffer::Taken taken = buffer_.take(batch, most, call, stop);
        if (taken != DeliveryBuffer::Taken::not_consuming) {
            for (const Envelope& envelope : batch) {
                claim(envelope);
            }
            return taken != DeliveryBuffer::Taken::interrupted;
        }
        // A connection that is lost as often as it is made must not keep the call from ending.
        if (restarted && !call.deadline) {
            call.begin_to_wait();
        } else if (restarted && Clock::now() >= *call.deadline) {
            buffer_.last_loss().raise();
        }
        if (!start_consuming(call, paced, stop)) {
            return false;
        }
    }
}

bool Receiver::start_consuming(const DeliveryBuffer::TakeCall& call, bool paced, const std::stop_token& stop) {
    const auto wake = [&] {
        core_->loop().post(on_subscriber([paced](Subscriber& subscriber) { subscriber.start(paced); }));
    };
    if (paced) {
        return buffer_.await_consuming(wake, call, stop);
    }
    bool consuming = false;
    try {
        core_->retries().run([&] { consuming = buffer_.await_consuming(wake, call, stop); }, stop);
    } catch (const Cancelled&) {
        return false;
    } catch (const Closed&) {
        return false;
    }
    return consuming;
}

std::optional<Envelope> Receiver::poll() {
    prepare(true, {});
    bool wake = false;
    std::optional<ErrorValue> failure;
    std::optional<Envelope> envelope = buffer_.poll(wake, failure);
    if (wake) {
        core_->loop().post(on_subscriber([](Subscriber& subscriber) { subscriber.start(true); }));
    }
    if (failure) {
        failure->raise();
    }
    if (envelope) {
        claim(*envelope);
    }
    return envelope;
}

DeliveryBuffer::Taken Receiver::take_now(std::vector<Envelope>& batch, std::size_t most,
                                         DeliveryBuffer::TakeCall& call) {
    const DeliveryBuffer::Taken taken = buffer_.take_now(batch, most, call);
    for (const Envelope& envelope : batch) {
        claim(envelope);
    }
    return taken;
}

bool Receiver::take_if_ready(std::vector<Envelope>& batch, std::size_t most, DeliveryBuffer::TakeCall& call) {
    try {
        return take_now(batch, most, call) == DeliveryBuffer::Taken::some;
    } catch (const StoreError&) { // the call hears how the next attempt ends
        return false;
    }
}

Canceller Receiver::begin_get(GetRequest& request, Callback done) {
    require_queues();
    if (take_if_ready(*request.batch, request.most, request.call)) {
        done(nullptr);
        return {};
    }
    return gets_.begin(request, std::move(done));
}

void Receiver::put_back(std::vector<Envelope>& batch) {
    if (batch.empty() || core_->is_in_forked_child()) {
        return;
    }
    buffer_.put_back(batch);
    core_->loop().post(on_subscriber([this](Subscriber& subscriber) {
        buffer_.announce_again();
        subscriber.flush();
    }));
}

void Receiver::notify_when_message(Completion notice) {
    prepare(false, {});
    bool wake = false;
    buffer_.when_news(std::move(notice), wake);
    core_->loop().post(on_subscriber([this, wake](Subscriber& subscriber) {
        buffer_.complete_due();
        if (wake) {
            subscriber.start(true);
        }
    }));
}

/// Like `stop_consuming()`, it does not fail: however it ends, the consumers are gone or going.
class Receiver::StopCall final : public PendingCall, public std::enable_shared_from_this<StopCall> {
public:
    StopCall(Receiver& receiver, bool leaving, Duration limit, Callback done)
        : PendingCall{receiver.core_->loop(), std::move(done)}, receiver_{&receiver}, leaving_{leaving},
          deadline_{deadline_or_never(limit)} {}

    void begin() override {
        begun_ = true;
        timer().set(deadline_, [this] { end(nullptr); });
        const Task stopped = [open = weak_from_this()] {
            if (const auto self = open.lock()) {
                self->end(nullptr);
            }
        };
        if (!leaving_) {
            receiver_->subscriber_.stop(stopped);
        } else if (!receiver_->stop_if_last(stopped)) {
            end(nullptr);
        }
    }

    void abort(const ErrorValue& reason) override {
        if (!begun_ && reason.kind != ErrorValue::Kind::closed) {
            begin();
        }
        end(nullptr);
    }

private:
    Receiver* receiver_;
    bool leaving_;
    Clock::time_point deadline_;
    bool begun_ = false;
};

Canceller Receiver::begin_stop(bool leaving_consume_loop, Duration limit, Callback done) {
    return core_->calls().begin(std::make_shared<StopCall>(*this, leaving_consume_loop, limit, std::move(done)));
}

bool Receiver::settle(const Envelope& envelope, Verdict verdict) {
    const AmqpDelivery* delivery = amqp_delivery_of(envelope);
    if (delivery == nullptr || delivery->owner.get() != this) {
        throw InvalidArgument{
            "this transport did not deliver the envelope; call ack(), reject() or requeue() on the transport that did"};
    }
    const std::optional<Flush> flush = buffer_.settle(envelope, verdict);
    if (flush && flush != Flush::nothing) {
        Task task = on_subscriber([soon = flush == Flush::soon](Subscriber& subscriber) {
            soon ? subscriber.flush_soon() : subscriber.flush();
        });
        if (!core_->loop().try_run(task)) {
            core_->loop().post(std::move(task));
        }
    }
    return flush.has_value();
}

bool Receiver::reject_because(const Envelope& envelope, const Error& reason) {
    const bool rejected = settle(envelope, Verdict::reject);
    if (rejected) {
        core_->log().warn("rejected message " + in_quotes(envelope.properties().message_id.value_or("")) +
                          " of queue " + in_quotes(envelope.stamp<ReceivedStamp>()->queue) + ": " + reason.what());
    }
    return rejected;
}

void Receiver::hold(AmqpDelivery& delivery, const std::string& why, bool is_error) {
    const std::optional<Clock::time_point> due = buffer_.hold(delivery);
    std::string line = "a message of queue " + in_quotes(delivery.stamp.queue) + " " + why;
    if (due) {
        core_->loop().post(on_subscriber([due = *due](Subscriber& subscriber) { subscriber.release_held_at(due); }));
        line += "; it will be requeued in " +
                std::to_string(std::chrono::ceil<std::chrono::milliseconds>(*due - Clock::now()).count()) + " ms";
    }
    if (is_error) {
        core_->log().error(line);
    } else if (due) {
        core_->log().warn(line);
    }
}

void Receiver::dropped(AmqpDelivery& delivery) noexcept {
    if (core_->is_in_forked_child()) {
        return;
    }
    try {
        hold(delivery, "was dropped without ack(), reject() or requeue()", false);
    } catch (const std::exception& error) { // out of memory; it comes back when the channel closes
        core_->log().error(error.what());
    }
}

Waiter Receiver::stop_consuming() {
    Waiter done{core_->loop()};
    core_->loop().run([&] { subscriber_.stop(done.completer()); });
    return done;
}

Waiter Receiver::close() {
    Waiter done{core_->loop()};
    core_->loop().run([&] { subscriber_.shut_down(done.completer()); });
    core_->loop().run([this] { core_->loop().remove_listener(subscriber_); });
    return done;
}

void Receiver::enter_consume_loop() {
    const std::lock_guard lock{consume_loops_mutex_};
    ++consume_loops_;
}

bool Receiver::stop_if_last(Task stopped) {
    // Under the lock, so that no new call is hit by the stop.
    const std::lock_guard lock{consume_loops_mutex_};
    const bool last = --consume_loops_ == 0;
    if (last) {
        subscriber_.stop(std::move(stopped));
    }
    return last;
}

std::optional<Waiter> Receiver::leave_consume_loop() {
    Waiter done{core_->loop()};
    bool last = false;
    core_->loop().run([&] { last = stop_if_last(done.completer()); });
    return last ? std::optional{done} : std::nullopt;
}

} // namespace consoomer::detail
