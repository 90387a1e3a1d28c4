#include "resending.hpp"

#include "php_json.hpp"

#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/protocol/route_headers.hpp>
#include <consoomer/detail/text.hpp>

#include <fmt/ranges.h>

#include <algorithm>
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
    const auto* first = reinterpret_cast<const unsigned char*>(bytes.data());
    return tagged("hex", fmt::format("{:02x}", fmt::join(first, first + bytes.size(), "")));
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

bool added_in_transit(std::string_view name) {
    return is_added_by_broker(name) || name.starts_with(route_header::prefix) || name == "CC" || name == "BCC" ||
           name == crashes_header;
}

} // namespace

std::string clipped_text(std::string_view text, std::size_t longest) {
    constexpr std::string_view replacement = "\xEF\xBF\xBD";
    constexpr std::string_view ellipsis = "...";
    std::string result;
    std::size_t cut = 0;
    while (!text.empty()) {
        const std::size_t length = utf8_length(text);
        result += length > 0 ? text.substr(0, length) : replacement;
        text.remove_prefix(std::max<std::size_t>(length, 1));
        if (result.size() > longest) {
            return result.substr(0, cut).append(ellipsis);
        }
        if (result.size() + ellipsis.size() <= longest) {
            cut = result.size();
        }
    }
    return result;
}

messenger::History origin_in(const Headers& headers) {
    messenger::History history;
    history.original_queue = headers.text(original_queue_header).value_or("");
    history.original_transport = headers.text(original_transport_header).value_or("");
    if (const auto reason = headers.text(undecodable_header)) {
        history.error = {std::string{headers.text(undecodable_class_header).value_or("consoomer::DecodeError")},
                         std::string{*reason}};
    }
    return history;
}

void erase_origin(Headers& headers) {
    for (const std::string_view name :
         {original_queue_header, original_transport_header, undecodable_header, undecodable_class_header}) {
        headers.erase(name);
    }
}

void refuse_packed(const Headers& headers) {
    if (headers.contains(packed_header)) {
        throw DecodeError{"its headers are packed into the first line of its body, since they could not be sent"};
    }
}

bool fit_a_broker(const Headers& headers) {
    try {
        checked_size(headers);
        return true;
    } catch (const InvalidArgument&) {
        return false;
    }
}

std::optional<std::string> first_routing_key(const Envelope& envelope) {
    if (const auto* address = envelope.stamp<AmqpStamp>(); address != nullptr && address->routing_key) {
        return address->routing_key;
    }
    const auto* received = envelope.stamp<ReceivedStamp>();
    if (received == nullptr || (received->exchange.empty() && received->routing_key.empty())) {
        return std::nullopt;
    }
    return received->routing_key;
}

Headers resendable_headers(const Envelope& envelope) {
    std::vector<TableEntry> kept;
    std::ranges::copy_if(envelope.headers(), std::back_inserter(kept),
                         [](const TableEntry& header) { return !added_in_transit(header.name); });
    return Headers{std::move(kept)};
}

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
