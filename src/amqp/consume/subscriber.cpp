// How the subscriber starts its consumers, and starts them again.
#include "subscriber.hpp"

#include "amqp/protocol/field_codec.hpp"

#include <consoomer/detail/config/effective_options.hpp>

#include <algorithm>

namespace consoomer::detail {

Subscriber::Subscriber(TransportCore& core, DeliveryBuffer& buffer, const std::vector<QueueOptions>& queues)
    : core_{&core}, buffer_{&buffer}, attempt_timer_{core.loop()}, flush_timer_{core.loop()}, held_timer_{core.loop()},
      anchor_timer_{core.loop()} {
    const Options& options = core.options();
    constexpr double priorities = 1'000'000;
    for (const QueueOptions& queue : queues) {
        const QueueFlags flags = queue.flags.value_or(QueueFlags{});
        const bool typed = queue.arguments.contains("x-queue-type");
        consumers_.push_back(
            {.queue = queue.name,
             .stream = is_stream(queue),
             .type_unknown = !typed && (flags.passive || !options.topology.auto_setup),
             .priority = options.topology.partitions ? static_cast<std::int32_t>(random_fraction() * priorities) : 0});
        owns_exclusive_queue_ = owns_exclusive_queue_ || flags.exclusive;
        has_ordered_queue_ = has_ordered_queue_ || buffer.keeps_order(consumers_.size() - 1);
    }
    buffer.on_rejected([this](const Envelope& envelope, const std::string& reason) {
        log_rejection(envelope, reason);
        flush();
    });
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
    if (core_->options().topology.partitions && !arguments.contains("x-priority")) {
        arguments.set("x-priority", consumer->priority);
    }
    if (consumer->stream) {
        buffer_->with_cursor(index, [&](const StreamCursor& cursor) {
            arguments.set("x-stream-offset", cursor.position());
            consumer->anchor = cursor.anchor();
        });
    }
    amqp_basic_qos_t qos{0, static_cast<std::uint16_t>(buffer_->prefetch(index)), 0};
    channel_->call(AMQP_BASIC_QOS_METHOD, &qos, [](Method) {});
    Pool pool;
    amqp_basic_consume_t consume{0, as_bytes(consumer->queue), as_bytes(consumer->tag), 0, 0, 0,
                                 0, to_amqp(arguments, pool)};
    const auto once_started = consumer->once_started = std::make_shared<Task>();
    channel_->call(AMQP_BASIC_CONSUME_METHOD, &consume, [this, index, attempt = attempts_, once_started](Method) {
        const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch());
        buffer_->with_cursor(
            index, [now](StreamCursor& cursor) { cursor.subscribed({static_cast<std::uint64_t>(now.count())}); });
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

} // namespace consoomer::detail
