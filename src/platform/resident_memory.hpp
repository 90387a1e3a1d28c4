#pragma once

#include <unistd.h>

#include <fstream>
#include <optional>

namespace consoomer::detail::platform {

/// The process's resident memory, if the system tells it.
inline std::optional<std::size_t> resident_bytes() {
    std::size_t total_pages = 0;
    std::size_t resident_pages = 0;
    if (!(std::ifstream{"/proc/self/statm"} >> total_pages >> resident_pages)) {
        return std::nullopt;
    }
    return resident_pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

} // namespace consoomer::detail::platform
