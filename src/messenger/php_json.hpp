#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <string_view>

// Where PHP's JSON parser is stricter than nlohmann's.
namespace consoomer::detail::messaging {

inline constexpr std::size_t php_json_depth = 512;

/// Whether the text begins with one of those brackets. nlohmann would skip a byte order mark, and stop at a NUL.
inline bool opens_with(std::string_view text, std::string_view brackets) {
    const std::size_t start = text.find_first_not_of(" \t\r\n");
    return start != std::string_view::npos && brackets.find(text[start]) != std::string_view::npos &&
           text.find('\0') == std::string_view::npos;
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
    if (opens_with(text, brackets)) {
        if (auto value = nlohmann::json::parse(text, nullptr, false); nests_within(value, php_json_depth - 1)) {
            return value;
        }
    }
    return nlohmann::json::value_t::discarded;
}

/// The same verdict, without building the value where the text is too flat to be too deep.
inline bool parses_like_php(std::string_view text, std::string_view brackets) {
    const auto opened = std::ranges::count_if(text, [](char c) { return c == '[' || c == '{'; });
    if (static_cast<std::size_t>(opened) >= php_json_depth) {
        return !parse_like_php(text, brackets).is_discarded();
    }
    return opens_with(text, brackets) && nlohmann::json::accept(text);
}

} // namespace consoomer::detail::messaging
