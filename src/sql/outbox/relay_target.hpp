#pragma once

#include "outbox_row.hpp"

#include <consoomer/messenger/bus.hpp>
#include <consoomer/transport.hpp>

#include <map>
#include <mutex>

namespace consoomer::sql::detail {

/// Where a relay sends: one transport, or those of a bus. For one thread at a time, except for `health`.
class RelayTarget {
public:
    explicit RelayTarget(consoomer::Transport& transport) : only_{&transport} {}
    /// Throws `InvalidArgument` if the bus has no such transport, or it cannot work.
    RelayTarget(const messenger::Bus& bus, std::string default_transport);

    /// Connects to the broker of the rows that name no transport, if there is one.
    void connect(const std::stop_token& stop);
    /// Nothing if the message is confirmed or committed already.
    std::optional<Confirmation> send(const RoutedEnvelope& message, const std::stop_token& stop);
    /// Whether the message's transport puts its body into a claim check's store.
    bool stores_body_of(const RoutedEnvelope& message);
    /// Declares the queues and bindings of the message's transport. False if it may not.
    bool set_up_for(const RoutedEnvelope& message, const std::stop_token& stop);

    /// `connected` is true unless a broker that was used is lost.
    [[nodiscard]] Health health() const;

private:
    [[nodiscard]] const std::string& name_for(const RoutedEnvelope& message) const;
    /// Null for a transport of the bus that is not on RabbitMQ.
    consoomer::Transport* broker_for(const RoutedEnvelope& message);

    consoomer::Transport* only_ = nullptr;
    std::optional<messenger::Bus> bus_;
    std::string default_transport_;
    mutable std::mutex mutex_;
    /// A bus waits for each confirm, so a relay opens the bus's brokers itself. They share its connections.
    std::map<std::string, std::unique_ptr<consoomer::Transport>> brokers_;
};

/// Whether the failure of a message that was sent alone lies with that message. A refusal that would meet every row,
/// such as a missing exchange or right, does not.
bool refuses_message(const Error& error, const Envelope& envelope);

} // namespace consoomer::sql::detail
