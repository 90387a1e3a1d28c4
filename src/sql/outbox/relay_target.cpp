#include "relay_target.hpp"

#include <consoomer/detail/protocol/claim_check.hpp>
#include <consoomer/detail/text.hpp>

#include <algorithm>

namespace consoomer::sql::detail {

RelayTarget::RelayTarget(const messenger::Bus& bus, std::string default_transport)
    : bus_{bus}, default_transport_{std::move(default_transport)} {
    const std::vector<std::string> names = bus.transport_names();
    if (default_transport_.empty() && names.size() == 1) {
        default_transport_ = names.front();
    } else if (default_transport_.empty() && std::ranges::find(names, "default") != names.end()) {
        default_transport_ = "default";
    }
    if (!default_transport_.empty()) {
        static_cast<void>(broker_for({}));
    }
}

const std::string& RelayTarget::name_for(const RoutedEnvelope& message) const {
    if (message.transport.empty() && default_transport_.empty()) {
        throw InvalidArgument{"the row names no transport; add what bus.encode() gives, or name the relay's default "
                              "transport"};
    }
    return message.transport.empty() ? default_transport_ : message.transport;
}

consoomer::Transport* RelayTarget::broker_for(const RoutedEnvelope& message) {
    if (only_ != nullptr) {
        return only_;
    }
    const std::string& name = name_for(message);
    if (const auto found = brokers_.find(name); found != brokers_.end()) {
        return found->second.get();
    }
    messenger::TransportInfo info = bus_->describe(name);
    if (info.kind == messenger::TransportKind::sync) {
        throw InvalidArgument{"transport " + consoomer::detail::in_quotes(name) +
                              " is sync://, and a relay runs no handlers; route the message to a queue"};
    }
    std::unique_ptr<consoomer::Transport> broker;
    if (info.amqp) {
        info.amqp->retry.enabled = true; // it then sends again in order after a lost connection
        broker = std::make_unique<consoomer::Transport>(std::move(*info.amqp));
    }
    const std::lock_guard lock{mutex_};
    return brokers_.emplace(name, std::move(broker)).first->second.get();
}

void RelayTarget::connect(const std::stop_token& stop) {
    if (consoomer::Transport* broker = only_ != nullptr || !default_transport_.empty() ? broker_for({}) : nullptr) {
        broker->connect(stop);
    }
}

std::optional<Confirmation> RelayTarget::send(const RoutedEnvelope& message, const std::stop_token& stop) {
    if (consoomer::Transport* broker = broker_for(message)) {
        return broker->send_async(message.envelope, stop);
    }
    bus_->send(name_for(message), message.envelope, stop);
    return std::nullopt;
}

bool RelayTarget::stores_body_of(const RoutedEnvelope& message) {
    const consoomer::Transport* broker = broker_for(message);
    return broker != nullptr && consoomer::detail::is_enabled(broker->options().claim_check) &&
           message.envelope.body().size() > broker->options().claim_check.above;
}

bool RelayTarget::set_up_for(const RoutedEnvelope& message, const std::stop_token& stop) {
    consoomer::Transport* broker = broker_for(message);
    if (broker == nullptr || !broker->options().topology.auto_setup) {
        return false;
    }
    broker->setup(stop);
    return true;
}

Health RelayTarget::health() const {
    Health all{.connected = true};
    const auto add = [&all](const consoomer::Transport& broker) {
        const Health one = broker.health();
        all.connected = all.connected && one.connected;
        if (one.blocked) {
            all.blocked = true;
            all.blocked_reason = one.blocked_reason;
        }
    };
    if (only_ != nullptr) {
        add(*only_);
    }
    const std::lock_guard lock{mutex_};
    for (const auto& [name, broker] : brokers_) {
        if (broker && (name == default_transport_ || broker->metrics().confirmed > 0)) {
            add(*broker);
        }
    }
    return all;
}

bool refuses_message(const Error& error, const Envelope& envelope) {
    if (error.retryable()) {
        return false;
    }
    if (dynamic_cast<const InvalidArgument*>(&error) != nullptr || dynamic_cast<const Unroutable*>(&error) != nullptr) {
        return true;
    }
    if (dynamic_cast<const BrokerError*>(&error) == nullptr) {
        return false;
    }
    // RabbitMQ gives one code to a wrong message and to a wrong declaration, so only its words tell them apart.
    const auto says = [text = std::string_view{error.what()}](std::string_view words) {
        return text.find(words) != std::string_view::npos;
    };
    return says("message size") || says("user_id property") || says("invalid expiration") || says("invalid message") ||
           says("access to topic") || says("decimal header") || says("FRAME_ERROR") ||
           (envelope.stamp<DelayStamp>() != nullptr && says("delay"));
}

} // namespace consoomer::sql::detail
