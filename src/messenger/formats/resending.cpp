#include "php_json.hpp"
#include "symfony_codec.hpp"

#include <consoomer/detail/text.hpp>

#include <cmath>
#include <variant>

namespace consoomer::detail::messaging {

namespace {

using Json = nlohmann::json;

/// Not from an initializer list, whose temporary values would allocate as they go.
Json tagged(const char* tag, Json value) {
    Json object = Json::object();
    object[tag] = std::move(value);
    return object;
}

Json packed_bytes(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string hex;
    for (const char c : bytes) {
        const auto byte = static_cast<unsigned char>(c);
        hex += {digits[byte >> 4U], digits[byte & 0xFU]};
    }
    return tagged("hex", std::move(hex));
}

Json packed_text(std::string_view text) {
    return is_utf8(text) ? Json(text) : packed_bytes(text);
}

Json packed_field(const Field& field);

/// Pairs, since a name may repeat or not be UTF-8.
Json packed_table(const Table& table) {
    Json pairs = Json::array();
    for (const auto& [name, value] : table) {
        pairs.push_back(Json::array({packed_text(name), packed_field(value)}));
    }
    return pairs;
}

Json packed_field(const Field& field) {
    return std::visit(
        []<class T>(const T& value) -> Json {
            if constexpr (std::is_floating_point_v<T>) {
                return std::isfinite(value) ? Json(value) : tagged("float", std::to_string(value));
            } else if constexpr (std::same_as<T, std::string>) {
                return packed_text(value);
            } else if constexpr (std::same_as<T, Bytes>) {
                return packed_bytes(value.data);
            } else if constexpr (std::same_as<T, Decimal>) {
                return tagged("decimal", std::to_string(value.signed_value()) + "e-" + std::to_string(value.scale));
            } else if constexpr (std::same_as<T, Timestamp>) {
                return tagged("timestamp", value.seconds);
            } else if constexpr (std::same_as<T, Table>) {
                return tagged("table", packed_table(value));
            } else if constexpr (std::same_as<T, Array>) {
                Json list = Json::array();
                for (const Field& element : value) {
                    list.push_back(packed_field(element));
                }
                return list;
            } else {
                return Json(value);
            }
        },
        field.value());
}

} // namespace

std::string packed_metadata(const Envelope& envelope) {
    const Properties& properties = envelope.properties();
    JsonDocument document(Json::object());
    Json& all = document.value;
    all["headers"] = packed_table(envelope.headers());
    const auto add = [&all](const char* name, const std::optional<std::string>& text) {
        if (text) {
            all[name] = packed_text(*text);
        }
    };
    add("routing_key", first_routing_key(envelope));
    add("content_type", properties.content_type);
    add("content_encoding", properties.content_encoding);
    add("correlation_id", properties.correlation_id);
    add("reply_to", properties.reply_to);
    add("message_id", properties.message_id);
    add("type", properties.type);
    add("user_id", properties.user_id);
    add("app_id", properties.app_id);
    if (properties.priority) {
        all["priority"] = *properties.priority;
    }
    if (properties.timestamp) {
        all["timestamp"] = properties.timestamp->seconds;
    }
    return all.dump() + '\n';
}

} // namespace consoomer::detail::messaging
