#include "platform/resident_memory.hpp"

#include <unistd.h>

#include <fstream>

namespace consoomer::detail::platform {

std::optional<std::size_t> resident_bytes() {
    std::size_t total_pages = 0;
    std::size_t resident_pages = 0;
    if (!(std::ifstream{"/proc/self/statm"} >> total_pages >> resident_pages)) {
        return std::nullopt;
    }
    return resident_pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

} // namespace consoomer::detail::platform
