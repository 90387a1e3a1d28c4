#include "publisher.hpp"

#include <algorithm>
#include <functional>

namespace consoomer::detail {

namespace {

std::string route_of(const Outgoing& message) {
    return std::string{message.exchange}.append(1, '\0').append(message.routing_key);
}

} // namespace

Publisher::Publisher(TransportCore& core, SendQueue& sends, PendingRequests& requests, const DelayPlan& delays)
    : core_{&core}, sends_{&sends}, requests_{&requests}, delays_{core, delays}, backoff_{core.loop()},
      deadline_{core.loop()} {
    core.health().on_blocked([this](const std::optional<std::string>& reason) { on_blocked(reason); });
    core.loop().run([this] { core_->loop().add_listener(*this); });
}

void Publisher::pump() {
    if (state_ == State::shut_down) {
        return;
    }
    const Clock::time_point now = Clock::now();
    take_fresh(now);
    stalled_ = blocked_.has_value();
    if (!queued_.empty() && !backoff_.is_set()) {
        leave_doubtful_channel(now);
        if (state_ == State::closed) {
            open();
        } else if (state_ == State::ready && !stalled_) {
            write_queued(now);
        }
    }
    watch_deadlines(now);
    if (!finished_.empty()) {
        sends_->finish(finished_);
    }
}

void Publisher::take_fresh(Clock::time_point now) {
    sends_->take(scratch_);
    for (auto& publish : scratch_) {
        publish->since = now;
        queued_.push_back(std::move(publish));
    }
    scratch_.clear();
}

void Publisher::open() {
    state_ = State::opening;
    const TopologyOptions& topology = core_->options().topology;
    if (declared_ || !topology.auto_setup) {
        channel_ = core_->open_channel(Direction::publishing, *this);
        return;
    }
    Declarations steps = topology.declare_queues_on_send ? full_plan(topology) : exchange_plan(topology);
    // An exclusive queue belongs to the connection that declares it.
    const bool exclusive = std::any_of(steps.begin(), steps.end(), std::mem_fn(&Declaration::exclusive));
    const Direction direction = exclusive ? Direction::consuming : Direction::publishing;
    declarer_.emplace(*core_, direction, std::move(steps), [this](const Declared& result) {
        declarer_.reset();
        if (result.failure) {
            on_open_failed(*result.failure);
        } else {
            declared_ = true;
            open();
        }
    });
}

void Publisher::on_channel_open() {
    amqp_confirm_select_t select{0};
    channel_->call(AMQP_CONFIRM_SELECT_METHOD, &select, [this](Method) {
        state_ = State::ready;
        sends_->set_ready(true);
    });
}

void Publisher::write_queued(Clock::time_point now) {
    bool awaited = false;
    while (!queued_.empty() && may_write(*queued_.front(), now)) {
        std::shared_ptr<Publish> publish = std::move(queued_.front());
        queued_.pop_front();
        awaited = awaited || publish->paced;
        write(std::move(publish), now);
    }
    if (awaited) {
        sends_->complete_due();
    }
}

bool Publisher::may_write(Publish& publish, Clock::time_point now) {
    if (delays_.busy()) {
        return false;
    }
    if (publish.message.body == Outgoing::Body::to_store) {
        store_body(publish);
        return false;
    }
    publish.alone = publish.alone || is_untried_decimal(publish.message);
    const bool alone = publish.alone || (publish.message.delay && delays_.risks_connection());
    if ((!window_.empty() && (alone_in_flight_ || alone)) || channel_->congested()) {
        stalled_ = true;
        return false;
    }
    delayed_id_ = publish.id;
    return !publish.message.delay || delays_.prepare(*publish.message.delay, publish.message.rewrite().headers, now,
                                                     [this](const auto& failure) { on_delay_declared(failure); });
}

/// A stream answers a decimal by closing the connection, and only the broker knows where a message goes. So the first
/// on each route goes alone.
bool Publisher::is_untried_decimal(const Outgoing& message) {
    return !message.delay && has_decimal(message.headers()) && takes_decimals_.find(route_of(message)) == nullptr;
}

void Publisher::write(std::shared_ptr<Publish> publish, Clock::time_point now) {
    if (publish->reply_deadline) {
        if (now >= *publish->reply_deadline) {
            fail(std::move(publish), ErrorValue::timeout("the request's timeout passed before it could be sent"));
            return;
        }
        listen_for_replies();
    }
    if (auto stage = Publish::Stage::unwritten;
        !publish->stage.compare_exchange_strong(stage, Publish::Stage::written) && stage == Publish::Stage::withdrawn) {
        fail(std::move(publish), ErrorValue::cancelled());
    } else if (!encode(*publish)) {
        fail(std::move(publish),
             {.kind = ErrorValue::Kind::invalid,
              .message = "the headers do not fit this broker's frame_max; move large values into the body"});
    } else {
        publish->since = now;
        last_progress_ = publish->alone ? last_progress_ : now;
        alone_in_flight_ = publish->alone;
        if (!needs_content_again(*publish)) { // freeing it costs least while it is in the cache
            publish->drop_content();
        }
        window_.push(std::move(publish));
    }
}

/// To send it again, to tell its return from another's, or to explain or report its failure.
bool Publisher::needs_content_again(const Publish& publish) const {
    const Options& options = core_->options();
    return options.retry.enabled || options.events.send_failed || publish.alone || publish.message.delay ||
           publish.reply_deadline || publish.message.properties().message_id;
}

bool Publisher::encode(const Publish& publish) {
    const Outgoing& message = publish.message;
    const Properties& given = message.properties();
    const auto* stamp = message.envelope.stamp<PriorityStamp>();
    const MessageIds::Text id = sends_->message_ids().of(publish.id);
    return channel_->publish(
        {.exchange = message.exchange,
         .routing_key = message.routing_key,
         .mandatory = message.mandatory,
         .headers = &message.headers(),
         .properties = &given,
         .delivery_mode = given.delivery_mode.value_or(core_->options().publish.delivery_mode),
         .priority = stamp != nullptr ? std::optional{static_cast<std::uint8_t>(stamp->priority)} : given.priority,
         .message_id = given.message_id ? *given.message_id : std::string_view{id.data(), id.size()}},
        message.written_content());
}

void Publisher::listen_for_replies() {
    if (!std::exchange(listening_for_replies_, true)) {
        const amqp_bytes_t name = as_bytes(direct_reply_queue);
        amqp_basic_consume_t consume{0, name, as_bytes("consoomer.replies"), 0, /*no_ack*/ 1, 0, /*nowait*/ 1, {}};
        channel_->cast(AMQP_BASIC_CONSUME_METHOD, &consume);
    }
}

void Publisher::on_notice(Method method) {
    if (method.id == AMQP_BASIC_ACK_METHOD) {
        const auto& ack = method.as<amqp_basic_ack_t>();
        Publishes returned;
        window_.ack(ack.delivery_tag, ack.multiple != 0, scratch_, returned);
        last_progress_ = stalled_ ? Clock::now() : last_progress_;
        for (auto& publish : scratch_) {
            if (publish->alone && has_decimal(publish->message.headers())) {
                takes_decimals_.put(route_of(publish->message), true);
            }
            core_->retries().record(publish->ticket, CircuitBreaker::Outcome::success);
            finished_.push_back(std::move(publish));
        }
        scratch_.clear();
        for (auto& publish : returned) {
            on_returned(std::move(publish));
        }
    } else if (method.id == AMQP_BASIC_NACK_METHOD) {
        const auto& nack = method.as<amqp_basic_nack_t>();
        nacked_one_ = true;
        Publishes refused;
        window_.nack(nack.delivery_tag, nack.multiple != 0, refused);
        for (const auto& publish : refused) {
            publish->may_have_arrived = true; // in the other queues of its route
        }
        retry_or_fail(
            std::move(refused),
            {.kind = ErrorValue::Kind::nacked,
             .message =
                 "a queue on its route refused it, probably because the queue is full (x-overflow) or has failed",
             .retryable = true});
    }
}

void Publisher::on_returned(std::shared_ptr<Publish> publish) {
    if (publish->message.delay && !std::exchange(publish->delay_redeclared, true)) {
        delays_.reset();
        requeue(std::move(publish));
    } else {
        const bool to_queue = publish->message.exchange.empty();
        const bool delayed = publish->message.delay != nullptr;
        fail(std::move(publish),
             {.kind = ErrorValue::Kind::unroutable,
              .message =
                  delayed ? "it is unroutable, since its delay queue is missing or unbound; have an administrator "
                            "run consoomer setup with --delay, or Transport::setup_delays"
                  : to_queue
                      ? "it is unroutable, since there is no such queue"
                      : "it is unroutable, since no queue is bound for its routing key; create the queue and its "
                        "binding first, as setup() does, or set mandatory=false to let such messages be dropped"});
    }
}

void Publisher::on_message(Inbound& message) {
    if (!message.returned) {
        on_reply(message);
        return;
    }
    const Content& echo = *message.content;
    if (!window_.note_return(ReturnKey::of(echo.properties.message_id.value_or(""), message.exchange,
                                           message.routing_key, echo.body, echo.headers),
                             return_keys())) {
        // Its ack would pass for a success.
        give_up_channel("the broker returned a message that matches no send in flight");
    }
}

ReturnKey Publisher::return_key(const Publish& publish) const {
    const Outgoing& sent = publish.message;
    if (!sent.mandatory) {
        return {};
    }
    if (const auto& id = sent.properties().message_id) { // the program's own ids need not be unique
        return ReturnKey::of(*id, sent.exchange, sent.routing_key, sent.written_body(), sent.headers());
    }
    const MessageIds::Text id = sends_->message_ids().of(publish.id);
    return ReturnKey::of_unique_id({id.data(), id.size()});
}

void Publisher::on_blocked(const std::optional<std::string>& reason) {
    if (reason != blocked_) {
        blocked_ = reason;
        sends_->set_blocked(reason);
        core_->loop().defer([this] { pump(); });
    }
}

} // namespace consoomer::detail
