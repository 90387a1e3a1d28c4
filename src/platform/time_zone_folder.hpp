#pragma once

#include "environment.hpp"
#include "path.hpp"

namespace consoomer::detail::platform {

#ifdef _WIN32
inline constexpr std::string_view usual_time_zone_folder;
inline constexpr std::string_view how_to_get_time_zones = "set TZDIR to a folder with the IANA time zone files";
#else
inline constexpr std::string_view usual_time_zone_folder = "/usr/share/zoneinfo";
inline constexpr std::string_view how_to_get_time_zones = "install or update the package tzdata";
#endif

/// Where the system keeps a file for each time zone. Empty if it has no such folder.
inline std::filesystem::path time_zone_folder() {
    const std::string chosen = environment_variable("TZDIR").value_or("");
    return to_path(chosen.empty() ? usual_time_zone_folder : chosen);
}

} // namespace consoomer::detail::platform
