#include "platform/path.hpp"

namespace consoomer::detail::platform {

std::filesystem::path to_path(std::string_view text) {
    return text;
}

std::string to_text(const std::filesystem::path& path) {
    return path.string();
}

bool starts_with_drive(std::string_view /*text*/) {
    return false;
}

} // namespace consoomer::detail::platform
