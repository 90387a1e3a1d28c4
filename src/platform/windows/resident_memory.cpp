#include "platform/resident_memory.hpp"

#include "win32.hpp"

#include <psapi.h>

namespace consoomer::detail::platform {

std::optional<std::size_t> resident_bytes() {
    PROCESS_MEMORY_COUNTERS counters{};
    if (!K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters)) {
        return std::nullopt;
    }
    return counters.WorkingSetSize;
}

} // namespace consoomer::detail::platform
