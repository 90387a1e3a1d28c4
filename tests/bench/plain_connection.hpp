#pragma once

#include "job.hpp"
#include "rabbitmq.hpp"

#include <memory>
#include <stdexcept>
#include <string>

namespace bench {

/// A blocking rabbitmq-c connection with one channel open.
class PlainConnection {
public:
    static constexpr amqp_channel_t channel = 1;

    explicit PlainConnection(const Job& job) {
        amqp_socket_t* socket = job.cacert.empty() ? amqp_tcp_socket_new(get()) : amqp_ssl_socket_new(get());
        if (!job.cacert.empty()) {
            checked(amqp_ssl_socket_set_cacert(socket, job.cacert.c_str()));
        }
        checked(amqp_socket_open(socket, job.host.c_str(), job.port));
        expect(amqp_login(get(), job.vhost.c_str(), 0, frame_max, 0, AMQP_SASL_METHOD_PLAIN, job.user.c_str(),
                          job.password.c_str()));
        answer(amqp_channel_open(get(), channel));
    }

    [[nodiscard]] amqp_connection_state_t get() const { return state_.get(); }

    /// Returns the result of the call just made, or throws if that failed.
    template <class Result>
    const Result& answer(const Result* result) const {
        expect(amqp_get_rpc_reply(get()));
        return *result;
    }

    /// The broker answers only when it has worked off all earlier acks, unless they are a quorum queue's.
    void close() const {
        expect(amqp_channel_close(get(), channel, AMQP_REPLY_SUCCESS));
        expect(amqp_connection_close(get(), AMQP_REPLY_SUCCESS));
    }

    static void expect(const amqp_rpc_reply_t& reply) {
        if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION) {
            throw unexpected(reply.reply);
        }
        checked(reply.library_error);
    }

    static std::runtime_error unexpected(const amqp_method_t& method) {
        std::string text = std::string{"the broker sent "} + amqp_method_name(method.id);
        if (method.id == AMQP_CHANNEL_CLOSE_METHOD) {
            text.append(": ").append(view(static_cast<const amqp_channel_close_t*>(method.decoded)->reply_text));
        } else if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
            text.append(": ").append(view(static_cast<const amqp_connection_close_t*>(method.decoded)->reply_text));
        }
        return std::runtime_error{text};
    }

private:
    std::unique_ptr<amqp_connection_state_t_, decltype(&amqp_destroy_connection)> state_{amqp_new_connection(),
                                                                                         &amqp_destroy_connection};
};

} // namespace bench
