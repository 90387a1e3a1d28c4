#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// Our texts are UTF-8. On Windows, `std::filesystem` would take them for the system's code page.
namespace consoomer::detail::platform {

std::filesystem::path to_path(std::string_view text);
/// With forward slashes on every system.
std::string to_text(const std::filesystem::path& path);

/// Whether it begins like C:/ or C:\, on a system that has drives.
bool starts_with_drive(std::string_view text);

/// The path that a URL's path stands for: on Windows, /C:/folder is C:/folder.
inline std::string_view path_in_file_url(std::string_view text) {
    return text.starts_with('/') && starts_with_drive(text.substr(1)) ? text.substr(1) : text;
}

} // namespace consoomer::detail::platform
