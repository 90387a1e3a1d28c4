#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace consoomer::detail::messaging {

inline constexpr std::string_view php_blanks = " \t\r\n\v\f";

inline std::string_view without_blanks(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(php_blanks), text.size()));
    return text.substr(0, text.find_last_not_of(php_blanks) + 1);
}

/// `from` is not empty.
inline std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
        result.append(text.substr(0, at)).append(to);
        text.remove_prefix(at + from.size());
    }
    return result.append(text);
}

} // namespace consoomer::detail::messaging
