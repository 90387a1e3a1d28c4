#pragma once

#include "arguments.hpp"

#include <chrono>
#include <cstdint>
#include <string_view>

// The values of flags. Each throws a `UsageError` that names `flag` and says what it takes.
namespace consoomer::cli {

/// Numbers with units, as in `1500ms`, `0.5s` or `1h30m`, up to ten years. Only zero needs no unit.
std::chrono::milliseconds parse_duration(std::string_view flag, std::string_view text);

/// Times with commas between them, as in `1s,10s,5m`, or `none`.
RetryDelays parse_delays(std::string_view flag, std::string_view text);

/// A count in a time, as in `100/s` or `30/5m`. A count alone is for a second.
RateLimit parse_rate(std::string_view flag, std::string_view text);

std::int64_t parse_integer(std::string_view flag, std::string_view text, std::int64_t least, std::int64_t most);

} // namespace consoomer::cli
