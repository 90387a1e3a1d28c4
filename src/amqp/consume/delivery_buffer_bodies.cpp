// How the delivery buffer has bodies loaded from a claim check's store. Only the next message's is, and only once a
// caller asks for a message. That keeps the order, and a prefetch of large messages takes no memory.
#include "delivery_buffer.hpp"

#include "amqp/store/claim_check.hpp"

namespace consoomer::detail {

void DeliveryBuffer::load_body() {
    const Envelope& next = *deliveries_.awaiting_body();
    const Duration pause = body_failure_ ? body_pause_.after_failure({}, random_fraction()) : Duration::zero();
    // Without its delivery, which must not be let go on another thread.
    const auto message = std::make_shared<Envelope>(EnvelopeAccess::received(EnvelopeAccess::content(next), nullptr));
    core_->delivery_loads().start(
        [claim_check = core_->claim_check(), message, pause](const std::stop_token& stop) {
            sleep_unless_stopped(pause, stop);
            *message = claim_check->load(*message, stop);
        },
        [this, message, tag = own_delivery_of(next).stamp.delivery_tag](std::optional<ErrorValue> failure) {
            // Taken out, since the store's thread may hold on to its place for a moment.
            on_body_loaded(tag, std::exchange(*message, {}), std::move(failure));
        });
    loading_body_ = true;
}

void DeliveryBuffer::pursue_body() {
    if (!is_body_wanted()) {
        return;
    }
    load_body();
    if (body_failure_ && !std::exchange(body_failure_told_, true)) {
        body_failure_->raise();
    }
}

void DeliveryBuffer::forget_body() {
    if (std::exchange(loading_body_, false)) {
        core_->delivery_loads().cancel();
    }
    body_failure_.reset();
}

void DeliveryBuffer::on_body_loaded(std::uint64_t tag, const Envelope& message, std::optional<ErrorValue> failure) {
    std::optional<std::string> poison;
    if (failure && failure->kind == ErrorValue::Kind::decode) {
        poison = std::exchange(failure, std::nullopt)->message;
    }
    std::optional<Envelope> rejected;
    {
        const std::lock_guard lock{mutex_};
        loading_body_ = false;
        body_failure_.reset();
        const Envelope* next = deliveries_.awaiting_body();
        if (next == nullptr || own_delivery_of(*next).stamp.delivery_tag != tag) {
            // A stream's requeue has put another message first.
        } else if (failure) {
            body_failure_ =
                failure->during("loading a body for queue " + in_quotes(own_delivery_of(*next).stamp.queue));
            body_failure_told_ = false;
        } else if (poison) {
            rejected = deliveries_.lose_body(*poison);
        } else {
            deliveries_.give_body(EnvelopeAccess::content(message), core_->options().claim_check);
        }
        if (!body_failure_) {
            body_pause_ = {};
        }
        announce();
    }
    if (rejected) {
        on_rejected_(*rejected, poison.value_or(""));
    }
}

} // namespace consoomer::detail
