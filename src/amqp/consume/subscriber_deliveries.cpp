// What the subscriber does with deliveries and with the broker's cancels.
#include "subscriber.hpp"

#include "amqp/store/claim_check.hpp"

#include <consoomer/detail/protocol/route_headers.hpp>

#include <charconv>

namespace consoomer::detail {

namespace {

/// Whoever deletes a queue is often about to declare it again.
constexpr Duration redeclare_grace = std::chrono::milliseconds{500};
/// A stream delivers at once what it holds. One that stays silent this long does not hold the anchor.
constexpr Duration anchor_patience = std::chrono::seconds{3};

/// A tag ends in the index of its queue.
std::size_t queue_of(std::string_view tag) {
    tag.remove_prefix(tag.rfind('.') + 1);
    std::size_t index = SIZE_MAX;
    std::from_chars(tag.data(), tag.data() + tag.size(), index);
    return index;
}

std::optional<std::uint64_t> count_in(const Headers& headers, std::string_view name) {
    const auto number = headers.integer(name);
    return number && *number >= 0 ? std::optional{static_cast<std::uint64_t>(*number)} : std::nullopt;
}

std::shared_ptr<const Unreadable> unreadable_from(const Inbound& message) {
    auto unreadable = std::make_shared<Unreadable>();
    unreadable->reason = message.poison;
    if (message.body_file) {
        unreadable->load_body = [file = message.body_file] { return file->load(); };
    }
    return unreadable;
}

} // namespace

void Subscriber::on_notice(Method method) {
    if (method.id == AMQP_BASIC_CANCEL_METHOD) {
        on_cancelled(as_text(method.as<amqp_basic_cancel_t>().consumer_tag));
    }
}

void Subscriber::on_cancelled(std::string_view tag) {
    const std::size_t index = queue_of(tag);
    if (index >= consumers_.size() || consumers_[index].tag != tag) {
        return;
    }
    // After a consumer timeout, RabbitMQ 4.3 keeps the consumer until it is answered. It takes a cancel as it takes a
    // cancel-ok, for which older releases close the connection; those ignore a cancel of what they have removed.
    amqp_basic_cancel_t answer{as_bytes(tag), /*nowait*/ 1};
    channel_->cast(AMQP_BASIC_CANCEL_METHOD, &answer);
    Consumer& consumer = consumers_[index];
    consumer.tag.clear();
    const Duration pause = core_->options().topology.redeclare_on_reconnect ? Duration::zero() : redeclare_grace;
    if (consumer.stream) {
        deliver_arrivals();
        buffer_->with_cursor(index, std::mem_fn(&StreamCursor::restart));
        lose_consumer(index, "the stream was deleted; one of that name will be read from its first message", pause);
    } else {
        lose_consumer(index, "the queue was deleted, its node is down, or the consumer timeout fired", pause);
    }
}

void Subscriber::lose_consumer(std::size_t index, const std::string& reason, Duration least_pause) {
    deliver_arrivals();
    const ErrorValue cause =
        ErrorValue::connection(ConnectStage::established, "the broker cancelled the consumer of queue " +
                                                              in_quotes(consumers_[index].queue) + ": " + reason);
    core_->log().warn(cause.message);
    note_loss(least_pause);
    buffer_->lose_consumer(cause);
}

/// Whether the first delivery of a stream's consumer is new to the program.
bool Subscriber::check_anchor(std::size_t index, StreamMark first) {
    const StreamCursor::Anchor anchor = *std::exchange(consumers_[index].anchor, std::nullopt);
    if (first == anchor.mark) {
        return !anchor.done;
    }
    if (first.offset <= anchor.mark.offset) {
        restart_stream(index);
        return false;
    }
    if (const std::uint64_t wanted = anchor.mark.offset + (anchor.done ? 1 : 0); first.offset > wanted) {
        core_->log().warn("stream " + in_quotes(consumers_[index].queue) + " no longer holds offsets " +
                          std::to_string(wanted) + " to " + std::to_string(first.offset - 1) +
                          ", which were not read; raise its x-max-age or x-max-length-bytes");
    }
    return true;
}

/// The round trip tells a silent stream from a silent network.
void Subscriber::watch_anchors() {
    anchor_timer_.set(deadline_after(anchor_patience), [this] {
        after_round_trip([this, tags = tags_] {
            for (std::size_t index = 0; index < consumers_.size() && tags == tags_; ++index) {
                if (!consumers_[index].tag.empty() && consumers_[index].anchor) {
                    restart_stream(index);
                }
            }
        });
    });
}

void Subscriber::restart_stream(std::size_t index) {
    deliver_arrivals();
    cancel(consumers_[index], [] {});
    buffer_->with_cursor(index, std::mem_fn(&StreamCursor::restart));
    const ErrorValue cause = ErrorValue::connection(
        ConnectStage::established, "stream " + in_quotes(consumers_[index].queue) +
                                       " was deleted and made again, so it is read from its first message");
    core_->log().warn(cause.message);
    buffer_->lose_consumer(cause);
}

/// All but the stamp's text is as new.
std::shared_ptr<AmqpDelivery> Subscriber::blank_delivery() {
    std::shared_ptr<AmqpDelivery> delivery = spares_.deliveries.take();
    if (!delivery) {
        return std::make_shared<AmqpDelivery>();
    }
    delivery->owner.reset();
    delivery->settled = false;
    delivery->unreadable.reset();
    delivery->stamp.delivery_count = 0;
    return delivery;
}

void Subscriber::on_message(Inbound& message) {
    const std::size_t index = queue_of(message.consumer_tag);
    if (message.returned || index >= consumers_.size()) {
        return;
    }
    Consumer& consumer = consumers_[index];
    Headers& headers = message.content->headers;
    auto delivery = blank_delivery();
    delivery->queue = index;
    ReceivedStamp& stamp = delivery->stamp;
    stamp.queue = consumer.queue;
    stamp.exchange = message.exchange;
    stamp.routing_key = message.routing_key;
    stamp.redelivered = message.redelivered;
    stamp.delivery_tag = message.delivery_tag;
    stamp.generation = generation_;
    if (message.redelivered) { // on a first delivery the header is the publisher's
        stamp.delivery_count = count_in(headers, "x-delivery-count").value_or(1);
    }
    if (headers.contains(route_header::due)) {
        warn_if_early(consumer, headers);
    }
    route_header::absorb(headers, stamp);
    if (consumer.stream) {
        stamp.stream_offset = count_in(headers, "x-stream-offset");
        delivery->stream_content = stamp.stream_offset ? message.content : nullptr;
    } else if (consumer.type_unknown) {
        warn_if_stream(consumer, headers);
    }
    delivery->reusable =
        message.size <= SpareMessages::largest && !stamp.stream_offset ? message.content.get() : nullptr;

    if (BodyReference::is_in(message.content->body, headers) && message.poison.empty()) {
        expect_body(*delivery, message);
    }
    if (!message.poison.empty() && keeps_unreadable_) {
        delivery->unreadable = unreadable_from(message);
    }
    Envelope envelope = EnvelopeAccess::received(std::move(message.content), std::move(delivery));
    std::optional<Verdict> verdict;
    // It may have been on its way while the consumer was being cancelled.
    if (message.consumer_tag != consumer.tag ||
        (consumer.anchor && !check_anchor(index, StreamMark::of(stamp.stream_offset.value_or(0), envelope)))) {
        verdict = Verdict::requeue;
    } else if (!message.poison.empty() && !keeps_unreadable_) {
        verdict = Verdict::reject;
        log_rejection(envelope, message.poison);
    }
    arrivals_.push_back({std::move(envelope), verdict});
    message.spare = spares_.contents.take();
}

void Subscriber::expect_body(AmqpDelivery& delivery, Inbound& message) {
    if (!core_->claim_check()) {
        if (!keeps_unreadable_ && !std::exchange(warned_of_reference_, true)) {
            core_->log().warn("a message of queue " + in_quotes(delivery.stamp.queue) +
                              " has its body in a store, and is handed out without it; set the option claim_check to "
                              "the same store as the sender does, unless you only forward such messages");
        }
        return;
    }
    try {
        static_cast<void>(read_reference(message.content->headers, core_->options().consume.max_body_bytes));
    } catch (const DecodeError& error) {
        message.poison = error.what();
        return;
    }
    delivery.awaits_body = true;
    delivery.kept_if_unreadable = keeps_unreadable_;
    delivery.reusable = nullptr;
}

void Subscriber::log_rejection(const Envelope& envelope, const std::string& reason) const {
    core_->log().error("rejected message " + in_quotes(envelope.properties().message_id.value_or("")) + " of queue " +
                       in_quotes(own_delivery_of(envelope).stamp.queue) + " unread: " + reason);
}

/// The header proves nothing, since any publisher can set it, and settling a queue as a stream would lose messages.
void Subscriber::warn_if_early(const Consumer& consumer, const Headers& headers) {
    const std::chrono::milliseconds left = route_header::time_left(headers, std::chrono::system_clock::now());
    if (left.count() > 0 && Clock::now() >= next_early_warning_) {
        next_early_warning_ = Clock::now() + std::chrono::minutes{1};
        core_->log().warn("a delayed message reached queue " + in_quotes(consumer.queue) + " " +
                          std::to_string(left.count()) +
                          " ms early; unless the sender's clock is ahead, a policy with message-ttl or max-length "
                          "covers the delay queues: shield them as docs/permissions.md shows");
    }
}

void Subscriber::warn_if_stream(Consumer& consumer, const Headers& headers) {
    if (headers.contains("x-stream-offset")) {
        consumer.type_unknown = false;
        core_->log().warn("a message of queue " + in_quotes(consumer.queue) +
                          " has an x-stream-offset; if the queue is a stream, set queue_type=stream");
    }
}

void Subscriber::deliver_arrivals() {
    if (!arrivals_.empty()) {
        const Clock::time_point now = Clock::now();
        core_->health().message_moved(now);
        if (buffer_->deliver(arrivals_, spares_, now)) {
            flush();
        }
    }
}

} // namespace consoomer::detail
