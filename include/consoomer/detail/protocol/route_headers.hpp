#pragma once

#include <consoomer/field.hpp>
#include <consoomer/stamps.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail {

/// What the broker adds on a message's way. Sent again, a death history makes the broker drop the message as a cycle,
/// and an old count shows through as the new delivery's.
constexpr bool is_added_by_broker(std::string_view header) {
    return header == "x-death" || header.starts_with("x-first-death-") || header.starts_with("x-last-death-") ||
           header == "x-delivery-count" || header == "x-acquired-count" || header == "x-stream-offset";
}

} // namespace consoomer::detail

// The headers that steer a delayed message and record where it was first sent. Stored messages and bindings hold these
// names, so they cannot change. None starts with "x-", since a headers exchange ignores those.
namespace consoomer::detail::route_header {

inline constexpr std::string_view prefix = "consoomer-route-";
inline constexpr std::string_view first_exchange = "consoomer-route-exchange";
inline constexpr std::string_view first_key = "consoomer-route-key";
inline constexpr std::string_view delay_queue = "consoomer-route-via";
inline constexpr std::string_view to_exchange = "consoomer-route-to-exchange";
inline constexpr std::string_view to_queue = "consoomer-route-to-queue";
/// These three stand for `delay_queue` and `to_exchange` on the way that restores the routing key.
inline constexpr std::string_view keyed_delay_queue = "consoomer-route-keyed-via";
inline constexpr std::string_view to_keys = "consoomer-route-to-keys";
inline constexpr std::string_view key_queue = "consoomer-route-key-queue";
/// When the delay ends, in milliseconds since 1970 by the sender's clock.
inline constexpr std::string_view due = "consoomer-route-due";

inline std::string ladder_level(unsigned level, bool high_priority = false) {
    return std::string{prefix} + (high_priority ? "high-" : "") + std::to_string(level);
}

/// How much of its delay a delivery has not waited. Zero if so little that two machines' clocks may explain it.
inline std::chrono::milliseconds time_left(const Headers& headers, std::chrono::system_clock::time_point now) {
    constexpr std::int64_t clock_tolerance = 1000;
    const std::int64_t present = std::chrono::floor<std::chrono::milliseconds>(now.time_since_epoch()).count();
    const std::int64_t end = headers.integer(due).value_or(0);
    return std::chrono::milliseconds{end > present + clock_tolerance ? end - present : 0};
}

/// The entries whose names `keep` accepts.
template <class Keep>
Headers filtered(const Headers& headers, Keep keep) {
    std::vector<TableEntry> kept;
    for (const TableEntry& entry : headers) {
        if (keep(std::string_view{entry.name})) {
            kept.push_back(entry);
        }
    }
    return Headers{std::move(kept)};
}

/// Moves what these headers say from a delivery's headers to its stamp.
inline void absorb(Headers& headers, ReceivedStamp& stamp) {
    if (std::none_of(headers.begin(), headers.end(),
                     [](const TableEntry& entry) { return entry.name.starts_with(prefix); })) {
        return;
    }
    if (const auto exchange = headers.text(first_exchange)) {
        stamp.exchange = *exchange;
    }
    if (const auto key = headers.text(first_key)) {
        stamp.routing_key = *key;
    }
    headers = filtered(headers, [](std::string_view name) { return !name.starts_with(prefix); });
}

} // namespace consoomer::detail::route_header
