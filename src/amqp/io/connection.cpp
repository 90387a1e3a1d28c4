#include "connection.hpp"

#include "common/waiting.hpp"

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

#include <algorithm>

namespace consoomer::detail {

namespace {

std::string_view stalled_at(ConnectStage stage) {
    switch (stage) {
    case ConnectStage::lookup:
        return "the name lookup did not end in time";
    case ConnectStage::tcp:
        return "the host did not answer";
    case ConnectStage::tls:
        return "the port accepted the connection, but the TLS handshake timed out";
    default:
        return "the port accepted the connection, but the AMQP handshake timed out";
    }
}

/// One failure for all hosts, with the stage of the one that got furthest.
ErrorValue combined(const std::vector<ErrorValue>& failures) {
    ErrorValue all = ErrorValue::connection(ConnectStage::lookup, "", false);
    for (const ErrorValue& failure : failures) {
        all.message += (all.message.empty() ? "" : "; ") + failure.message;
        all.retryable = all.retryable || failure.retryable;
        all.stage = std::max(all.stage, failure.stage);
    }
    return all;
}

} // namespace

Connection::Connection(EventLoop& loop, Direction direction, const ConnectionOptions& options, const TlsOptions& tls,
                       SecretsReader& secrets)
    : loop_{&loop}, direction_{direction}, options_{&options}, tls_{&tls}, authenticator_{loop, secrets, options, tls},
      timer_{loop} {}

std::shared_ptr<Channel> Connection::open_channel(ChannelListener& listener, ChannelSettings settings) {
    auto channel = std::make_shared<Channel>(*this, listener, settings);
    if (state_ == State::open) {
        start_channel(channel);
        return channel;
    }
    waiting_.push_back(channel);
    // A caller gets an attempt of its own, with all of its deadline.
    if (std::exchange(ahead_, false) || state_ == State::closed) {
        connect();
    }
    return channel;
}

void Connection::connect_ahead() {
    if (state_ == State::closed) {
        ahead_ = true;
        connect();
    }
}

void Connection::connect() {
    if (socket_) {
        std::exchange(socket_, nullptr)->close();
    }
    state_ = State::connecting;
    asked_again_ = false;
    host_failures_.clear();
    timer_.cancel();
    const Clock::time_point deadline = deadline_or_never(options_->connect_timeout);
    authenticator_.prepare(deadline, [this, deadline](const std::optional<ErrorValue>& failure, bool /*changed*/) {
        if (failure) {
            drop(authenticator_.judged(failure->during("cannot connect to " + address())));
        } else {
            dial(deadline);
        }
    });
}

void Connection::add_observer(ConnectionObserver& observer) {
    observers_.push_back(&observer);
    if (state_ == State::open) {
        observer.on_connection_change(ConnectionChange::connected, event(""));
    }
    if (blocked_) {
        observer.on_connection_change(ConnectionChange::blocked, event(*blocked_));
    }
}

void Connection::remove_observer(ConnectionObserver& observer) {
    std::erase(observers_, &observer);
}

void Connection::close(Task closed) {
    on_closed_ = std::move(closed);
    if (state_ != State::open || blocked_) {
        drop(ErrorValue::closed());
        return;
    }
    state_ = State::closing;
    authenticator_.cancel();
    amqp_connection_close_t close{AMQP_REPLY_SUCCESS, as_bytes(""), 0, 0};
    output().method(0, AMQP_CONNECTION_CLOSE_METHOD, &close);
}

void Connection::drop(const ErrorValue& failure) {
    const State before = std::exchange(state_, State::closed);
    const bool was_ahead = std::exchange(ahead_, false);
    if (socket_) {
        std::exchange(socket_, nullptr)->close();
    }
    timer_.cancel();
    authenticator_.cancel();
    blocked_.reset();
    touched_.clear();
    awaits_drain_ = false;
    // A listener may open a channel of the next connection before the others have heard of this one's end.
    std::vector<std::shared_ptr<Channel>> lost = std::exchange(waiting_, {});
    std::copy_if(channels_.begin(), channels_.end(), std::back_inserter(lost),
                 [](const auto& channel) { return channel != nullptr; });
    channels_.clear();
    for (const auto& channel : lost) {
        channel->finish();
    }
    if (before == State::open) {
        tell(ConnectionChange::lost, failure.message);
    } else if (before == State::connecting && (failure.retryable || was_ahead)) {
        tell(failure.retryable ? ConnectionChange::unreachable : ConnectionChange::refused, failure.message);
    }
    for (const auto& channel : lost) {
        channel->lose(failure);
    }
    if (on_closed_) {
        std::exchange(on_closed_, {})();
    }
}

void Connection::on_loop_failed(const ErrorValue& failure) {
    for (const auto* list : {&waiting_, &channels_}) {
        for (const auto& channel : *list) {
            if (channel) {
                channel->listener_ = nullptr;
            }
        }
    }
    drop(failure);
}

void Connection::dial(Clock::time_point deadline) {
    const std::size_t hosts = options_->hosts.size();
    if (!host_) {
        host_ = hosts > 1 ? static_cast<std::size_t>(random_fraction() * static_cast<double>(hosts)) : 0;
    } else {
        host_ = (*host_ + 1) % hosts;
    }
    const ConnectionEvent target = event("");
    handshake_.emplace(*options_, *tls_, authenticator_.credentials());
    socket_ = std::make_shared<FrameSocket>(*loop_, target.host, authenticator_.tls_context(),
                                            static_cast<FrameSocketListener&>(*this));
    socket_->open(target.port);
    timer_.set(deadline, [this] {
        const ConnectStage stage = socket_->stage();
        on_socket_failed(ErrorValue::connection(stage, std::string{stalled_at(stage)} + " within " +
                                                           setting("connect_timeout", options_->connect_timeout)));
    });
}

void Connection::on_host_failed(const ErrorValue& failure) {
    std::exchange(socket_, nullptr)->close();
    // The nodes of a cluster share their users and vhosts.
    const bool refused_everywhere = !failure.retryable && failure.stage >= ConnectStage::login;
    host_failures_.push_back(failure.during("cannot connect to " + address()));
    if (refused_everywhere) {
        on_login_refused(ErrorValue{host_failures_.back()});
    } else if (host_failures_.size() == options_->hosts.size() || waiting_.empty()) {
        drop(authenticator_.judged(combined(host_failures_)));
    } else {
        dial(deadline_or_never(options_->connect_timeout));
    }
}

/// A callback may have answered from a cache, so a call fails only if a second answer does not help.
void Connection::on_login_refused(const ErrorValue& refusal) {
    if (!authenticator_.note_refusal() || std::exchange(asked_again_, true)) {
        drop(authenticator_.judged(refusal));
        return;
    }
    timer_.cancel();
    host_failures_.pop_back();
    host_ = (*host_ + options_->hosts.size() - 1) % options_->hosts.size(); // the same host again
    const Clock::time_point deadline = deadline_or_never(options_->connect_timeout);
    authenticator_.prepare(deadline, [this, refusal, deadline](const std::optional<ErrorValue>& failure, bool changed) {
        if (changed) {
            dial(deadline);
        } else {
            drop(authenticator_.judged(failure ? failure->during(refusal.message) : refusal));
        }
    });
}

void Connection::on_logged_in() {
    state_ = State::open;
    ahead_ = false;
    timer_.cancel();
    if (options_->heartbeat.count() > 0) {
        timer_.set(deadline_after(Duration{options_->heartbeat} / 2), [this] { beat(); });
    }
    authenticator_.on_logged_in([this](const std::string& token) { return output().update_secret(token); });
    tell(ConnectionChange::connected, "");
    for (const auto& channel : std::exchange(waiting_, {})) {
        start_channel(channel);
    }
}

void Connection::start_channel(const std::shared_ptr<Channel>& channel) {
    std::size_t number = 1;
    while (number < channels_.size() && channels_[number]) {
        ++number;
    }
    if (number > handshake_->channel_max()) {
        loop_->defer([channel] {
            channel->lose(ErrorValue::connection(
                ConnectStage::established,
                "the connection already has as many channels as the broker's channel_max allows"));
        });
        return;
    }
    channels_.resize(std::max(channels_.size(), number + 1));
    channels_[number] = channel;
    channel->start(static_cast<std::uint16_t>(number));
}

void Connection::remove(const Channel& channel) {
    if (channel.number_ < channels_.size() && channels_[channel.number_].get() == &channel) {
        channels_[channel.number_].reset();
    } else {
        std::erase_if(waiting_, [&channel](const auto& waiting) { return waiting.get() == &channel; });
    }
}

void Connection::beat() {
    const Duration interval = options_->heartbeat;
    const Clock::time_point now = Clock::now();
    const Clock::time_point dead_at = socket_->last_received() + 2 * interval;
    if (now >= dead_at) {
        on_socket_failed(
            ErrorValue::connection(ConnectStage::established, "nothing came from the broker for two intervals of " +
                                                                  setting("heartbeat", interval)));
        return;
    }
    if (backlog() == 0) {
        output().heartbeat();
    }
    timer_.set(std::min<Clock::time_point>(dead_at, now + interval / 2), [this] { beat(); });
}

bool Connection::is_silent_since(Clock::time_point time) const {
    return !blocked_ && socket_->last_received() < time;
}

void Connection::tell(ConnectionChange change, const std::string& reason) {
    const ConnectionEvent news = event(reason);
    for (ConnectionObserver* observer : observers_) {
        observer->on_connection_change(change, news);
    }
}

ConnectionEvent Connection::event(const std::string& reason) const {
    const Host& host = options_->hosts[host_.value_or(0)];
    return {direction_, host.name, port_of(host, *tls_), reason};
}

std::string Connection::address() const {
    const ConnectionEvent current = event("");
    const bool is_ipv6 = current.host.find(':') != std::string::npos;
    return (is_ipv6 ? "[" + current.host + "]" : printable(current.host)) + ":" + std::to_string(current.port);
}

void Connection::on_socket_open() {
    output().protocol_header();
}

void Connection::on_socket_failed(ErrorValue failure) {
    if (state_ != State::connecting) {
        failure.stage = ConnectStage::established;
        failure.retryable = true;
        drop(failure.during("lost the connection to " + address()));
        return;
    }
    if (failure.stage == ConnectStage::login) {
        failure = handshake_->explained(std::move(failure));
    }
    on_host_failed(failure);
}

Channel* Connection::hearing(std::uint16_t number) {
    if (number >= channels_.size() || !channels_[number]) {
        return nullptr;
    }
    if (!std::exchange(channels_[number]->touched_, true)) {
        touched_.push_back(channels_[number]);
    }
    return channels_[number].get();
}

void Connection::on_method(std::uint16_t channel, Method method) {
    if (state_ == State::connecting) {
        if (auto failure = handshake_->advance(method, output())) {
            on_host_failed(*failure);
        } else if (handshake_->stage() == ConnectStage::established) {
            on_logged_in();
        }
    } else if (channel == 0) {
        on_connection_method(method);
    } else if (Channel* heard = hearing(channel)) {
        const auto target = heard->shared_from_this(); // the method may end the connection
        const auto* close = method.id == AMQP_CHANNEL_CLOSE_METHOD ? &method.as<amqp_channel_close_t>() : nullptr;
        if (close == nullptr || !drop_if_token_is_refused(close->reply_code, as_text(close->reply_text))) {
            target->receive(method);
        }
    }
}

void Connection::on_connection_method(Method method) {
    if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
        const auto& close = method.as<amqp_connection_close_t>();
        const ErrorValue refusal = ErrorValue::broker(close.reply_code, as_text(close.reply_text));
        amqp_connection_close_ok_t close_ok{};
        output().method(0, AMQP_CONNECTION_CLOSE_OK_METHOD, &close_ok);
        socket_->write_last_words();
        if (close.reply_code == AMQP_CONNECTION_FORCED) { // a shutdown or an operator, and nothing that we did
            on_socket_failed(ErrorValue::connection(ConnectStage::established, refusal.message));
        } else if (!drop_if_token_is_refused(close.reply_code, as_text(close.reply_text))) {
            drop(refusal);
        }
    } else if (method.id == update_secret_ok_method) {
        authenticator_.on_token_accepted();
    } else if (method.id == AMQP_CONNECTION_CLOSE_OK_METHOD && state_ == State::closing) {
        drop(ErrorValue::closed());
    } else if (method.id == AMQP_CONNECTION_BLOCKED_METHOD) {
        blocked_ = printable(as_text(method.as<amqp_connection_blocked_t>().reason));
        tell(ConnectionChange::blocked, *blocked_);
    } else if (method.id == AMQP_CONNECTION_UNBLOCKED_METHOD) {
        blocked_.reset();
        tell(ConnectionChange::unblocked, "");
    }
}

bool Connection::drop_if_token_is_refused(int reply_code, std::string_view text) {
    const bool refused = authenticator_.blames_token(reply_code, text);
    if (refused) {
        on_socket_failed(ErrorValue::connection(ConnectStage::established, "the broker no longer accepts the token (" +
                                                                               std::to_string(reply_code) + " " +
                                                                               printable(text) + ")"));
    }
    return refused;
}

void Connection::on_message(std::uint16_t channel, Inbound& message) {
    if (const Channel* target = hearing(channel); target != nullptr && target->listener_ != nullptr) {
        target->listener_->on_message(message);
    }
}

std::uint64_t Connection::body_limit(std::uint16_t channel) const {
    if (channel >= channels_.size() || !channels_[channel]) {
        return 0;
    }
    const std::size_t limit = channels_[channel]->settings_.max_body_bytes;
    return limit != 0 ? limit : UINT64_MAX;
}

bool Connection::keeps_unreadable(std::uint16_t channel) const {
    const Channel* target = channel < channels_.size() ? channels_[channel].get() : nullptr;
    return target != nullptr && target->listener_ != nullptr && target->listener_->keeps_unreadable();
}

void Connection::on_read_done() {
    while (!touched_.empty()) {
        const std::shared_ptr<Channel> channel = std::move(touched_.back());
        touched_.pop_back();
        channel->touched_ = false;
        if (channel->listener_ != nullptr) {
            channel->listener_->on_read_done();
        }
    }
}

void Connection::on_drained() {
    if (!std::exchange(awaits_drain_, false)) {
        return;
    }
    // Start with another channel each time, so that a busy transport cannot starve those that share the connection.
    std::vector<std::shared_ptr<Channel>> channels = channels_;
    const auto first = static_cast<std::ptrdiff_t>(++drains_ % channels.size());
    std::rotate(channels.begin(), channels.begin() + first, channels.end());
    for (const auto& channel : channels) {
        if (channel && std::exchange(channel->awaits_drain_, false) && channel->listener_ != nullptr) {
            channel->listener_->on_drained();
        }
    }
}

} // namespace consoomer::detail
