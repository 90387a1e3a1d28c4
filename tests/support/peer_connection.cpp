#include "peer_connection.hpp"

#ifdef _WIN32
#include <winsock2.h>
#else
#include <sys/time.h>
#endif

#include <array>
#include <stdexcept>

namespace consoomer::testing {
namespace {

timeval patience_as_timeval() {
    return {.tv_sec = patience.count(), .tv_usec = 0};
}

struct TextProperty {
    amqp_flags_t flag;
    std::optional<std::string> Properties::* ours;
    amqp_bytes_t amqp_basic_properties_t::* theirs;
};

using Wire = amqp_basic_properties_t;
constexpr std::array text_properties{
    TextProperty{AMQP_BASIC_CONTENT_TYPE_FLAG, &Properties::content_type, &Wire::content_type},
    TextProperty{AMQP_BASIC_CONTENT_ENCODING_FLAG, &Properties::content_encoding, &Wire::content_encoding},
    TextProperty{AMQP_BASIC_CORRELATION_ID_FLAG, &Properties::correlation_id, &Wire::correlation_id},
    TextProperty{AMQP_BASIC_REPLY_TO_FLAG, &Properties::reply_to, &Wire::reply_to},
    TextProperty{AMQP_BASIC_MESSAGE_ID_FLAG, &Properties::message_id, &Wire::message_id},
    TextProperty{AMQP_BASIC_TYPE_FLAG, &Properties::type, &Wire::type},
    TextProperty{AMQP_BASIC_USER_ID_FLAG, &Properties::user_id, &Wire::user_id},
    TextProperty{AMQP_BASIC_APP_ID_FLAG, &Properties::app_id, &Wire::app_id},
};

Table decode(const amqp_table_t& table);

Field decode(const amqp_field_value_t& field) {
    const auto& value = field.value;
    // clang-format off
    switch (field.kind) {
    case AMQP_FIELD_KIND_BOOLEAN: return value.boolean != 0;
    case AMQP_FIELD_KIND_I8: return value.i8;
    case AMQP_FIELD_KIND_U8: return value.u8;
    case AMQP_FIELD_KIND_I16: return value.i16;
    case AMQP_FIELD_KIND_U16: return value.u16;
    case AMQP_FIELD_KIND_I32: return value.i32;
    case AMQP_FIELD_KIND_U32: return value.u32;
    case AMQP_FIELD_KIND_I64: return value.i64;
    case AMQP_FIELD_KIND_U64: return value.u64;
    case AMQP_FIELD_KIND_F32: return value.f32;
    case AMQP_FIELD_KIND_F64: return value.f64;
    case AMQP_FIELD_KIND_DECIMAL: return Decimal{value.decimal.decimals, value.decimal.value};
    case AMQP_FIELD_KIND_UTF8: return text_of(value.bytes);
    case AMQP_FIELD_KIND_BYTES: return Bytes{text_of(value.bytes)};
    case AMQP_FIELD_KIND_TIMESTAMP: return Timestamp{value.u64};
    case AMQP_FIELD_KIND_TABLE: return decode(value.table);
    case AMQP_FIELD_KIND_ARRAY: break;
    default: return {};
    }
    // clang-format on
    Array items;
    for (int i = 0; i < value.array.num_entries; ++i) {
        items.push_back(decode(value.array.entries[i]));
    }
    return items;
}

Table decode(const amqp_table_t& table) {
    std::vector<TableEntry> entries;
    entries.reserve(static_cast<std::size_t>(table.num_entries));
    for (int i = 0; i < table.num_entries; ++i) {
        entries.push_back({text_of(table.entries[i].key), decode(table.entries[i].value)});
    }
    return Table{std::move(entries)};
}

Properties decode(const Wire& wire) {
    const auto has = [&wire](amqp_flags_t flag) { return (wire._flags & flag) != 0; };
    Properties properties;
    for (const TextProperty& text : text_properties) {
        if (has(text.flag)) {
            properties.*text.ours = text_of(wire.*text.theirs);
        }
    }
    if (has(AMQP_BASIC_DELIVERY_MODE_FLAG)) {
        properties.delivery_mode = DeliveryMode{wire.delivery_mode};
    }
    if (has(AMQP_BASIC_PRIORITY_FLAG)) {
        properties.priority = wire.priority;
    }
    if (has(AMQP_BASIC_EXPIRATION_FLAG)) {
        properties.expiration = std::chrono::milliseconds{std::stoll(text_of(wire.expiration))};
    }
    if (has(AMQP_BASIC_TIMESTAMP_FLAG)) {
        properties.timestamp = Timestamp{wire.timestamp};
    }
    return properties;
}

template <class T, class Member>
void encode_number(const Field& field, amqp_field_value_t& wire, amqp_field_value_kind_t kind, Member& member) {
    if (const T* number = field.get_if<T>()) {
        wire.kind = static_cast<std::uint8_t>(kind);
        member = *number;
    }
}

} // namespace

PeerConnection::PeerConnection(std::uint16_t port, const std::string& vhost)
    : state_{amqp_new_connection(), amqp_destroy_connection} {
    timeval timeout = patience_as_timeval();
    check(amqp_socket_open_noblock(amqp_tcp_socket_new(state()), "127.0.0.1", port, &timeout));
    check(amqp_set_handshake_timeout(state(), &timeout));
    check(amqp_set_rpc_timeout(state(), &timeout));
    check(amqp_login(state(), vhost.c_str(), 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, "guest", "guest"));
    amqp_channel_open(state(), channel);
    check();
    amqp_confirm_select(state(), channel);
    check();
}

std::string PeerConnection::broker_version() const {
    return std::string{decode(*amqp_get_server_properties(state())).text("version").value_or("")};
}

void PeerConnection::check() {
    check(amqp_get_rpc_reply(state()));
}

void PeerConnection::check(const amqp_rpc_reply_t& reply) {
    if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION) {
        refused(reply.reply);
    }
    if (reply.reply_type != AMQP_RESPONSE_NORMAL) {
        check(reply.library_error);
    }
}

void PeerConnection::check(int status) {
    if (status < 0) {
        failed_ = true;
        throw std::runtime_error{std::string{"the peer's connection failed: "} + amqp_error_string2(status)};
    }
}

void PeerConnection::refused(const amqp_method_t& method) {
    failed_ = true;
    if (method.id == AMQP_CHANNEL_CLOSE_METHOD) {
        const auto& close = *static_cast<const amqp_channel_close_t*>(method.decoded);
        throw PeerRefused{text_of(close.reply_text), close.reply_code};
    }
    if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
        const auto& close = *static_cast<const amqp_connection_close_t*>(method.decoded);
        throw PeerRefused{text_of(close.reply_text), close.reply_code};
    }
    throw PeerRefused{std::string{"the broker answered "} + amqp_method_name(method.id), 0};
}

void PeerConnection::release_buffers() {
    amqp_maybe_release_buffers(state());
    encoded_.clear();
}

void PeerConnection::publish(const std::string& exchange, const std::string& key, const PeerMessage& message) {
    const Properties& properties = message.properties;
    Wire wire{};
    const auto set = [&wire](amqp_flags_t flag, auto& member, auto value) {
        wire._flags |= flag;
        member = value;
    };
    for (const TextProperty& text : text_properties) {
        if (const auto& value = properties.*text.ours) {
            set(text.flag, wire.*text.theirs, bytes_of(*value));
        }
    }
    if (!message.headers.empty()) {
        set(AMQP_BASIC_HEADERS_FLAG, wire.headers, encode(message.headers));
    }
    if (properties.delivery_mode) {
        set(AMQP_BASIC_DELIVERY_MODE_FLAG, wire.delivery_mode, static_cast<std::uint8_t>(*properties.delivery_mode));
    }
    if (properties.priority) {
        set(AMQP_BASIC_PRIORITY_FLAG, wire.priority, *properties.priority);
    }
    std::string expiration;
    if (properties.expiration) {
        expiration = std::to_string(properties.expiration->count());
        set(AMQP_BASIC_EXPIRATION_FLAG, wire.expiration, bytes_of(expiration));
    }
    if (properties.timestamp) {
        set(AMQP_BASIC_TIMESTAMP_FLAG, wire.timestamp, properties.timestamp->seconds);
    }
    check(amqp_basic_publish(state(), channel, bytes_of(exchange), bytes_of(key), 0, 0, &wire, bytes_of(message.body)));
    unconfirmed_.push_back(++published_);
}

void PeerConnection::await_confirms() {
    while (!unconfirmed_.empty()) {
        timeval timeout = patience_as_timeval();
        amqp_frame_t frame{};
        check(amqp_simple_wait_frame_noblock(state(), &frame, &timeout));
        if (frame.payload.method.id != AMQP_BASIC_ACK_METHOD) {
            refused(frame.payload.method);
        }
        const auto& ack = *static_cast<const amqp_basic_ack_t*>(frame.payload.method.decoded);
        std::erase_if(unconfirmed_, [&ack](std::uint64_t number) {
            return ack.multiple != 0 ? number <= ack.delivery_tag : number == ack.delivery_tag;
        });
    }
}

std::optional<PeerMessage> PeerConnection::get(const std::string& queue) {
    const amqp_rpc_reply_t reply = amqp_basic_get(state(), channel, bytes_of(queue), 1);
    check(reply);
    if (reply.reply.id != AMQP_BASIC_GET_OK_METHOD) {
        return std::nullopt;
    }
    const auto& delivery = *static_cast<const amqp_basic_get_ok_t*>(reply.reply.decoded);
    PeerMessage message{.exchange = text_of(delivery.exchange),
                        .routing_key = text_of(delivery.routing_key),
                        .redelivered = delivery.redelivered != 0};

    // Frame by frame, since amqp_read_message() has no deadline.
    const auto next_frame = [this] {
        timeval timeout = patience_as_timeval();
        amqp_frame_t frame{};
        check(amqp_simple_wait_frame_noblock(state(), &frame, &timeout));
        if (frame.frame_type == AMQP_FRAME_METHOD) {
            refused(frame.payload.method);
        }
        return frame.payload;
    };
    const auto header = next_frame().properties;
    const auto& wire = *static_cast<const Wire*>(header.decoded);
    message.properties = decode(wire);
    if ((wire._flags & AMQP_BASIC_HEADERS_FLAG) != 0) {
        message.headers = decode(wire.headers);
    }
    while (message.body.size() < header.body_size) {
        message.body += text_of(next_frame().body_fragment);
    }
    return message;
}

template <class T>
T* PeerConnection::allocate(std::size_t count) {
    auto items = std::make_shared<std::vector<T>>(count);
    encoded_.push_back(items);
    return items->data();
}

amqp_table_t PeerConnection::encode(const Table& table) {
    amqp_table_t wire{0, allocate<amqp_table_entry_t>(table.size())};
    for (const TableEntry& entry : table) {
        wire.entries[wire.num_entries++] = {bytes_of(entry.name), encode(entry.value)};
    }
    return wire;
}

amqp_field_value_t PeerConnection::encode(const Field& field) {
    amqp_field_value_t wire{};
    auto& value = wire.value;
    wire.kind = AMQP_FIELD_KIND_VOID;
    encode_number<bool>(field, wire, AMQP_FIELD_KIND_BOOLEAN, value.boolean);
    encode_number<std::int8_t>(field, wire, AMQP_FIELD_KIND_I8, value.i8);
    encode_number<std::uint8_t>(field, wire, AMQP_FIELD_KIND_U8, value.u8);
    encode_number<std::int16_t>(field, wire, AMQP_FIELD_KIND_I16, value.i16);
    encode_number<std::uint16_t>(field, wire, AMQP_FIELD_KIND_U16, value.u16);
    encode_number<std::int32_t>(field, wire, AMQP_FIELD_KIND_I32, value.i32);
    encode_number<std::uint32_t>(field, wire, AMQP_FIELD_KIND_U32, value.u32);
    encode_number<std::int64_t>(field, wire, AMQP_FIELD_KIND_I64, value.i64);
    encode_number<std::uint64_t>(field, wire, AMQP_FIELD_KIND_U64, value.u64);
    encode_number<float>(field, wire, AMQP_FIELD_KIND_F32, value.f32);
    encode_number<double>(field, wire, AMQP_FIELD_KIND_F64, value.f64);
    if (const auto text = field.text()) {
        wire.kind = field.get_if<Bytes>() != nullptr ? AMQP_FIELD_KIND_BYTES : AMQP_FIELD_KIND_UTF8;
        value.bytes = bytes_of(*text);
    } else if (const auto* decimal = field.get_if<Decimal>()) {
        wire.kind = AMQP_FIELD_KIND_DECIMAL;
        value.decimal = {decimal->scale, decimal->value};
    } else if (const auto* timestamp = field.get_if<Timestamp>()) {
        wire.kind = AMQP_FIELD_KIND_TIMESTAMP;
        value.u64 = timestamp->seconds;
    } else if (const auto* table = field.get_if<Table>()) {
        wire.kind = AMQP_FIELD_KIND_TABLE;
        value.table = encode(*table);
    } else if (const auto* array = field.get_if<Array>()) {
        wire.kind = AMQP_FIELD_KIND_ARRAY;
        value.array = {0, allocate<amqp_field_value_t>(array->size())};
        for (const Field& item : *array) {
            value.array.entries[value.array.num_entries++] = encode(item);
        }
    }
    return wire;
}

} // namespace consoomer::testing
