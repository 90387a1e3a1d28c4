#include "platform/resident_memory.hpp"

#ifdef __APPLE__
#include <mach/mach.h>
#else
#include <unistd.h>

#include <fstream>
#endif

namespace consoomer::detail::platform {

std::optional<std::size_t> resident_bytes() {
#ifdef __APPLE__
    // The footprint is what Activity Monitor shows. The resident size would count freed pages, and miss compressed
    // ones.
    task_vm_info_data_t usage{};
    mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
    if (task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&usage), &count) != KERN_SUCCESS) {
        return std::nullopt;
    }
    return static_cast<std::size_t>(usage.phys_footprint);
#else
    std::size_t total_pages = 0;
    std::size_t resident_pages = 0;
    if (!(std::ifstream{"/proc/self/statm"} >> total_pages >> resident_pages)) {
        return std::nullopt;
    }
    return resident_pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
#endif
}

} // namespace consoomer::detail::platform
