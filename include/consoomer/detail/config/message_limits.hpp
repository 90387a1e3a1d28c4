#pragma once

#include <consoomer/detail/text.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>

// What a message must satisfy before it is written. The broker answers a breach by closing the channel or the whole
// connection, which would fail the message's neighbours too.
namespace consoomer::detail {

inline constexpr std::size_t longest_name = 255;
/// Levels of tables and arrays, the headers themselves included.
inline constexpr std::size_t deepest_nesting = 64;
/// Well below a frame of 128 KiB, since the broker adds to the headers of a delayed or dead-lettered message.
inline constexpr std::size_t largest_headers = std::size_t{112} << 10U;

/// Marks a worker's copy of a message on its next step. The message exists already, so `max_body_bytes` does not apply,
/// and the worker's stamps may use some of the room above `largest_headers`.
struct CONSOOMER_API PassedOn final : Delivery {
    static constexpr std::size_t largest_delayed_headers = std::size_t{116} << 10U;
    static constexpr std::size_t largest_undelayed_headers = std::size_t{124} << 10U;

    static bool marks(const Envelope& envelope) {
        return dynamic_cast<const PassedOn*>(EnvelopeAccess::delivery(envelope)) != nullptr;
    }
    static bool marks_verbatim(const Envelope& envelope) {
        const auto* mark = dynamic_cast<const PassedOn*>(EnvelopeAccess::delivery(envelope));
        return mark != nullptr && mark->verbatim;
    }

    /// A send takes nothing off the message, and adds only the route that its stamp has.
    bool verbatim = false;
};

inline std::size_t headers_limit_for(const Envelope& envelope) {
    if (!PassedOn::marks(envelope)) {
        return largest_headers;
    }
    const auto* delay = envelope.stamp<DelayStamp>();
    return delay != nullptr && delay->delay.count() > 0 ? PassedOn::largest_delayed_headers
                                                        : PassedOn::largest_undelayed_headers;
}

inline void check_length(std::string_view what, std::string_view text) {
    if (text.size() > longest_name) {
        throw InvalidArgument{std::string{what} + " " + in_quotes(text) + " is " + std::to_string(text.size()) +
                              " bytes long; AMQP allows 255"};
    }
}

/// For what travels in a method, where the broker insists on UTF-8.
inline void check_name(std::string_view what, std::string_view name) {
    check_length(what, name);
    if (!is_utf8(name)) {
        throw InvalidArgument{std::string{what} + " " + in_quotes(name) + " is not valid UTF-8"};
    }
}

/// At least the encoded size of a value within the header named `header`.
inline std::size_t checked_size(const Field& field, std::string_view header, std::size_t depth) {
    constexpr std::size_t type_and_length = 5;
    if (const auto text = field.text()) {
        return type_and_length + text->size();
    }
    const auto* table = field.get_if<Table>();
    const auto* array = field.get_if<Array>();
    if (table == nullptr && array == nullptr) {
        const auto* wide = field.get_if<double>();
        const auto* narrow = field.get_if<float>();
        if ((wide != nullptr && !std::isfinite(*wide)) || (narrow != nullptr && !std::isfinite(*narrow))) {
            throw InvalidArgument{"header " + in_quotes(header) +
                                  " holds NaN or an infinity, which the broker cannot read; send it as text"};
        }
        if (field.get_if<std::uint64_t>() != nullptr && !field.integer()) {
            throw InvalidArgument{
                "header " + in_quotes(header) +
                " holds an integer of 2^63 or more, which the broker makes negative; send it as text"};
        }
        return 1 + sizeof(double);
    }
    if (depth >= deepest_nesting) {
        throw InvalidArgument{"header " + in_quotes(header) + " nests more than " + std::to_string(deepest_nesting) +
                              " deep; move it into the body"};
    }
    std::size_t size = type_and_length;
    if (table != nullptr) {
        for (const auto& [name, value] : *table) {
            check_length("the nested header name", name);
            size += 1 + name.size() + checked_size(value, header, depth + 1);
        }
    } else {
        for (const Field& value : *array) {
            size += checked_size(value, header, depth + 1);
        }
    }
    return size;
}

/// At least the encoded size of the headers. Throws `InvalidArgument`, naming the header.
inline std::size_t checked_size(const Headers& headers, std::size_t limit = largest_headers) {
    std::size_t size = 0;
    for (const auto& [name, value] : headers) {
        check_length("the header name", name);
        if ((name == "CC" || name == "BCC") && value.get_if<Array>() == nullptr) {
            throw InvalidArgument{"header " + in_quotes(name) +
                                  " lists further routing keys for RabbitMQ, so it must be an Array of strings"};
        }
        size += 1 + name.size() + checked_size(value, name, 1);
        if (size > limit) {
            throw InvalidArgument{"with header " + in_quotes(name) + " the headers pass " + std::to_string(limit) +
                                  " bytes, which is too large for an AMQP frame; move large values into the body"};
        }
    }
    return size;
}

inline bool has_decimal(const Headers& headers);

inline bool has_decimal(const Field& field) {
    if (const auto* array = field.get_if<Array>()) {
        return std::any_of(array->begin(), array->end(), [](const Field& element) { return has_decimal(element); });
    }
    const auto* table = field.get_if<Table>();
    return table != nullptr ? has_decimal(*table) : field.get_if<Decimal>() != nullptr;
}

inline bool has_decimal(const Headers& headers) {
    return std::any_of(headers.begin(), headers.end(),
                       [](const TableEntry& entry) { return has_decimal(entry.value); });
}

inline void check_properties(const Properties& properties) {
    const auto check = [](std::string_view what, const std::optional<std::string>& text) {
        if (text) {
            check_length(what, *text);
        }
    };
    check("property content_type", properties.content_type);
    check("property content_encoding", properties.content_encoding);
    check("property correlation_id", properties.correlation_id);
    check("property reply_to", properties.reply_to);
    check("property message_id", properties.message_id);
    check("property type", properties.type);
    check("property user_id", properties.user_id);
    check("property app_id", properties.app_id);
    if (properties.expiration && (properties.expiration->count() < 0 || *properties.expiration > longest_ttl)) {
        throw InvalidArgument{"property expiration must be between zero and ten years"};
    }
    const DeliveryMode mode = properties.delivery_mode.value_or(DeliveryMode::persistent);
    if (mode != DeliveryMode::persistent && mode != DeliveryMode::transient) {
        throw InvalidArgument{"property delivery_mode must be transient (1) or persistent (2)"};
    }
}

} // namespace consoomer::detail
