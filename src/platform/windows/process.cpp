#include "platform/process.hpp"

#include "platform/path.hpp"
#include "win32.hpp"

namespace consoomer::detail::platform {

std::uint64_t fork_generation() noexcept {
    return 1;
}

std::string_view program_name() {
    static const std::string name = to_text(std::filesystem::path{text_from([](wchar_t* buffer, DWORD size) {
                                                return GetModuleFileNameW(nullptr, buffer, size);
                                            })}.stem());
    return name;
}

} // namespace consoomer::detail::platform
