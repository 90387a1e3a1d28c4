#include "message_json.hpp"

#include "amqp/config/dsn_text.hpp"
#include "common/base64.hpp"
#include "json.hpp"
#include <consoomer/detail/text.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace consoomer::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// By the index of `Field::Value`. Backups hold these names, so they cannot change.
constexpr std::array<std::string_view, std::variant_size_v<Field::Value>> amqp_type_names{
    "", "",       "int8",  "uint8",  "int16", "uint16", "int32", "uint32",
    "", "uint64", "float", "double", "",      "",       "bytes", "timestamp"};

Table types_of(const Table& table);

/// Null if reading its JSON gives the same field.
Field type_of(const Field& field) {
    if (const auto* table = field.get_if<Table>()) {
        Table types = types_of(*table);
        const bool looks_like_bytes = table->size() == 1 && table->contains("base64");
        return types.empty() && !looks_like_bytes ? Field{} : Field{std::move(types)};
    }
    if (const auto* array = field.get_if<Array>()) {
        Array types(array->size());
        std::ranges::transform(*array, types.begin(), type_of);
        const bool any = std::ranges::any_of(types, [](const Field& type) { return type != Field{}; });
        return any ? Field{std::move(types)} : Field{};
    }
    if (const auto* decimal = field.get_if<Decimal>()) {
        return fmt::format("decimal {}", unsigned{decimal->scale});
    }
    if (const auto* text = field.get_if<std::string>(); text != nullptr && !detail::is_utf8(*text)) {
        return "string";
    }
    const std::string_view name = amqp_type_names.at(field.value().index());
    return name.empty() ? Field{} : Field{name};
}

Table types_of(const Table& table) {
    std::vector<TableEntry> types;
    for (const auto& [name, value] : table) {
        if (Field type = type_of(value); type != Field{}) {
            types.push_back({name, std::move(type)});
        }
    }
    return Table{std::move(types)};
}

/// Of a string, or of `{"base64": "..."}`.
std::optional<std::string> text_in(const OrderedJson& value) {
    if (value.is_string()) {
        return value.get<std::string>();
    }
    const bool is_base64 =
        value.is_object() && value.size() == 1 && value.contains("base64") && value.front().is_string();
    return is_base64 ? detail::from_base64(value.front().get_ref<const std::string&>()) : std::nullopt;
}

template <class Integer>
std::optional<Integer> integer_in(const OrderedJson& value) {
    if (value.is_number_unsigned() ? std::in_range<Integer>(value.get<std::uint64_t>())
                                   : value.is_number_integer() && std::in_range<Integer>(value.get<std::int64_t>())) {
        return value.get<Integer>();
    }
    return std::nullopt;
}

template <class... Integers>
std::optional<Field> integer_as(const OrderedJson& value, std::string_view type) {
    std::optional<Field> result;
    const auto consider = [&]<class Integer>(Integer zero) {
        if (const auto number = integer_in<Integer>(value);
            number && amqp_type_names.at(Field{zero}.value().index()) == type) {
            result.emplace(*number);
        }
    };
    (consider(Integers{}), ...);
    return result;
}

std::optional<Field> number_as(const OrderedJson& value, std::string_view type) {
    constexpr std::string_view decimal = "decimal ";
    const auto number = value.get<double>();
    if (type == "double") {
        return Field{number};
    }
    if (type == "float" && std::abs(number) <= std::numeric_limits<float>::max()) {
        return Field{static_cast<float>(number)};
    }
    if (const auto seconds = integer_in<std::uint64_t>(value); seconds && type == "timestamp") {
        return Field{Timestamp{*seconds}};
    }
    if (const auto scale = type.starts_with(decimal) ? detail::dsn::to_number<std::uint8_t>(type.substr(decimal.size()))
                                                     : std::nullopt) {
        const double digits = std::round(number * std::pow(10.0, *scale));
        return digits >= INT32_MIN && digits <= INT32_MAX
                   ? std::optional{Field{Decimal::of(static_cast<std::int32_t>(digits), *scale)}}
                   : std::nullopt;
    }
    return integer_as<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                      std::uint64_t>(value, type);
}

Field untyped_scalar(const OrderedJson& value) {
    if (value.is_boolean()) {
        return value.get<bool>();
    }
    if (const auto number = integer_in<std::int64_t>(value)) {
        return *number;
    }
    return value.is_number() ? Field{value.get<double>()} : Field{};
}

const OrderedJson& member(const OrderedJson& object, const std::string& name) {
    static const OrderedJson absent;
    const auto found = object.find(name);
    return found != object.end() ? *found : absent;
}

Table table_from(const OrderedJson& object, const OrderedJson& types);

Field field_from(const OrderedJson& value, const OrderedJson& type, const std::string& header) {
    const std::string name = type.is_string() ? type.get<std::string>() : "";
    if (auto text = type.is_object() ? std::nullopt : text_in(value)) {
        if (name.empty() || name == "string" || name == "bytes") {
            const bool is_bytes = name.empty() ? value.is_object() : name == "bytes";
            return is_bytes ? Field{Bytes{std::move(*text)}} : Field{std::move(*text)};
        }
    } else if (value.is_object() && name.empty()) {
        return table_from(value, type);
    } else if (value.is_array() && name.empty()) {
        Array elements;
        for (const OrderedJson& element : value) {
            const std::size_t index = elements.size();
            elements.push_back(
                field_from(element, type.is_array() && index < type.size() ? type[index] : OrderedJson{}, header));
        }
        return elements;
    } else if (name.empty() || value.is_null()) {
        return untyped_scalar(value);
    } else if (auto number = value.is_number() ? number_as(value, name) : std::nullopt) {
        return std::move(*number);
    }
    throw InvalidArgument{fmt::format("header {} is not a valid {}, as header_types says; correct one of them",
                                      detail::in_quotes(header), detail::in_quotes(name))};
}

Table table_from(const OrderedJson& object, const OrderedJson& types) {
    std::vector<TableEntry> entries;
    for (auto entry = object.begin(); entry != object.end(); ++entry) {
        entries.push_back({entry.key(), field_from(entry.value(), member(types, entry.key()), entry.key())});
    }
    return Table{std::move(entries)};
}

/// Null counts as absent.
template <class Read>
auto read_member(const OrderedJson& object, const std::string& name, std::string_view expected, Read read) {
    const OrderedJson& value = member(object, name);
    auto result = read(value);
    if (!result && !value.is_null()) {
        throw InvalidArgument{fmt::format("its {} must be {}", name, expected)};
    }
    return result;
}

std::optional<std::string> text_member(const OrderedJson& object, const std::string& name) {
    return read_member(object, name, "text", text_in);
}

const OrderedJson& object_member(const OrderedJson& object, const std::string& name) {
    const OrderedJson& value = member(object, name);
    if (!value.is_null() && !value.is_object()) {
        throw InvalidArgument{fmt::format("its {} must be an object", name)};
    }
    return value;
}

Properties properties_from(const OrderedJson& object) {
    Properties properties{.content_type = text_member(object, "content_type"),
                          .content_encoding = text_member(object, "content_encoding"),
                          .priority = read_member(object, "priority", "from 0 to 255", integer_in<std::uint8_t>),
                          .correlation_id = text_member(object, "correlation_id"),
                          .reply_to = text_member(object, "reply_to"),
                          .message_id = text_member(object, "message_id"),
                          .type = text_member(object, "type"),
                          .user_id = text_member(object, "user_id"),
                          .app_id = text_member(object, "app_id")};
    if (const auto mode = read_member(object, "delivery_mode", "1 or 2", integer_in<std::uint8_t>)) {
        properties.delivery_mode = static_cast<DeliveryMode>(*mode);
    }
    if (const auto time = read_member(object, "expiration", "whole milliseconds", integer_in<std::int64_t>)) {
        properties.expiration = std::chrono::milliseconds{*time};
    }
    if (const auto seconds = read_member(object, "timestamp", "whole seconds", integer_in<std::uint64_t>)) {
        properties.timestamp = Timestamp{*seconds};
    }
    const Table known = table_of(properties);
    for (auto entry = object.begin(); entry != object.end(); ++entry) {
        if (!known.contains(entry.key()) && !entry.value().is_null()) {
            throw InvalidArgument{"AMQP has no property " + detail::in_quotes(entry.key())};
        }
    }
    return properties;
}

std::string body_from(const OrderedJson& object) {
    std::optional<std::string> body = text_member(object, "body");
    if (!body) {
        throw InvalidArgument{"it has no body; to send each line as a body, give --lines in place of --json"};
    }
    if (const auto encoding = text_member(object, "body_encoding")) {
        body = encoding == "base64" ? detail::from_base64(*body) : std::nullopt;
    }
    if (!body) {
        throw InvalidArgument{"its body_encoding must be base64, and its body valid base64"};
    }
    return std::move(*body);
}

/// An ordered object searches all its keys for each new one, and reading it recurses.
OrderedJson parse_within_limits(std::string_view line) {
    constexpr int deepest = 100;
    constexpr std::size_t most_events = 200'000;
    constexpr std::size_t most_keys = 30'000;
    std::size_t events = 0;
    std::size_t keys = 0;
    const auto count = [&](int depth, OrderedJson::parse_event_t event, const OrderedJson&) {
        keys += event == OrderedJson::parse_event_t::key ? 1 : 0;
        if (depth > deepest || keys > most_keys || ++events > most_events) {
            throw InvalidArgument{"it nests deeper, or has more values, than a message's headers can"};
        }
        return true;
    };
    return OrderedJson::parse(line, count, false);
}

} // namespace

void set_headers_and_properties(Table& object, const Envelope& envelope) {
    object.set("headers", envelope.headers());
    object.set("properties", table_of(envelope.properties()));
    if (Table types = types_of(envelope.headers()); !types.empty()) {
        object.set("header_types", std::move(types));
    }
}

std::string message_to_json(const Envelope& envelope, const ReceivedStamp& received) {
    Table object;
    set_body(object, envelope.body());
    object.set("queue", received.queue);
    object.set("exchange", received.exchange);
    object.set("routing_key", received.routing_key);
    object.set("redelivered", received.redelivered);
    if (received.stream_offset) {
        object.set("stream_offset", *received.stream_offset);
    }
    set_headers_and_properties(object, envelope);
    return to_json(std::move(object));
}

Envelope message_from_json(std::string_view line) {
    const OrderedJson object = parse_within_limits(line);
    if (!object.is_object()) {
        throw InvalidArgument{"it is not a JSON object on one line, as 'consoomer peek --json' writes"};
    }
    auto delivery = std::make_shared<detail::Delivery>();
    delivery->stamp = {.queue = text_member(object, "queue").value_or(""),
                       .exchange = text_member(object, "exchange").value_or(""),
                       .routing_key = text_member(object, "routing_key").value_or("")};
    detail::Content content{body_from(object),
                            table_from(object_member(object, "headers"), object_member(object, "header_types")),
                            properties_from(object_member(object, "properties"))};
    return detail::EnvelopeAccess::received(std::make_shared<detail::Content>(std::move(content)), std::move(delivery));
}

} // namespace consoomer::cli
