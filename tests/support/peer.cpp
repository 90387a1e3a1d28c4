#include "peer.hpp"

#include "peer_connection.hpp"
#include "random.hpp"

#include <utility>

namespace consoomer::testing {
namespace {

constexpr amqp_channel_t channel = PeerConnection::channel;

amqp_queue_declare_ok_t inspect(PeerConnection& peer, const std::string& queue) {
    const auto* reply = amqp_queue_declare(peer.state(), channel, bytes_of(queue), 1, 0, 0, 0, amqp_empty_table);
    peer.check();
    return *reply;
}

bool found_by(const std::function<void()>& passive_declare) {
    try {
        passive_declare();
        return true;
    } catch (const PeerRefused& refusal) {
        if (refusal.reply_code != AMQP_NOT_FOUND && refusal.reply_code != AMQP_RESOURCE_LOCKED) {
            throw;
        }
        return refusal.reply_code == AMQP_RESOURCE_LOCKED;
    }
}

} // namespace

Peer::Peer(std::uint16_t port, std::string vhost) : port_{port}, vhost_{std::move(vhost)} {}

Peer::~Peer() {
    for (const std::string& name : temporary_names_) {
        try {
            delete_exchange(name);
            delete_queue(name);
        } catch (const std::exception&) {
            // The test may have stopped the broker.
        }
    }
}

PeerConnection& Peer::connection() {
    if (!connection_ || connection_->failed()) {
        connection_ = std::make_unique<PeerConnection>(port_, vhost_);
    }
    connection_->release_buffers();
    return *connection_;
}

std::string Peer::temporary_name(std::string_view prefix) {
    return temporary_names_.emplace_back(unique_name(prefix));
}

void Peer::declare_exchange(const std::string& name, const PeerExchange& settings) {
    PeerConnection& peer = connection();
    amqp_exchange_declare(peer.state(), channel, bytes_of(name), bytes_of(settings.type), 0, settings.durable,
                          settings.auto_delete, settings.internal, peer.encode(settings.arguments));
    peer.check();
}

void Peer::declare_queue(const std::string& name, const PeerQueue& settings) {
    PeerConnection& peer = connection();
    amqp_queue_declare(peer.state(), channel, bytes_of(name), 0, settings.durable, 0, settings.auto_delete,
                       peer.encode(settings.arguments));
    peer.check();
}

void Peer::bind(const std::string& queue, const std::string& exchange, const std::string& key, const Table& arguments) {
    PeerConnection& peer = connection();
    amqp_queue_bind(peer.state(), channel, bytes_of(queue), bytes_of(exchange), bytes_of(key), peer.encode(arguments));
    peer.check();
}

void Peer::unbind(const std::string& queue, const std::string& exchange, const std::string& key,
                  const Table& arguments) {
    PeerConnection& peer = connection();
    amqp_queue_unbind(peer.state(), channel, bytes_of(queue), bytes_of(exchange), bytes_of(key),
                      peer.encode(arguments));
    peer.check();
}

void Peer::delete_exchange(const std::string& name) {
    PeerConnection& peer = connection();
    amqp_exchange_delete(peer.state(), channel, bytes_of(name), 0);
    peer.check();
}

void Peer::delete_queue(const std::string& name) {
    PeerConnection& peer = connection();
    amqp_queue_delete(peer.state(), channel, bytes_of(name), 0, 0);
    peer.check();
}

void Peer::purge(const std::string& queue) {
    PeerConnection& peer = connection();
    amqp_queue_purge(peer.state(), channel, bytes_of(queue));
    peer.check();
}

bool Peer::exchange_exists(const std::string& name) {
    PeerConnection& peer = connection();
    return found_by([&] {
        amqp_exchange_declare(peer.state(), channel, bytes_of(name), bytes_of("direct"), 1, 0, 0, 0, amqp_empty_table);
        peer.check();
    });
}

bool Peer::queue_exists(const std::string& name) {
    return found_by([&] { inspect(connection(), name); });
}

std::size_t Peer::message_count(const std::string& queue) {
    return inspect(connection(), queue).message_count;
}

std::size_t Peer::consumer_count(const std::string& queue) {
    return inspect(connection(), queue).consumer_count;
}

void Peer::publish(const std::string& exchange, const std::string& key, const PeerMessage& message) {
    PeerConnection& peer = connection();
    peer.publish(exchange, key, message);
    peer.await_confirms();
}

void Peer::publish_numbered(const std::string& exchange, const std::string& key, std::size_t count) {
    constexpr std::size_t window = 1000;
    for (std::size_t number = 0; number < count; ++number) {
        PeerConnection& peer = connection();
        peer.publish(exchange, key, {.body = std::to_string(number)});
        if ((number + 1) % window == 0 || number + 1 == count) {
            peer.await_confirms();
        }
    }
}

std::optional<PeerMessage> Peer::try_get(const std::string& queue) {
    return connection().get(queue);
}

PeerMessage Peer::get(const std::string& queue, std::chrono::milliseconds timeout) {
    std::optional<PeerMessage> message;
    if (!wait_until([&] { return (message = try_get(queue)).has_value(); }, timeout) || !message) {
        throw std::runtime_error{"no message came to the queue " + queue};
    }
    return std::move(*message);
}

std::vector<PeerMessage> Peer::drain(const std::string& queue) {
    std::vector<PeerMessage> messages;
    while (auto message = try_get(queue)) {
        messages.push_back(std::move(*message));
    }
    return messages;
}

std::vector<std::string> Peer::drain_bodies(const std::string& queue) {
    std::vector<std::string> bodies;
    while (auto message = try_get(queue)) {
        bodies.push_back(std::move(message->body));
    }
    return bodies;
}

} // namespace consoomer::testing
