#pragma once

#include "broker.hpp"
#include "wait.hpp"

#include <consoomer/envelope.hpp>
#include <consoomer/field.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

class PeerConnection;

/// The broker refused what a `Peer` asked for. The peer stays usable.
class PeerRefused : public std::runtime_error {
public:
    PeerRefused(const std::string& text, int code) : std::runtime_error{text}, reply_code{code} {}
    int reply_code;
};

struct PeerMessage {
    std::string body{};
    Table headers{};
    Properties properties{};
    /// These three are set on what was received.
    std::string exchange{};
    std::string routing_key{};
    bool redelivered = false;
};

struct PeerExchange {
    std::string type = "direct";
    Table arguments{};
    bool durable = true;
    bool auto_delete = false;
    bool internal = false;
};

struct PeerQueue {
    Table arguments{};
    bool durable = true;
    bool auto_delete = false;
};

/// A second opinion on the broker: a blocking client on plain rabbitmq-c that shares only value types with the library.
/// A call takes about a millisecond and throws if it fails. For one thread at a time.
///
/// Declaring what exists throws a 406 `PeerRefused` if the settings differ, which is the way to check them.
class Peer {
public:
    explicit Peer(std::uint16_t port = shared_broker().port(), std::string vhost = "/");
    Peer(const Peer&) = delete;
    Peer& operator=(const Peer&) = delete;
    ~Peer();

    /// A unique name. The destructor deletes the queue and the exchange of that name, whoever declared them.
    std::string temporary_name(std::string_view prefix = "test");

    void declare_exchange(const std::string& name, const PeerExchange& settings = {});
    void declare_queue(const std::string& name, const PeerQueue& settings = {});
    void bind(const std::string& queue, const std::string& exchange, const std::string& key = {},
              const Table& arguments = {});
    void unbind(const std::string& queue, const std::string& exchange, const std::string& key = {},
                const Table& arguments = {});
    void delete_exchange(const std::string& name);
    void delete_queue(const std::string& name);
    void purge(const std::string& queue);

    [[nodiscard]] bool exchange_exists(const std::string& name);
    [[nodiscard]] bool queue_exists(const std::string& name);
    /// The ready messages, so not the unacked ones.
    [[nodiscard]] std::size_t message_count(const std::string& queue);
    [[nodiscard]] std::size_t consumer_count(const std::string& queue);

    /// Returns once the broker has confirmed. The exchange "" routes to the queue that `key` names.
    void publish(const std::string& exchange, const std::string& key, const PeerMessage& message);
    /// Pipelined, with the bodies "0" to `count - 1`.
    void publish_numbered(const std::string& exchange, const std::string& key, std::size_t count);

    /// Takes the next message for good, if there is one now.
    std::optional<PeerMessage> try_get(const std::string& queue);
    /// Waits for the next message and takes it for good. Throws if `timeout` passes first.
    PeerMessage get(const std::string& queue, std::chrono::milliseconds timeout = patience);
    /// Takes all that is ready.
    std::vector<PeerMessage> drain(const std::string& queue);
    std::vector<std::string> drain_bodies(const std::string& queue);

private:
    PeerConnection& connection();

    std::uint16_t port_;
    std::string vhost_;
    std::unique_ptr<PeerConnection> connection_;
    std::vector<std::string> temporary_names_;
};

} // namespace consoomer::testing
