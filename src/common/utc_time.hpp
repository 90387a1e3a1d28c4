#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace consoomer::detail {

/// Such as "2026-01-31T09:30:00", for the years 0 to 9999.
std::string format_utc(std::chrono::sys_seconds time, char separator = 'T');
/// The time that `text` begins with, in that form with any separator. Nothing if there is no such time.
std::optional<std::chrono::sys_seconds> parse_utc(std::string_view text);

} // namespace consoomer::detail
