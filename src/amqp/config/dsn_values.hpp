#pragma once

#include "dsn_query.hpp"
#include "dsn_stream_offset.hpp"
#include "dsn_text.hpp"
#include <consoomer/options.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// `read(setting, field)` for each type of option. The field's type decides how a value is read.
namespace consoomer::detail::dsn {

/// Marks a `Duration` that a DSN gives in microseconds.
struct InMicroseconds {};

/// The bits of PHP's flag masks.
inline constexpr std::size_t durable_bit = 2;
inline constexpr std::size_t passive_bit = 4;
inline constexpr std::size_t exclusive_bit = 8;
inline constexpr std::size_t auto_delete_bit = 16;
inline constexpr std::size_t internal_bit = 32;

/// The names of an enumeration's values, in order.
inline std::vector<std::string_view> names_of(SaslMethod /*type*/) {
    return {"plain", "external"};
}
inline std::vector<std::string_view> names_of(QueueType /*type*/) {
    return {"classic", "quorum", "stream"};
}
inline std::vector<std::string_view> names_of(DelayStrategy /*type*/) {
    return {"queue", "ladder"};
}

/// A text, number or boolean as a query would give it; nothing for other types.
inline std::optional<std::string> scalar_text(const Field& field) {
    if (const auto text = field.text()) {
        return std::string{*text};
    }
    if (const auto integer = field.integer()) {
        return std::to_string(*integer);
    }
    if (const auto* large = field.get_if<std::uint64_t>()) {
        return std::to_string(*large);
    }
    if (const auto* boolean = field.get_if<bool>()) {
        return *boolean ? "true" : "false";
    }
    std::array<char, 32> text{};
    if (const auto* real = field.get_if<double>()) {
        return std::string{text.data(), std::to_chars(text.data(), text.data() + text.size(), *real).ptr};
    }
    if (const auto* real = field.get_if<float>()) {
        return std::string{text.data(), std::to_chars(text.data(), text.data() + text.size(), *real).ptr};
    }
    return std::nullopt;
}

inline std::string text_of(const Setting& setting) {
    std::optional<std::string> text = setting.is_null() ? "" : scalar_text(setting.value);
    if (setting.is_group || !text) {
        refuse(setting.label + " takes a single text, number or boolean, with no brackets after its name");
    }
    return std::move(*text);
}

/// The settings of a group; none if it was left blank.
inline const std::vector<Setting>& children_of(const Setting& setting) {
    if (!setting.is_group && !setting.is_blank()) {
        refuse(setting.label + " takes no single value; name its parts in brackets, as in queues[]=name or "
                               "queue_arguments[x-max-length]=10");
    }
    return setting.children;
}

inline std::optional<double> to_real(std::string_view text) {
    const auto real = to_number<double>(text.substr(text.starts_with('+') ? 1 : 0));
    return real && std::isfinite(*real) ? real : std::nullopt;
}

/// A whole number that is not negative, with or without an exponent.
inline std::optional<std::uint64_t> to_count(std::string_view text) {
    if (is_digits(text)) {
        return to_number<std::uint64_t>(text);
    }
    const double real = to_real(text).value_or(-1);
    const bool exact = real >= 0 && real <= 0x1p53 && std::floor(real) >= real;
    return exact ? std::optional{static_cast<std::uint64_t>(real)} : std::nullopt;
}

inline Duration duration_of(const Setting& setting, double microseconds_per_unit, const std::string& expected) {
    const double microseconds = to_real(text_of(setting)).value_or(-1) * microseconds_per_unit;
    if (microseconds < 0 || microseconds >= 0x1p63) {
        refuse(setting.label + " takes a number of " + expected + ", which must not be negative or have a unit");
    }
    // Zero can mean no limit, so a tiny time must not round to it.
    return Duration{microseconds > 0 ? std::max(std::llround(microseconds), 1LL) : 0};
}

inline void read(const Setting& setting, std::string& text) {
    text = text_of(setting);
}

inline void read(const Setting& setting, bool& flag) {
    const std::string text = lower_case(text_of(setting));
    flag = text == "1" || text == "true" || text == "yes" || text == "on";
    if (!flag && text != "0" && text != "false" && text != "no" && text != "off") {
        refuse(setting.label + " takes a boolean: 1 or 0, true or false, yes or no, on or off");
    }
}

inline void read(const Setting& setting, std::size_t& count) {
    const auto number = to_count(text_of(setting));
    if (!number || !std::in_range<std::size_t>(*number)) {
        refuse(setting.label + " takes a whole number, which must not be negative or have a unit");
    }
    count = *number;
}

inline void read(const Setting& setting, Duration& duration) {
    duration = duration_of(setting, 1e6, "seconds, such as 2.5");
}

inline void read(const Setting& setting, Duration& duration, InMicroseconds /*unit*/) {
    duration = duration_of(setting, 1, "microseconds, such as 100000");
}

inline void read(const Setting& setting, std::chrono::seconds& seconds) {
    const auto number = to_count(text_of(setting));
    if (!number || !std::in_range<std::uint16_t>(*number)) {
        refuse(setting.label + " takes a whole number of seconds from 0 to 65535, with no unit");
    }
    seconds = std::chrono::seconds{*number};
}

inline void read(const Setting& setting, DeliveryMode& mode) {
    const std::uint64_t number = to_count(text_of(setting)).value_or(0);
    if (number != 1 && number != 2) {
        refuse(setting.label + " takes 1 for transient or 2 for persistent");
    }
    mode = static_cast<DeliveryMode>(number);
}

template <class Enum>
    requires std::is_enum_v<Enum>
void read(const Setting& setting, Enum& value) {
    const std::vector<std::string_view> names = names_of(value);
    const auto found = std::ranges::find(names, lower_case(text_of(setting)));
    if (found == names.end()) {
        std::string choices;
        for (const std::string_view name : names) {
            choices.append(choices.empty() ? "" : ", ").append(name);
        }
        refuse(setting.label + " takes one of: " + choices);
    }
    value = static_cast<Enum>(found - names.begin());
}

inline void read(const Setting& setting, StreamOffset& offset) {
    const std::string text = text_of(setting);
    if (const auto number = to_count(text)) {
        offset = *number;
    } else if (const auto other = to_stream_offset(text)) {
        offset = *other;
    } else {
        refuse(setting.label + " takes first, last, next, an offset, an RFC 3339 time such as 2030-01-31T12:00:00Z, "
                               "or an age such as 90s, 15m, 1h or 7D");
    }
}

inline std::size_t mask_of(const Setting& setting, std::size_t own_bit, const std::string& own_flag) {
    const auto mask = to_count(text_of(setting));
    if (!mask || (*mask & ~(durable_bit | passive_bit | auto_delete_bit | own_bit)) != 0) {
        refuse(setting.label + " takes a sum of durable 2, passive 4, auto-delete 16 and " + own_flag);
    }
    return *mask;
}

inline void read(const Setting& setting, ExchangeFlags& flags) {
    const std::size_t mask = mask_of(setting, internal_bit, "internal 32");
    flags = {.durable = (mask & durable_bit) != 0,
             .passive = (mask & passive_bit) != 0,
             .auto_delete = (mask & auto_delete_bit) != 0,
             .internal = (mask & internal_bit) != 0};
}

inline void read(const Setting& setting, QueueFlags& flags) {
    const std::size_t mask = mask_of(setting, exclusive_bit, "exclusive 8");
    flags = {.durable = (mask & durable_bit) != 0,
             .passive = (mask & passive_bit) != 0,
             .exclusive = (mask & exclusive_bit) != 0,
             .auto_delete = (mask & auto_delete_bit) != 0};
}

template <class T>
void read(const Setting& setting, std::optional<T>& optional) {
    T value{};
    read(setting, value);
    optional = std::move(value);
}

/// A single value is a list of one.
inline void read(const Setting& setting, std::vector<std::string>& list) {
    if (setting.repeated) {
        refuse(setting.label + " is given more than once; put [] after its name to make a list");
    }
    list = setting.is_group ? std::vector<std::string>{} : std::vector{text_of(setting)};
    for (const Setting& item : setting.children) {
        list.push_back(text_of(item));
    }
}

/// An argument's value, as it was given.
inline const Field& argument_of(const Setting& argument) {
    if (argument.is_group) {
        refuse(argument.label + " is nested too deeply; an argument can only be a text, a number or a boolean");
    }
    if (argument.listed) {
        refuse(argument.label + " needs the argument's name in its brackets");
    }
    return argument.value;
}

/// The arguments of queues and consumers that the broker refuses, or worse ignores, as text.
inline bool is_integer_argument(std::string_view name) {
    static constexpr auto names = std::to_array<std::string_view>({"x-consumer-disconnected-timeout",
                                                                   "x-consumer-timeout",
                                                                   "x-delay",
                                                                   "x-delayed-retry-max",
                                                                   "x-delayed-retry-min",
                                                                   "x-delivery-limit",
                                                                   "x-expires",
                                                                   "x-initial-cluster-size",
                                                                   "x-max-in-memory-bytes",
                                                                   "x-max-in-memory-length",
                                                                   "x-max-length",
                                                                   "x-max-length-bytes",
                                                                   "x-max-priority",
                                                                   "x-message-ttl",
                                                                   "x-priority",
                                                                   "x-queue-version",
                                                                   "x-quorum-initial-group-size",
                                                                   "x-quorum-target-group-size",
                                                                   "x-stream-filter-size-bytes",
                                                                   "x-stream-max-segment-size-bytes"});
    return std::ranges::find(names, name) != names.end();
}

inline bool is_boolean_argument(std::string_view name) {
    return name == "x-single-active-consumer" || name == "x-cancel-on-ha-failover" ||
           name == "x-stream-match-unfiltered";
}

inline Field boolean_argument_of(const Setting& argument) {
    bool flag = false;
    read(argument, flag);
    return flag;
}

/// An argument's value, with a query's plain integers, `true` and `false` converted.
inline Field converted_argument_of(const Setting& argument) {
    const Field& value = argument_of(argument);
    // The broker takes only text for these, even if it looks like a number.
    const bool is_name = argument.name == "x-dead-letter-exchange" || argument.name == "x-dead-letter-routing-key" ||
                         argument.name == "alternate-exchange";
    if (is_boolean_argument(argument.name)) {
        return boolean_argument_of(argument);
    }
    // A number that comes from an environment variable is text even in a file.
    if (is_name || (!argument.untyped && !(is_integer_argument(argument.name) && value.text()))) {
        return value;
    }
    const std::string text = text_of(argument);
    if (const auto integer = to_number<std::int64_t>(text); integer && std::to_string(*integer) == text) {
        return *integer;
    }
    return text == "true" || text == "false" ? Field{text == "true"} : value;
}

/// Adds to what the table holds.
inline void read(const Setting& setting, Table& arguments) {
    for (const Setting& argument : children_of(setting)) {
        arguments.set(argument.name, converted_argument_of(argument));
    }
}

} // namespace consoomer::detail::dsn
