#include "message_head.hpp"

#include "rabbitmq.hpp"

#include <consoomer/detail/config/message_limits.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <concepts>
#include <variant>

namespace consoomer::detail {

namespace {

// The same code runs over both of these, so a size cannot differ from what is written. They are passed by value,
// which keeps them in a register.
struct ByteCounter {
    std::size_t size = 0;

    void number(std::integral auto value) { size += sizeof value; }
    void bytes(std::string_view text) { size += text.size(); }
    void short_string(std::string_view text) {
        size += 1 + text.size() + (text.size() > longest_name ? largest_frame : 0);
    }
    static void fill_in_length(ByteCounter, ByteCounter) {}
    static void fill_in_flags(ByteCounter, unsigned) {}
};

struct ByteWriter {
    char* at;

    void number(std::integral auto value) {
        write_big_endian(at, value);
        at += sizeof value;
    }
    void bytes(std::string_view text) { at = std::copy(text.begin(), text.end(), at); }
    void short_string(std::string_view text) {
        number(static_cast<std::uint8_t>(text.size()));
        bytes(text);
    }
    static void fill_in_length(ByteWriter start, ByteWriter end) {
        write_big_endian(start.at, static_cast<std::uint32_t>(end.at - start.at - 4));
    }
    static void fill_in_flags(ByteWriter start, unsigned flags) {
        write_big_endian(start.at, static_cast<std::uint16_t>(flags));
    }
};

template <class Out>
Out put_field(Out out, const Field& field);

template <class Out>
Out put_table(Out out, const Table& table) {
    const Out start = out;
    out.number(std::uint32_t{0});
    for (const auto& [name, value] : table) {
        out.short_string(name);
        out = put_field(out, value);
    }
    Out::fill_in_length(start, out);
    return out;
}

template <class Out>
struct FieldWriter {
    Out start;

    [[nodiscard]] Out numbers(amqp_field_value_kind_t kind, std::integral auto... values) const {
        Out out = start;
        out.number(static_cast<std::uint8_t>(kind));
        (out.number(values), ...);
        return out;
    }
    [[nodiscard]] Out text(amqp_field_value_kind_t kind, std::string_view value) const {
        Out out = numbers(kind, static_cast<std::uint32_t>(value.size()));
        out.bytes(value);
        return out;
    }

    Out operator()(std::nullptr_t) const { return numbers(AMQP_FIELD_KIND_VOID); }
    Out operator()(bool v) const { return numbers(AMQP_FIELD_KIND_BOOLEAN, static_cast<std::uint8_t>(v)); }
    Out operator()(std::int8_t v) const { return numbers(AMQP_FIELD_KIND_I8, static_cast<std::uint8_t>(v)); }
    Out operator()(std::uint8_t v) const { return numbers(AMQP_FIELD_KIND_U8, v); }
    Out operator()(std::int16_t v) const { return numbers(AMQP_FIELD_KIND_I16, v); }
    Out operator()(std::uint16_t v) const { return numbers(AMQP_FIELD_KIND_U16, v); }
    Out operator()(std::int32_t v) const { return numbers(AMQP_FIELD_KIND_I32, v); }
    Out operator()(std::uint32_t v) const { return numbers(AMQP_FIELD_KIND_U32, v); }
    Out operator()(std::int64_t v) const { return numbers(AMQP_FIELD_KIND_I64, v); }
    Out operator()(std::uint64_t v) const { return numbers(AMQP_FIELD_KIND_U64, v); }
    Out operator()(float v) const { return numbers(AMQP_FIELD_KIND_F32, std::bit_cast<std::uint32_t>(v)); }
    Out operator()(double v) const { return numbers(AMQP_FIELD_KIND_F64, std::bit_cast<std::uint64_t>(v)); }
    Out operator()(Decimal v) const { return numbers(AMQP_FIELD_KIND_DECIMAL, v.scale, v.value); }
    Out operator()(const std::string& v) const { return text(AMQP_FIELD_KIND_UTF8, v); }
    Out operator()(const Bytes& v) const { return text(AMQP_FIELD_KIND_BYTES, v.data); }
    Out operator()(Timestamp v) const { return numbers(AMQP_FIELD_KIND_TIMESTAMP, v.seconds); }
    Out operator()(const Table& v) const { return put_table(numbers(AMQP_FIELD_KIND_TABLE), v); }

    Out operator()(const Array& array) const {
        Out out = numbers(AMQP_FIELD_KIND_ARRAY);
        const Out length = out;
        out.number(std::uint32_t{0});
        for (const Field& element : array) {
            out = put_field(out, element);
        }
        Out::fill_in_length(length, out);
        return out;
    }
};

template <class Out>
Out put_field(Out out, const Field& field) {
    return std::visit(FieldWriter<Out>{out}, field.value());
}

template <class Out>
Out put_method(Out out, const MessageHead& head) {
    out.number(AMQP_BASIC_PUBLISH_METHOD);
    out.number(std::uint16_t{0}); // reserved
    out.short_string(head.exchange);
    out.short_string(head.routing_key);
    out.number(static_cast<std::uint8_t>(head.mandatory));
    return out;
}

/// In the order of their flags, as AMQP demands.
template <class Out>
Out put_properties(Out out, const MessageHead& head) {
    const Properties& properties = *head.properties;
    const Out start = out;
    out.number(std::uint16_t{0});
    unsigned flags = 0;
    const auto put_text = [&](unsigned flag, const auto& text) {
        if (text) {
            flags |= flag;
            out.short_string(*text);
        }
    };
    put_text(AMQP_BASIC_CONTENT_TYPE_FLAG, properties.content_type);
    put_text(AMQP_BASIC_CONTENT_ENCODING_FLAG, properties.content_encoding);
    if (!head.headers->empty()) {
        flags |= AMQP_BASIC_HEADERS_FLAG;
        out = put_table(out, *head.headers);
    }
    if (head.delivery_mode) {
        flags |= AMQP_BASIC_DELIVERY_MODE_FLAG;
        out.number(static_cast<std::uint8_t>(*head.delivery_mode));
    }
    if (head.priority) {
        flags |= AMQP_BASIC_PRIORITY_FLAG;
        out.number(*head.priority);
    }
    put_text(AMQP_BASIC_CORRELATION_ID_FLAG, properties.correlation_id);
    put_text(AMQP_BASIC_REPLY_TO_FLAG, properties.reply_to);
    if (properties.expiration) {
        flags |= AMQP_BASIC_EXPIRATION_FLAG;
        std::array<char, 20> digits{};
        char* end = std::to_chars(digits.data(), digits.data() + digits.size(), properties.expiration->count()).ptr;
        out.short_string({digits.data(), static_cast<std::size_t>(end - digits.data())});
    }
    put_text(AMQP_BASIC_MESSAGE_ID_FLAG, head.message_id);
    if (properties.timestamp) {
        flags |= AMQP_BASIC_TIMESTAMP_FLAG;
        out.number(properties.timestamp->seconds);
    }
    put_text(AMQP_BASIC_TYPE_FLAG, properties.type);
    put_text(AMQP_BASIC_USER_ID_FLAG, properties.user_id);
    put_text(AMQP_BASIC_APP_ID_FLAG, properties.app_id);
    Out::fill_in_flags(start, flags);
    return out;
}

} // namespace

MessageHead::Sizes MessageHead::encoded_sizes() const {
    return {put_method(ByteCounter{}, *this).size, put_properties(ByteCounter{}, *this).size};
}

char* MessageHead::encode_method(char* out) const {
    return put_method(ByteWriter{out}, *this).at;
}

char* MessageHead::encode_properties(char* out) const {
    return put_properties(ByteWriter{out}, *this).at;
}

} // namespace consoomer::detail
