#pragma once

#include "common/utc_time.hpp"
#include <consoomer/envelope.hpp>

#include <array>
#include <chrono>
#include <string>
#include <string_view>

namespace consoomer::sql::detail {

using consoomer::detail::Content;
using Seconds = std::chrono::sys_seconds;

inline constexpr const char* encoding_header = "X-Consoomer-Body-Encoding";

/// The `body` and `headers` columns.
struct Columns {
    std::string body{};
    std::string headers{};
};

/// A message, and how it was first published if the row says so.
struct StoredMessage : Content {
    std::string exchange;
    std::optional<std::string> routing_key;
};

/// A random UUID.
std::string new_message_id();

/// Both columns are UTF-8 without NUL, whatever the envelope holds. A message with no id gets `spare_id`.
Columns encode(const Envelope& envelope, std::string_view spare_id = {});

/// Takes any text: what it cannot read, it passes on as it is.
StoredMessage decode(Columns columns);
Headers decode_headers(std::string_view column);
/// As `Row::envelope`.
Envelope envelope_of(Columns columns);

/// How a body starts in PHP's own format, as text and as base64. Its type and its history are not in the headers.
inline constexpr std::array<std::string_view, 2> php_body_starts{"O:36:", "TzozN"};

inline bool starts_like_php(std::string_view body) {
    return body.starts_with(php_body_starts[0]) || body.starts_with(php_body_starts[1]);
}

/// By which a consumer leaves a message to others. Empty if it has none.
std::string type_to_filter_by(const StoredMessage& message);

/// `YYYY-MM-DD HH:MM:SS` in UTC.
inline std::string to_column(Seconds time) {
    return consoomer::detail::format_utc(time, ' ');
}

/// The epoch if the text is not a time.
inline Seconds from_column(std::string_view text) {
    return consoomer::detail::parse_utc(text).value_or(Seconds{});
}

inline Seconds this_second() {
    return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

/// The column holds whole seconds. A delay is rounded up, so that it never ends early; no delay is due at once.
constexpr Seconds due_at(std::chrono::system_clock::time_point now, std::chrono::milliseconds delay) {
    return delay.count() > 0 ? std::chrono::ceil<std::chrono::seconds>(now + delay)
                             : std::chrono::floor<std::chrono::seconds>(now);
}

} // namespace consoomer::sql::detail
