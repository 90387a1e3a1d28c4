#include "field_codec.hpp"

#include <consoomer/detail/config/message_limits.hpp>

#include <array>
#include <charconv>
#include <new>

namespace consoomer::detail {

struct TableAccess {
    static std::vector<TableEntry>& entries(Table& table) noexcept { return table.entries_; }
};

namespace {

template <class T>
T* allocate(Pool& pool, std::size_t count) {
    void* memory = amqp_pool_alloc(pool.get(), count * sizeof(T));
    if (memory == nullptr && count > 0) {
        throw std::bad_alloc{};
    }
    return static_cast<T*>(memory);
}

struct FieldEncoder {
    Pool* pool;

    amqp_field_value_t operator()(std::nullptr_t) const { return {AMQP_FIELD_KIND_VOID, {}}; }
    amqp_field_value_t operator()(bool v) const { return {AMQP_FIELD_KIND_BOOLEAN, {.boolean = v ? 1 : 0}}; }
    amqp_field_value_t operator()(std::int8_t v) const { return {AMQP_FIELD_KIND_I8, {.i8 = v}}; }
    amqp_field_value_t operator()(std::uint8_t v) const { return {AMQP_FIELD_KIND_U8, {.u8 = v}}; }
    amqp_field_value_t operator()(std::int16_t v) const { return {AMQP_FIELD_KIND_I16, {.i16 = v}}; }
    amqp_field_value_t operator()(std::uint16_t v) const { return {AMQP_FIELD_KIND_U16, {.u16 = v}}; }
    amqp_field_value_t operator()(std::int32_t v) const { return {AMQP_FIELD_KIND_I32, {.i32 = v}}; }
    amqp_field_value_t operator()(std::uint32_t v) const { return {AMQP_FIELD_KIND_U32, {.u32 = v}}; }
    amqp_field_value_t operator()(std::int64_t v) const { return {AMQP_FIELD_KIND_I64, {.i64 = v}}; }
    amqp_field_value_t operator()(std::uint64_t v) const { return {AMQP_FIELD_KIND_U64, {.u64 = v}}; }
    amqp_field_value_t operator()(float v) const { return {AMQP_FIELD_KIND_F32, {.f32 = v}}; }
    amqp_field_value_t operator()(double v) const { return {AMQP_FIELD_KIND_F64, {.f64 = v}}; }
    amqp_field_value_t operator()(Decimal v) const {
        return {AMQP_FIELD_KIND_DECIMAL, {.decimal = {v.scale, v.value}}};
    }
    amqp_field_value_t operator()(const std::string& v) const { return {AMQP_FIELD_KIND_UTF8, {.bytes = as_bytes(v)}}; }
    amqp_field_value_t operator()(const Bytes& v) const { return {AMQP_FIELD_KIND_BYTES, {.bytes = as_bytes(v.data)}}; }
    amqp_field_value_t operator()(Timestamp v) const { return {AMQP_FIELD_KIND_TIMESTAMP, {.u64 = v.seconds}}; }
    amqp_field_value_t operator()(const Table& v) const {
        return {AMQP_FIELD_KIND_TABLE, {.table = to_amqp(v, *pool)}};
    }

    amqp_field_value_t operator()(const Array& array) const {
        auto* entries = allocate<amqp_field_value_t>(*pool, array.size());
        for (std::size_t i = 0; i < array.size(); ++i) {
            entries[i] = std::visit(*this, array[i].value());
        }
        return {AMQP_FIELD_KIND_ARRAY, {.array = {static_cast<int>(array.size()), entries}}};
    }
};

Field from_amqp(const amqp_field_value_t& field) {
    const auto& value = field.value;
    switch (field.kind) {
    case AMQP_FIELD_KIND_BOOLEAN:
        return value.boolean != 0;
    case AMQP_FIELD_KIND_I8:
        return value.i8;
    case AMQP_FIELD_KIND_U8:
        return value.u8;
    case AMQP_FIELD_KIND_I16:
        return value.i16;
    case AMQP_FIELD_KIND_U16:
        return value.u16;
    case AMQP_FIELD_KIND_I32:
        return value.i32;
    case AMQP_FIELD_KIND_U32:
        return value.u32;
    case AMQP_FIELD_KIND_I64:
        return value.i64;
    case AMQP_FIELD_KIND_U64:
        return value.u64;
    case AMQP_FIELD_KIND_F32:
        return value.f32;
    case AMQP_FIELD_KIND_F64:
        return value.f64;
    case AMQP_FIELD_KIND_DECIMAL:
        return Decimal{value.decimal.decimals, value.decimal.value};
    case AMQP_FIELD_KIND_UTF8:
        return as_text(value.bytes);
    case AMQP_FIELD_KIND_BYTES:
        return Bytes{std::string{as_text(value.bytes)}};
    case AMQP_FIELD_KIND_TIMESTAMP:
        return Timestamp{value.u64};
    case AMQP_FIELD_KIND_TABLE:
        return detail::from_amqp(value.table);
    case AMQP_FIELD_KIND_ARRAY: {
        Array array;
        array.reserve(static_cast<std::size_t>(value.array.num_entries));
        for (int i = 0; i < value.array.num_entries; ++i) {
            array.push_back(from_amqp(value.array.entries[i]));
        }
        return array;
    }
    default:
        return {};
    }
}

/// Leaves alone the text that is there already, as most of a reused message's is.
void overwrite(Table& table, const amqp_table_t& wire) {
    std::vector<TableEntry>& entries = TableAccess::entries(table);
    entries.resize(static_cast<std::size_t>(wire.num_entries));
    for (std::size_t i = 0; i < entries.size(); ++i) {
        const auto& [name, value] = wire.entries[i];
        if (entries[i].name != as_text(name)) {
            entries[i].name = as_text(name);
        }
        const auto* text = entries[i].value.get_if<std::string>();
        if (text == nullptr || value.kind != AMQP_FIELD_KIND_UTF8 || *text != as_text(value.value.bytes)) {
            entries[i].value = from_amqp(value);
        }
    }
}

struct TextProperty {
    amqp_flags_t flag;
    std::optional<std::string> Properties::* ours;
    amqp_bytes_t amqp_basic_properties_t::* theirs;
};

constexpr std::array<TextProperty, 8> text_properties{{
    {AMQP_BASIC_CONTENT_TYPE_FLAG, &Properties::content_type, &amqp_basic_properties_t::content_type},
    {AMQP_BASIC_CONTENT_ENCODING_FLAG, &Properties::content_encoding, &amqp_basic_properties_t::content_encoding},
    {AMQP_BASIC_CORRELATION_ID_FLAG, &Properties::correlation_id, &amqp_basic_properties_t::correlation_id},
    {AMQP_BASIC_REPLY_TO_FLAG, &Properties::reply_to, &amqp_basic_properties_t::reply_to},
    {AMQP_BASIC_MESSAGE_ID_FLAG, &Properties::message_id, &amqp_basic_properties_t::message_id},
    {AMQP_BASIC_TYPE_FLAG, &Properties::type, &amqp_basic_properties_t::type},
    {AMQP_BASIC_USER_ID_FLAG, &Properties::user_id, &amqp_basic_properties_t::user_id},
    {AMQP_BASIC_APP_ID_FLAG, &Properties::app_id, &amqp_basic_properties_t::app_id},
}};

/// The size of a value of a type that has a fixed one; of the length prefix for the others.
constexpr std::size_t fixed_size(char kind) {
    switch (kind) {
    case AMQP_FIELD_KIND_VOID:
        return 0;
    case AMQP_FIELD_KIND_BOOLEAN:
    case AMQP_FIELD_KIND_I8:
    case AMQP_FIELD_KIND_U8:
        return 1;
    case AMQP_FIELD_KIND_I16:
    case AMQP_FIELD_KIND_U16:
        return 2;
    case AMQP_FIELD_KIND_DECIMAL:
        return 5;
    case AMQP_FIELD_KIND_I64:
    case AMQP_FIELD_KIND_U64:
    case AMQP_FIELD_KIND_F64:
    case AMQP_FIELD_KIND_TIMESTAMP:
        return 8;
    default:
        return 4;
    }
}

bool skip(std::string_view& bytes, std::size_t count) {
    if (bytes.size() < count) {
        return false;
    }
    bytes.remove_prefix(count);
    return true;
}

bool skip_short_string(std::string_view& bytes) {
    return !bytes.empty() && skip(bytes, 1U + static_cast<unsigned char>(bytes[0]));
}

/// Skips one value of that kind. False if it is malformed, or nests more than `levels` deep.
bool skip_value(std::string_view& bytes, char kind, std::size_t levels) {
    const char* start = bytes.data();
    if (!skip(bytes, fixed_size(kind))) {
        return false;
    }
    if (kind == AMQP_FIELD_KIND_UTF8 || kind == AMQP_FIELD_KIND_BYTES) {
        return skip(bytes, read_big_endian<std::uint32_t>(start));
    }
    if (kind != AMQP_FIELD_KIND_TABLE && kind != AMQP_FIELD_KIND_ARRAY) {
        return true;
    }
    const auto size = read_big_endian<std::uint32_t>(start);
    std::string_view inner = bytes.substr(0, size);
    if (levels == 0 || !skip(bytes, size)) {
        return false;
    }
    while (!inner.empty()) {
        if (kind == AMQP_FIELD_KIND_TABLE && (!skip_short_string(inner) || inner.empty())) {
            return false;
        }
        const char inner_kind = inner[0];
        inner.remove_prefix(1);
        if (!skip_value(inner, inner_kind, levels - 1)) {
            return false;
        }
    }
    return true;
}

/// Moves from the start of encoded properties to their headers, which it leaves empty if there are none.
bool skip_to_headers(std::string_view& bytes) {
    const auto flags = read_big_endian<std::uint16_t>(bytes.data());
    bytes.remove_prefix(2);
    const auto has = [flags](unsigned flag) { return (flags & flag) != 0; };
    const bool more_flags_follow = has(1); // never for AMQP's own properties
    if (more_flags_follow || (has(AMQP_BASIC_CONTENT_TYPE_FLAG) && !skip_short_string(bytes)) ||
        (has(AMQP_BASIC_CONTENT_ENCODING_FLAG) && !skip_short_string(bytes))) {
        return false;
    }
    bytes = has(AMQP_BASIC_HEADERS_FLAG) ? bytes : std::string_view{};
    return true;
}

} // namespace

amqp_table_t to_amqp(const Table& table, Pool& pool) {
    auto* entries = allocate<amqp_table_entry_t>(pool, table.size());
    int count = 0;
    for (const auto& [name, field] : table) {
        entries[count++] = {as_bytes(name), std::visit(FieldEncoder{&pool}, field.value())};
    }
    return {count, entries};
}

Table from_amqp(const amqp_table_t& table) {
    Table result;
    overwrite(result, table);
    return result;
}

void from_amqp(const amqp_basic_properties_t& wire, Content& content) {
    const auto has = [&wire](amqp_flags_t flag) { return (wire._flags & flag) != 0; };
    Properties& properties = content.properties;
    for (const TextProperty& text : text_properties) {
        if (has(text.flag)) {
            properties.*text.ours = as_text(wire.*text.theirs);
        } else {
            (properties.*text.ours).reset();
        }
    }
    overwrite(content.headers, has(AMQP_BASIC_HEADERS_FLAG) ? wire.headers : amqp_table_t{});
    properties.delivery_mode.reset();
    properties.priority.reset();
    properties.timestamp.reset();
    properties.expiration.reset();
    if (has(AMQP_BASIC_DELIVERY_MODE_FLAG)) {
        properties.delivery_mode = wire.delivery_mode == 2 ? DeliveryMode::persistent : DeliveryMode::transient;
    }
    if (has(AMQP_BASIC_PRIORITY_FLAG)) {
        properties.priority = wire.priority;
    }
    if (has(AMQP_BASIC_TIMESTAMP_FLAG)) {
        properties.timestamp = Timestamp{wire.timestamp};
    }
    if (has(AMQP_BASIC_EXPIRATION_FLAG)) {
        const std::string_view text = as_text(wire.expiration);
        std::chrono::milliseconds::rep count = 0;
        if (std::from_chars(text.data(), text.data() + text.size(), count).ec == std::errc{}) {
            properties.expiration = std::chrono::milliseconds{count};
        }
    }
}

bool nests_too_deep(std::string_view encoded_properties) {
    // Each level takes a type byte and four of length.
    if (encoded_properties.size() < 5 * deepest_nesting) {
        return false;
    }
    std::string_view bytes = encoded_properties;
    return !skip_to_headers(bytes) || (!bytes.empty() && !skip_value(bytes, AMQP_FIELD_KIND_TABLE, deepest_nesting));
}

std::string with_deep_headers_as_bytes(std::string_view encoded_properties) {
    std::string result{encoded_properties};
    std::string_view bytes = result;
    if (!skip_to_headers(bytes) || bytes.size() < 4) {
        return result;
    }
    bytes = bytes.substr(4, read_big_endian<std::uint32_t>(bytes.data()));
    while (skip_short_string(bytes) && !bytes.empty()) {
        char& kind = result[static_cast<std::size_t>(bytes.data() - result.data())];
        bytes.remove_prefix(1);
        if (std::string_view trial = bytes; !skip_value(trial, kind, deepest_nesting - 1)) {
            kind = AMQP_FIELD_KIND_BYTES; // a table or an array begins with its length, as this does
        }
        if (!skip_value(bytes, kind, deepest_nesting - 1)) {
            break;
        }
    }
    return result;
}

} // namespace consoomer::detail
