#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <string_view>

// Where PHP's JSON parser is stricter than nlohmann's.
namespace consoomer::detail::messaging {

inline constexpr std::size_t php_json_depth = 512;

/// Whether the text begins with one of those brackets and nests no deeper than PHP reads, which is settled before a
/// parser allocates anything. nlohmann would also skip a byte order mark, and stop at a NUL.
inline bool within_php_limits(std::string_view text, std::string_view brackets) {
    const std::size_t start = text.find_first_not_of(" \t\r\n");
    if (start == std::string_view::npos || brackets.find(text[start]) == std::string_view::npos) {
        return false;
    }
    std::size_t depth = 0;
    bool quoted = false;
    bool escaped = false;
    for (const char c : text) {
        if (c == '\0') {
            return false;
        }
        if (quoted) {
            quoted = escaped || c != '"';
            escaped = !escaped && c == '\\';
        } else if (c == '"') {
            quoted = true;
        } else if (c == '[' || c == '{') {
            if (++depth >= php_json_depth) {
                return false;
            }
        } else if ((c == ']' || c == '}') && depth-- == 0) {
            return false;
        }
    }
    return true;
}

/// Copying or printing a value recurses, so this also guards our own stack.
inline bool nests_within(const nlohmann::json& value, std::size_t depth) {
    if (!value.is_structured()) {
        return true;
    }
    for (const auto& child : value) {
        if (depth <= 1 && child.is_structured()) {
            return false;
        }
        if (!nests_within(child, depth - 1)) {
            return false;
        }
    }
    return true;
}

/// A discarded value unless PHP would parse the text.
inline nlohmann::json parse_like_php(std::string_view text, std::string_view brackets) {
    if (!within_php_limits(text, brackets)) {
        return nlohmann::json::value_t::discarded;
    }
    return nlohmann::json::parse(text, nullptr, false);
}

/// The same verdict, without building the value.
inline bool parses_like_php(std::string_view text, std::string_view brackets) {
    return within_php_limits(text, brackets) && nlohmann::json::accept(text);
}

} // namespace consoomer::detail::messaging
