#include "codec.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/sql/row.hpp>

#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include <array>
#include <cmath>
#include <ctime>
#include <utility>

namespace consoomer::sql::detail {

namespace {

using consoomer::detail::is_utf8;
using Json = nlohmann::ordered_json;

constexpr const char* content_type_header = "Content-Type";
constexpr const char* encoding_header = "X-Consoomer-Body-Encoding";
constexpr const char* properties_header = "X-Consoomer-Properties";
/// The only key of an object that stands for a header's bytes.
constexpr const char* bytes_key = "X-Consoomer-Base64";
constexpr const char* time_format = "%Y-%m-%d %H:%M:%S";
constexpr int deepest_nesting = 128;
/// Its base64 still fits the gigabyte that either database takes.
constexpr std::size_t largest_value = std::size_t{512} << 20U;

/// Those that still mean something when the row is sent on.
constexpr std::array<std::pair<const char*, std::optional<std::string> Properties::*>, 6> text_properties{{
    {"message_id", &Properties::message_id},
    {"correlation_id", &Properties::correlation_id},
    {"reply_to", &Properties::reply_to},
    {"content_encoding", &Properties::content_encoding},
    {"type", &Properties::type},
    {"app_id", &Properties::app_id},
}};

void check_size(std::string_view value) {
    if (value.size() > largest_value) {
        throw InvalidArgument{"a body or header of more than 512 MiB does not fit an SQL table"};
    }
}

std::string to_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4, '\0');
    EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                    static_cast<int>(bytes.size()));
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    std::string bytes(text.size(), '\0');
    const int padded =
        EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                        reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
    const int length = padded - static_cast<int>(text.ends_with('=')) - static_cast<int>(text.ends_with("=="));
    bytes.resize(static_cast<std::size_t>(std::max(length, 0)));
    return to_base64(bytes) == text ? std::optional{std::move(bytes)} : std::nullopt;
}

Json as_json(const Field& field);

Json as_object(const Table& table) {
    Json object = Json::object();
    // Consumers pass over rows of other types by how this column starts.
    if (table.contains("type")) {
        object["type"] = nullptr;
    }
    for (const auto& [name, value] : table) {
        object[is_utf8(name) ? name : consoomer::detail::printable(name)] = as_json(value);
    }
    return object;
}

Json as_json(const Field& field) {
    if (const auto text = field.text()) {
        check_size(*text);
        return is_utf8(*text) ? Json(*text) : Json::object({{bytes_key, to_base64(*text)}});
    }
    return std::visit(
        []<class T>(const T& value) -> Json {
            if constexpr (std::is_arithmetic_v<T>) {
                return value;
            } else if constexpr (std::same_as<T, Decimal>) {
                return value.value / std::pow(10.0, value.scale);
            } else if constexpr (std::same_as<T, Timestamp>) {
                return value.seconds;
            } else if constexpr (std::same_as<T, Table>) {
                return as_object(value);
            } else if constexpr (std::same_as<T, Array>) {
                Json list = Json::array();
                for (const Field& element : value) {
                    list.push_back(as_json(element));
                }
                return list;
            } else {
                return nullptr;
            }
        },
        field.value());
}

Field as_field(const Json& json);

Table as_table(const Json& object) {
    std::vector<TableEntry> entries;
    for (auto entry = object.begin(); entry != object.end(); ++entry) {
        entries.push_back({entry.key(), as_field(entry.value())});
    }
    return Table{std::move(entries)};
}

Field as_field(const Json& json) {
    switch (json.type()) {
    case Json::value_t::string:
        return json.get<std::string>();
    case Json::value_t::boolean:
        return json.get<bool>();
    case Json::value_t::number_float:
        return json.get<double>();
    case Json::value_t::number_unsigned:
        if (!std::in_range<std::int64_t>(json.get<std::uint64_t>())) {
            return json.get<std::uint64_t>();
        }
        [[fallthrough]];
    case Json::value_t::number_integer:
        return json.get<std::int64_t>();
    case Json::value_t::array: {
        Array list;
        for (const Json& element : json) {
            list.push_back(as_field(element));
        }
        return list;
    }
    case Json::value_t::object: {
        Table table = as_table(json);
        const auto text = table.size() == 1 ? table.text(bytes_key) : std::nullopt;
        auto bytes = text ? from_base64(*text) : std::nullopt;
        return bytes ? Field{std::move(*bytes)} : Field{std::move(table)};
    }
    default:
        return {};
    }
}

std::optional<Table> parse_table(std::string_view text) {
    bool too_deep = false;
    const auto within_depth = [&too_deep](int depth, Json::parse_event_t, const Json&) {
        too_deep = too_deep || depth > deepest_nesting;
        return !too_deep;
    };
    const Json json = Json::parse(text, within_depth, false);
    const bool php_empty_map = json.is_array() && json.empty();
    if (too_deep || !(json.is_object() || php_empty_map)) {
        return std::nullopt;
    }
    return as_table(json);
}

Table properties_to_keep(const Envelope& envelope) {
    const Properties& properties = envelope.properties();
    Table kept;
    for (const auto& [name, member] : text_properties) {
        if (const auto& value = properties.*member) {
            kept.set(name, *value);
        }
    }
    if (const auto* stamp = envelope.stamp<PriorityStamp>()) {
        if (!std::in_range<std::uint8_t>(stamp->priority)) {
            throw InvalidArgument{"a priority must be from 0 to 255"};
        }
        kept.set("priority", stamp->priority);
    } else if (properties.priority) {
        kept.set("priority", *properties.priority);
    }
    if (properties.timestamp) {
        kept.set("timestamp", *properties.timestamp);
    }
    return kept;
}

void restore(const Table& kept, Properties& properties) {
    for (const auto& [name, member] : text_properties) {
        if (const auto text = kept.text(name)) {
            properties.*member = *text;
        }
    }
    if (const auto priority = kept.integer("priority")) {
        properties.priority = static_cast<std::uint8_t>(*priority);
    }
    if (const auto seconds = kept.integer("timestamp")) {
        properties.timestamp = Timestamp{static_cast<std::uint64_t>(*seconds)};
    }
}

} // namespace

Columns encode(const Envelope& envelope) {
    const std::string& body = envelope.body();
    check_size(body);
    Headers headers = envelope.headers();
    if (const auto& content_type = envelope.properties().content_type) {
        headers.set(content_type_header, *content_type);
    }
    if (const Table kept = properties_to_keep(envelope); !kept.empty()) {
        headers.set(properties_header, as_object(kept).dump());
    }
    const bool is_text = body.find('\0') == std::string::npos && is_utf8(body);
    if (!is_text) {
        headers.set(encoding_header, "base64");
    }
    return {is_text ? body : to_base64(body), as_object(headers).dump()};
}

Headers decode_headers(std::string_view column) {
    auto headers = parse_table(column);
    return headers ? std::move(*headers) : Headers{{std::string{raw_headers_header}, column}};
}

Content decode(Columns columns) {
    Content content{.body = std::move(columns.body), .headers = decode_headers(columns.headers)};
    Headers& headers = content.headers;
    if (const auto content_type = headers.text(content_type_header)) {
        content.properties.content_type = *content_type;
        headers.erase(content_type_header);
    }
    if (const auto text = headers.text(properties_header)) {
        if (const auto kept = parse_table(*text)) {
            restore(*kept, content.properties);
            headers.erase(properties_header);
        }
    }
    if (headers.text(encoding_header) == "base64") {
        if (auto bytes = from_base64(content.body)) {
            content.body = std::move(*bytes);
            headers.erase(encoding_header);
        }
    }
    return content;
}

std::string to_column(Seconds time) {
    const std::time_t since_epoch = time.time_since_epoch().count();
    std::tm parts{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), time_format, gmtime_r(&since_epoch, &parts))};
}

Seconds from_column(const std::string& text) {
    std::tm parts{};
    return strptime(text.c_str(), time_format, &parts) != nullptr ? Seconds{std::chrono::seconds{timegm(&parts)}}
                                                                  : Seconds{};
}

} // namespace consoomer::sql::detail
