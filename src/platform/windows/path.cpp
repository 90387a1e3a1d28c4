#include "platform/path.hpp"

#include "win32.hpp"

#include <algorithm>

namespace consoomer::detail::platform {

std::filesystem::path to_path(std::string_view text) {
    return widen(text);
}

std::string to_text(const std::filesystem::path& path) {
    std::string text = narrow(path.native());
    std::ranges::replace(text, '\\', '/');
    return text;
}

bool starts_with_drive(std::string_view text) {
    const auto is_letter = [](char c) { return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); };
    return text.size() > 2 && is_letter(text[0]) && text[1] == ':' && (text[2] == '/' || text[2] == '\\');
}

} // namespace consoomer::detail::platform
