#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

// Where PHP's JSON parser is stricter than nlohmann's.
namespace consoomer::detail::messaging {

inline constexpr std::size_t php_json_depth = 512;

/// nlohmann's destructor first moves all of a value's children to a new list. That doubles the memory of a large value,
/// and ends the process if there is none. An emptied value needs no list.
inline void empty_out(nlohmann::json& value) noexcept { // NOLINT(bugprone-exception-escape): its iterators are valid
    if (value.is_structured()) {
        for (nlohmann::json& child : value) {
            empty_out(child);
        }
        value.clear();
    }
}

/// A value of bounded depth that allocates nothing when it goes.
struct JsonDocument {
    explicit JsonDocument(nlohmann::json from) noexcept : value(std::move(from)) {}
    JsonDocument(JsonDocument&&) noexcept = default;
    JsonDocument& operator=(JsonDocument&&) = delete;
    ~JsonDocument() { empty_out(value); }

    nlohmann::json value;
};

/// Whether the text begins with one of those brackets and, if it is JSON, nests no deeper than PHP reads, which is
/// settled before a parser allocates anything. nlohmann would also skip a byte order mark, and stop at a NUL. With no
/// brackets given, it may begin with anything.
inline bool within_php_limits(std::string_view text, std::string_view brackets) {
    const std::size_t start = text.find_first_not_of(" \t\r\n");
    if (start == std::string_view::npos ||
        (!brackets.empty() && brackets.find(text[start]) == std::string_view::npos)) {
        return false;
    }
    if (text.find('\0') != std::string_view::npos) {
        return false;
    }
    if (std::cmp_less(std::ranges::count_if(text, [](char c) { return c == '[' || c == '{'; }), php_json_depth)) {
        return true;
    }
    std::size_t depth = 0;
    bool quoted = false;
    bool escaped = false;
    for (const char c : text) {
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
    const auto fits = [depth](const nlohmann::json& child) { return nests_within(child, depth - 1); };
    return !value.is_structured() || (depth > 0 && std::all_of(value.begin(), value.end(), fits));
}

/// A discarded value unless PHP would parse the text.
inline JsonDocument parse_like_php(std::string_view text, std::string_view brackets) {
    if (!within_php_limits(text, brackets)) {
        return JsonDocument(nlohmann::json::value_t::discarded);
    }
    return JsonDocument(nlohmann::json::parse(text, nullptr, false));
}

/// The same verdict, without building the value.
inline bool parses_like_php(std::string_view text, std::string_view brackets) {
    return within_php_limits(text, brackets) && nlohmann::json::accept(text);
}

} // namespace consoomer::detail::messaging
