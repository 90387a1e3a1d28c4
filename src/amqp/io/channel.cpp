#include "channel.hpp"

#include "common/waiting.hpp"
#include "connection.hpp"

#include <algorithm>

namespace consoomer::detail {

namespace {

constexpr std::size_t congested_backlog = std::size_t{256} << 10U;

} // namespace

Channel::Channel(Connection& connection, ChannelListener& listener, ChannelSettings settings)
    : connection_{&connection}, listener_{&listener}, settings_{settings}, deadline_{connection.loop()} {}

void Channel::start(std::uint16_t number) {
    number_ = number;
    state_ = State::open;
    amqp_channel_open_t open{as_bytes("")};
    call(AMQP_CHANNEL_OPEN_METHOD, &open, [this](Method) { listener_->on_channel_open(); });
}

void Channel::cast(amqp_method_number_t id, void* fields) {
    if (!connection_->output().method(number_, id, fields)) {
        connection_->loop().defer([self = shared_from_this()] {
            self->abandon({.kind = ErrorValue::Kind::invalid,
                           .message = "the arguments do not fit the broker's frame_max; shorten them"});
        });
    }
}

void Channel::call(amqp_method_number_t id, void* fields, Reply reply) {
    cast(id, fields);
    // Every method that we call is answered by the next one in its class.
    calls_.push_back({id + 1, Clock::now(), std::move(reply)});
    watch_oldest_call();
}

bool Channel::publish(const MessageHead& head, const std::shared_ptr<const Content>& content) {
    return connection_->output().message(number_, head, content);
}

bool Channel::congested() {
    awaits_drain_ = connection_->backlog() >= congested_backlog;
    connection_->awaits_drain_ = connection_->awaits_drain_ || awaits_drain_;
    return awaits_drain_;
}

int Channel::broker_major_version() const {
    return connection_->handshake_->broker_major_version();
}

void Channel::close(Task closed) noexcept try {
    listener_ = nullptr;
    on_closed_ = std::move(closed);
    if (state_ == State::open) {
        state_ = State::closing;
        calls_.clear();
        deadline_.cancel();
        amqp_channel_close_t close{AMQP_REPLY_SUCCESS, as_bytes(""), 0, 0};
        call(AMQP_CHANNEL_CLOSE_METHOD, &close, [this](Method) { finish(); });
    }
    if (state_ != State::closing) {
        finish();
    } else if (connection_->blocked() && on_closed_) {
        std::exchange(on_closed_, {})();
    }
} catch (...) { // destructors call it
    connection_->loop().fail(std::current_exception());
}

void Channel::close_at(Clock::time_point time, Task closed) {
    if (state_ != State::open || time <= Clock::now()) {
        close(std::move(closed));
        return;
    }
    listener_ = nullptr;
    on_closed_ = std::move(closed);
    calls_.clear();
    deadline_.set(time, [this] { shared_from_this()->close(std::exchange(on_closed_, {})); });
}

bool Channel::drop_connection_if_silent_since(Clock::time_point time, const ErrorValue& failure) {
    const auto self = shared_from_this();
    const bool silent = connection_->is_silent_since(time);
    if (silent) {
        connection_->drop(failure);
    }
    return silent;
}

void Channel::abandon(const ErrorValue& failure) {
    if (ChannelListener* listener = listener_) {
        close();
        listener->on_channel_lost(failure);
    }
}

void Channel::receive(Method method) {
    if (method.id == AMQP_CHANNEL_CLOSE_METHOD) {
        amqp_channel_close_ok_t close_ok{};
        cast(AMQP_CHANNEL_CLOSE_OK_METHOD, &close_ok);
        if (state_ == State::open) { // if both sides close at once, the broker still answers ours
            const auto& close = method.as<amqp_channel_close_t>();
            lose(ErrorValue::broker(close.reply_code, as_text(close.reply_text)));
        }
        return;
    }
    const auto call =
        std::find_if(calls_.begin(), calls_.end(), [&](const Call& open) { return open.reply_id == method.id; });
    if (call != calls_.end()) {
        const Reply reply = std::move(call->reply);
        calls_.erase(call);
        deadline_.cancel();
        watch_oldest_call();
        reply(method);
    } else if (listener_ != nullptr) {
        listener_->on_notice(method);
    }
}

void Channel::lose(const ErrorValue& failure) {
    ChannelListener* listener = std::exchange(listener_, nullptr);
    finish();
    if (listener != nullptr) {
        listener->on_channel_lost(failure);
    }
}

void Channel::finish() {
    const auto self = shared_from_this();
    if (std::exchange(state_, State::closed) != State::closed) {
        calls_.clear();
        deadline_.cancel();
        connection_->remove(*this);
    }
    if (on_closed_) {
        std::exchange(on_closed_, {})();
    }
}

void Channel::watch_oldest_call() {
    if (!calls_.empty() && !deadline_.is_set()) {
        deadline_.set(deadline_or_never(settings_.rpc_timeout, calls_.front().sent), [this] { on_call_overdue(); });
    }
}

void Channel::on_call_overdue() {
    const auto self = shared_from_this();
    const Clock::time_point sent = calls_.front().sent;
    std::string message = "the broker did not answer within " + setting("rpc_timeout", settings_.rpc_timeout);
    if (const auto& reason = connection_->blocked()) {
        message += "; it is blocking this connection: " + *reason;
    }
    const ErrorValue failure = ErrorValue::timeout(std::move(message));
    if (!drop_connection_if_silent_since(sent, failure)) {
        abandon(failure);
    }
}

} // namespace consoomer::detail
