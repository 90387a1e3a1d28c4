#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Defined in src/common/text.cpp.
namespace consoomer::detail {

/// The length of the well-formed UTF-8 character that `text` starts with, or 0.
std::size_t utf8_length(std::string_view text);
bool is_utf8(std::string_view text);

/// `text` with control characters and malformed UTF-8 written as \xNN, so that it cannot forge a log line or steer a
/// terminal.
std::string printable(std::string_view text);

/// A name for an error message: printable, in quotes, and cut if it is long.
std::string in_quotes(std::string_view name);

} // namespace consoomer::detail
