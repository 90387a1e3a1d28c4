#pragma once

#include "peer.hpp"

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

inline amqp_bytes_t bytes_of(std::string_view text) {
    return {text.size(), const_cast<char*>(text.data())};
}

inline std::string text_of(amqp_bytes_t bytes) {
    return {static_cast<const char*>(bytes.bytes), bytes.len};
}

/// A `Peer`'s connection, with one channel in confirm mode. What `encode()` returns points into its argument, and lives
/// until `release_buffers()`.
class PeerConnection {
public:
    static constexpr amqp_channel_t channel = 1;

    PeerConnection(std::uint16_t port, const std::string& vhost);

    [[nodiscard]] amqp_connection_state_t state() const { return state_.get(); }
    [[nodiscard]] std::string broker_version() const;
    /// After a failure, the connection is of no further use.
    [[nodiscard]] bool failed() const { return failed_; }

    /// Throws if the last call failed.
    void check();
    void check(const amqp_rpc_reply_t& reply);
    void check(int status);
    void release_buffers();

    void publish(const std::string& exchange, const std::string& key, const PeerMessage& message);
    void await_confirms();
    std::optional<PeerMessage> get(const std::string& queue);

    amqp_table_t encode(const Table& table);

private:
    amqp_field_value_t encode(const Field& field);
    template <class T>
    T* allocate(std::size_t count);
    [[noreturn]] void refused(const amqp_method_t& method);

    std::unique_ptr<amqp_connection_state_t_, int (*)(amqp_connection_state_t)> state_;
    std::vector<std::shared_ptr<void>> encoded_;
    std::uint64_t published_ = 0;
    std::vector<std::uint64_t> unconfirmed_;
    bool failed_ = false;
};

} // namespace consoomer::testing
