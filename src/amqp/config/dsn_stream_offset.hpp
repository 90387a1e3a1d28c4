#pragma once

#include "common/utc_time.hpp"
#include "dsn_text.hpp"

#include <consoomer/field.hpp>
#include <consoomer/options.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

// `stream_offset` as text.
namespace consoomer::detail::dsn {

inline constexpr std::array<std::string_view, 3> stream_positions{"first", "last", "next"};

/// The end of the year 9999, the last that RFC 3339 can write.
inline constexpr std::uint64_t latest_timestamp = 253'402'300'799;

/// Whether `text` is like `pattern`, in which '0' stands for any digit.
constexpr bool has_shape(std::string_view text, std::string_view pattern) {
    return std::ranges::equal(text, pattern, [](char c, char p) { return p == '0' ? is_digits({&c, 1}) : c == p; });
}

/// The seconds that a zone such as `z` or `+01:00` is ahead of UTC.
inline std::optional<int> zone_offset(std::string_view zone) {
    if (zone == "z") {
        return 0;
    }
    // PHP's rules, which Symfony's DSN follows, turn '+' into a space.
    if (!has_shape(zone, "+00:00") && !has_shape(zone, " 00:00") && !has_shape(zone, "-00:00")) {
        return std::nullopt;
    }
    const int hours = to_number<int>(zone.substr(1, 2)).value_or(0);
    const int minutes = to_number<int>(zone.substr(4, 2)).value_or(0);
    const int sign = zone.starts_with('-') ? -1 : 1;
    return hours < 24 && minutes < 60 ? std::optional{sign * (hours * 60 + minutes) * 60} : std::nullopt;
}

/// An RFC 3339 time from 1970 on. A fraction of a second is dropped, so that no message after it is missed.
inline std::optional<Timestamp> to_timestamp(std::string_view original) {
    const std::string lowered = lower_case(original);
    const std::string_view text = lowered;
    const auto local = parse_utc(text);
    if (!local || (text[10] != 't' && text[10] != ' ')) {
        return std::nullopt;
    }
    std::string_view zone = text.substr(19);
    if (zone.starts_with('.') && is_digits(zone.substr(1, 1))) {
        zone.remove_prefix(std::min(zone.find_first_not_of("0123456789", 1), zone.size()));
    }
    const std::optional<int> offset = zone_offset(zone);
    if (!offset) {
        return std::nullopt;
    }
    const auto time = local->time_since_epoch() - std::chrono::seconds{*offset};
    return time.count() < 0 ? std::nullopt : std::optional{Timestamp{static_cast<std::uint64_t>(time.count())}};
}

/// A count and one of the broker's units, or `d` for its `D`.
inline std::optional<std::chrono::seconds> to_age(std::string_view text) {
    constexpr std::string_view units = "smhdDMY";
    constexpr std::int64_t day = 86'400;
    constexpr std::array<std::int64_t, units.size()> lengths{1, 60, 3'600, day, day, 30 * day, 365 * day};
    const std::size_t unit = text.empty() ? npos : units.find(text.back());
    const auto count = to_number<std::uint32_t>(text.substr(0, text.size() - 1));
    return unit != npos && count ? std::optional{std::chrono::seconds{*count * lengths.at(unit)}} : std::nullopt;
}

inline std::optional<StreamOffset> to_stream_offset(std::string_view text) {
    for (std::size_t i = 0; i < stream_positions.size(); ++i) {
        if (lower_case(text) == stream_positions.at(i)) {
            return static_cast<StreamPosition>(i);
        }
    }
    if (const auto age = to_age(text)) {
        return *age;
    }
    if (const auto time = to_timestamp(text)) {
        return *time;
    }
    return std::nullopt;
}

inline std::string to_rfc3339(Timestamp timestamp) {
    return format_utc(std::chrono::sys_seconds{std::chrono::seconds{std::min(timestamp.seconds, latest_timestamp)}}) +
           'Z';
}

} // namespace consoomer::detail::dsn
