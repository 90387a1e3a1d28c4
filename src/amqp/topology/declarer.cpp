#include "declarer.hpp"

#include "amqp/protocol/field_codec.hpp"

#include <consoomer/detail/topology/delivery_limit.hpp>

namespace consoomer::detail {

Declarer::Declarer(TransportCore& core, Direction direction, Declarations steps, Done done)
    : core_{&core}, direction_{direction}, steps_{std::move(steps)}, done_{std::move(done)},
      channel_{core.open_channel(direction, *this)} {}

Declarer::~Declarer() {
    channel_->close();
}

void Declarer::on_channel_open() {
    started_ = true;
    send_next();
}

void Declarer::on_channel_lost(const ErrorValue& failure) {
    if (started_ && failure.reply_code == AMQP_PRECONDITION_FAILED) {
        if (Table& arguments = steps_[result_.counts.size()].arguments; arguments == limit_if_quorum()) {
            arguments = {};
            started_ = false;
            channel_ = core_->open_channel(direction_, *this);
            return;
        }
    }
    result_.failure = started_ ? failure.during(describe(steps_[result_.counts.size()])) : failure;
    finish();
}

void Declarer::send_next() {
    if (result_.counts.size() == steps_.size()) {
        finish();
        return;
    }
    const Declaration& step = steps_[result_.counts.size()];
    Pool pool;
    const amqp_table_t arguments = to_amqp(step.arguments, pool);
    const amqp_bytes_t name = as_bytes(step.name);
    const auto flag = [](bool set) -> amqp_boolean_t { return set ? 1 : 0; };
    const auto call = [this](amqp_method_number_t id, auto fields) {
        channel_->call(id, &fields, [this](Method reply) { on_reply(reply); });
    };
    switch (step.kind) {
    case Declaration::Kind::exchange:
        call(AMQP_EXCHANGE_DECLARE_METHOD,
             amqp_exchange_declare_t{0, name, as_bytes(step.exchange_type), flag(step.passive), flag(step.durable),
                                     flag(step.auto_delete), flag(step.internal), 0, arguments});
        break;
    case Declaration::Kind::queue:
        call(AMQP_QUEUE_DECLARE_METHOD,
             amqp_queue_declare_t{0, name, flag(step.passive), flag(step.durable), flag(step.exclusive),
                                  flag(step.auto_delete), 0, arguments});
        break;
    case Declaration::Kind::queue_binding:
        call(AMQP_QUEUE_BIND_METHOD,
             amqp_queue_bind_t{0, name, as_bytes(step.source), as_bytes(step.routing_key), 0, arguments});
        break;
    case Declaration::Kind::exchange_binding:
        call(AMQP_EXCHANGE_BIND_METHOD,
             amqp_exchange_bind_t{0, name, as_bytes(step.source), as_bytes(step.routing_key), 0, arguments});
        break;
    case Declaration::Kind::queue_unbinding:
        call(AMQP_QUEUE_UNBIND_METHOD,
             amqp_queue_unbind_t{0, name, as_bytes(step.source), as_bytes(step.routing_key), arguments});
        break;
    case Declaration::Kind::queue_deletion: // a quorum queue refuses if-empty and if-unused
        call(AMQP_QUEUE_DELETE_METHOD, amqp_queue_delete_t{0, name, 0, 0, 0});
        break;
    case Declaration::Kind::purge:
        call(AMQP_QUEUE_PURGE_METHOD, amqp_queue_purge_t{0, name, 0});
        break;
    }
}

void Declarer::on_reply(Method reply) {
    Declared::Counts& counts = result_.counts.emplace_back();
    if (reply.id == AMQP_QUEUE_DECLARE_OK_METHOD) {
        const auto& queue = reply.as<amqp_queue_declare_ok_t>();
        counts = {queue.message_count, queue.consumer_count};
    } else if (reply.id == AMQP_QUEUE_PURGE_OK_METHOD) {
        counts.messages = reply.as<amqp_queue_purge_ok_t>().message_count;
    }
    send_next();
}

void Declarer::finish() {
    channel_->close();
    const Done done = std::move(done_);
    done(std::move(result_));
}

} // namespace consoomer::detail
