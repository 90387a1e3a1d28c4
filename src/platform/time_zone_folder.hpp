#pragma once

#include <cstdlib>
#include <filesystem>

namespace consoomer::detail::platform {

/// Where the system keeps a file for each time zone.
inline std::filesystem::path time_zone_folder() {
    const char* chosen = std::getenv("TZDIR");
    return chosen != nullptr && *chosen != '\0' ? chosen : "/usr/share/zoneinfo";
}

} // namespace consoomer::detail::platform
