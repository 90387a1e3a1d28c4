#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// Text as a terminal shows it. These need LC_CTYPE to be a UTF-8 locale; in any other, all but ASCII is escaped.
namespace consoomer::cli {

/// `text` on one line, with whatever could steer a terminal written as \n, \r, \t or \xNN.
std::string escaped(std::string_view text);

/// The number of cells that escaped text takes.
std::size_t display_width(std::string_view text);

/// Escaped text cut to `width` cells, with "..." in place of its end or its start.
std::string cut_end(std::string_view text, std::size_t width);
std::string cut_start(std::string_view text, std::size_t width);

/// Escaped `text` after `lead`, broken at spaces into lines of at most `width` cells that all start where the first
/// does. A longer word stays whole, so that it can be copied.
std::string hanging(std::string_view lead, std::string_view text, std::size_t width);

/// "1 message", "2 messages".
std::string counted(std::uint64_t count, std::string_view noun);

/// "90s", "5m", "3h" or "2d".
std::string brief_age(std::chrono::seconds age);

/// RFC 3339 in UTC, to the second.
std::string utc_time(std::chrono::system_clock::time_point time);

/// An argument for an error message: in quotes if it is a plain word, and withheld if it could be part of a DSN.
std::string mentioned(std::string_view argument);

} // namespace consoomer::cli
