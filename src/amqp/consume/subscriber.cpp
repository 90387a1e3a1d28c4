#include "subscriber.hpp"

#include "amqp/protocol/field_codec.hpp"

#include <consoomer/detail/protocol/route_headers.hpp>

#include <algorithm>
#include <charconv>

namespace consoomer::detail {

namespace {

constexpr Duration longest_ack_wait = std::chrono::milliseconds{3};
/// Whoever deletes a queue is often about to declare it again.
constexpr Duration redeclare_grace = std::chrono::milliseconds{500};
/// A channel holds settlements back while a quorum queue has this many to commit, and drops them when it closes.
constexpr std::size_t quorum_command_window = 32;
constexpr Duration quorum_commit_grace = std::chrono::milliseconds{250};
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

Subscriber::Subscriber(TransportCore& core, DeliveryBuffer& buffer, const std::vector<QueueOptions>& queues)
    : core_{&core}, buffer_{&buffer}, attempt_timer_{core.loop()}, flush_timer_{core.loop()}, held_timer_{core.loop()},
      anchor_timer_{core.loop()} {
    const Options& options = core.options();
    for (const QueueOptions& queue : queues) {
        const QueueFlags flags = queue.flags.value_or(QueueFlags{});
        const bool typed = queue.arguments.contains("x-queue-type");
        consumers_.push_back({.queue = queue.name,
                              .stream = is_stream(queue),
                              .type_unknown = !typed && (flags.passive || !options.topology.auto_setup)});
        owns_exclusive_queue_ = owns_exclusive_queue_ || flags.exclusive;
        has_ordered_queue_ = has_ordered_queue_ || buffer.keeps_order(consumers_.size() - 1);
    }
    core.loop().run([this] { core_->loop().add_listener(*this); });
}

void Subscriber::start(bool paced) {
    if (shut_down_ || ticket_ || attempt_timer_.is_set() || !buffer_->start_is_wanted()) {
        return;
    }
    const Clock::time_point earliest = paced ? std::max(after_loss_, after_failure_) : after_loss_;
    if (earliest > Clock::now()) {
        attempt_timer_.set(earliest, [this] { attempt(); });
    } else {
        attempt();
    }
}

void Subscriber::attempt() {
    ++attempts_;
    ticket_ = core_->retries().admit();
    if (!ticket_) {
        end_attempt(ErrorValue::circuit_open());
        return;
    }
    Declarations steps = needed_declarations();
    if (steps.empty()) {
        open_channel();
        return;
    }
    declarer_.emplace(*core_, Direction::consuming, std::move(steps), [this](Declared result) {
        declarer_.reset();
        if (result.failure) {
            end_attempt(std::move(result.failure));
        } else {
            declared_ = true;
            open_channel();
        }
    });
}

Declarations Subscriber::needed_declarations() const {
    if (const TopologyOptions& topology = core_->options().topology; topology.auto_setup && !declared_) {
        return full_plan(topology);
    }
    // Consuming a queue that is gone would close the channel, and take the other queues' deliveries with it.
    Declarations lookups;
    for (const Consumer& consumer : consumers_) {
        if (channel_ && consumer.tag.empty()) {
            lookups.push_back(queue_lookup(consumer.queue));
        }
    }
    return lookups;
}

void Subscriber::open_channel() {
    if (channel_open_) {
        consume_next();
    } else if (!channel_) {
        channel_ = core_->open_channel(Direction::consuming, *this);
    }
}

void Subscriber::on_channel_open() {
    channel_open_ = true;
    if (ticket_ && !declarer_) {
        consume_next();
    }
}

void Subscriber::consume_next() {
    const auto consumer =
        std::find_if(consumers_.begin(), consumers_.end(), [](const Consumer& each) { return each.tag.empty(); });
    if (consumer == consumers_.end()) {
        end_attempt(std::nullopt);
        return;
    }
    const auto index = static_cast<std::size_t>(consumer - consumers_.begin());
    starting_ = consumer->queue;
    consumer->tag = "consoomer." + std::to_string(++tags_) + "." + std::to_string(index);
    Table arguments = core_->options().consume.consumer_arguments;
    if (consumer->stream) {
        const StreamCursor cursor = buffer_->stream_cursor(index);
        arguments.set("x-stream-offset", cursor.position());
        consumer->anchor = cursor.anchor();
    }
    amqp_basic_qos_t qos{0, static_cast<std::uint16_t>(buffer_->prefetch(index)), 0};
    channel_->call(AMQP_BASIC_QOS_METHOD, &qos, [](Method) {});
    Pool pool;
    amqp_basic_consume_t consume{0, as_bytes(consumer->queue), as_bytes(consumer->tag), 0, 0, 0,
                                 0, to_amqp(arguments, pool)};
    const auto once_started = consumer->once_started = std::make_shared<Task>();
    channel_->call(AMQP_BASIC_CONSUME_METHOD, &consume, [this, index, attempt = attempts_, once_started](Method) {
        buffer_->stream_subscribed(index);
        if (consumers_[index].anchor) {
            watch_anchors();
        }
        if (consumers_[index].once_started == once_started) {
            consumers_[index].once_started.reset();
        }
        if (*once_started) {
            (*once_started)();
        }
        if (ticket_ && attempt == attempts_) {
            starting_.clear();
            consume_next();
        }
    });
}

void Subscriber::end_attempt(std::optional<ErrorValue> failure) {
    if (failure && failure->reply_code == 405) {
        failure->retryable = is_transient_reply(405, "", owns_exclusive_queue_ && ever_consumed_);
    }
    if (ticket_) {
        core_->retries().record(*std::exchange(ticket_, std::nullopt), failure);
    }
    declarer_.reset();
    starting_.clear();
    if (failure) {
        after_failure_ =
            deadline_after(std::max(pause_.after_failure({}, random_fraction()), ReconnectPause::shortest));
    } else {
        consuming_since_ = Clock::now();
        ever_consumed_ = true;
    }
    buffer_->end_attempt(std::move(failure));
}

void Subscriber::abort_attempt() {
    attempt_timer_.cancel();
    declarer_.reset();
    starting_.clear();
    consuming_since_.reset();
    if (ticket_) {
        core_->retries().record(*std::exchange(ticket_, std::nullopt), CircuitBreaker::Outcome::ignored);
    }
}

void Subscriber::note_loss(Duration least_pause) {
    declared_ = declared_ && !core_->options().topology.redeclare_on_reconnect;
    if (const auto since = std::exchange(consuming_since_, std::nullopt)) {
        after_loss_ =
            deadline_after(std::max(least_pause, pause_.after_failure(Clock::now() - *since, random_fraction())));
    }
}

void Subscriber::forget_channel(const ErrorValue& cause) {
    channel_.reset();
    channel_open_ = false;
    anchor_timer_.cancel();
    arrivals_.clear();
    frames_since_cancel_ = 0;
    held_back_since_.reset();
    for (Consumer& consumer : consumers_) {
        consumer.tag.clear();
        consumer.once_started.reset();
    }
    generation_ = buffer_->lose_channel(cause);
}

void Subscriber::report_stopped() {
    for (const Task& done : std::exchange(stopped_, {})) {
        done();
    }
}

void Subscriber::on_channel_lost(const ErrorValue& failure) {
    if (failure.kind == ErrorValue::Kind::broker && !ticket_) { // a lost connection has been logged already
        core_->log().warn("the channel that consumes queue " + in_quotes(consumers_.front().queue) +
                          (consumers_.size() > 1 ? " and others" : "") +
                          " was closed, and its unsettled messages will be delivered again: " + failure.message);
    }
    note_loss(Duration::zero());
    forget_channel(failure);
    if (ticket_) {
        end_attempt(starting_.empty() ? failure : failure.during("consuming queue " + in_quotes(starting_)));
    }
    report_stopped();
}

void Subscriber::on_loop_failed(const ErrorValue& failure) {
    attempt_timer_.cancel();
    flush_timer_.cancel();
    held_timer_.cancel();
    declarer_.reset();
    note_loss(Duration::zero());
    forget_channel(failure);
    buffer_->take_settlements(frames_, true);
    frames_.clear();
    if (ticket_ || buffer_->start_is_wanted()) {
        end_attempt(failure);
    }
    report_stopped();
}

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
        hand_over();
        buffer_->restart_stream(index);
        lose_consumer(index, "the stream was deleted; one of that name will be read from its first message", pause);
    } else {
        lose_consumer(index, "the queue was deleted, its node is down, or the consumer timeout fired", pause);
    }
}

void Subscriber::lose_consumer(std::size_t index, const std::string& reason, Duration least_pause) {
    hand_over();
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
    hand_over();
    cancel(consumers_[index], [] {});
    buffer_->restart_stream(index);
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
        core_->log().error("rejected message " + in_quotes(envelope.properties().message_id.value_or("")) +
                           " of queue " + in_quotes(consumer.queue) + " unread: " + message.poison);
    }
    arrivals_.push_back({std::move(envelope), verdict});
    message.spare = spares_.contents.take();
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

void Subscriber::hand_over() {
    if (!arrivals_.empty()) {
        core_->health().message_moved(Clock::now());
        if (buffer_->deliver(arrivals_, spares_)) {
            flush();
        }
    }
}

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
    buffer_->stop_consuming();
    declared_ = false; // an auto-delete queue goes with its consumer
    if (!channel_open_) {
        done();
        return;
    }
    const auto awaited = std::make_shared<std::size_t>(1);
    const Task count_down = [this, awaited] {
        if (--*awaited == 0) {
            hand_over();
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

void Subscriber::detach() noexcept {
    core_->loop().remove_listener(*this);
}

} // namespace consoomer::detail
