#pragma once

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/framing.h>
#include <rabbitmq-c/ssl_socket.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_framing.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#endif

#include "message.hpp"

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bench {

inline constexpr int frame_max = AMQP_DEFAULT_FRAME_SIZE;

inline amqp_bytes_t bytes(const std::string& text) {
    return {text.size(), const_cast<char*>(text.data())};
}

inline std::string_view view(amqp_bytes_t text) {
    return {static_cast<const char*>(text.bytes), text.len};
}

/// Returns a rabbitmq-c result, or throws if it is an error.
inline int checked(int status) {
    if (status < 0) {
        throw std::runtime_error{std::string{"rabbitmq-c: "} + amqp_error_string2(status)};
    }
    return status;
}

inline amqp_table_entry_t text_entry(const char* name, const char* text) {
    return {amqp_cstring_bytes(name), {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes(text)}}};
}

inline amqp_basic_properties_t message_properties(std::uint8_t delivery_mode) {
    static std::array headers{
        text_entry("type", message_type), text_entry("tenant", message_tenant),
        amqp_table_entry_t{amqp_cstring_bytes("attempt"), {AMQP_FIELD_KIND_I32, {.i32 = message_attempt}}}};
    amqp_basic_properties_t properties{};
    properties._flags = AMQP_BASIC_HEADERS_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG;
    properties.headers = {static_cast<int>(headers.size()), headers.data()};
    properties.delivery_mode = delivery_mode;
    return properties;
}

} // namespace bench
