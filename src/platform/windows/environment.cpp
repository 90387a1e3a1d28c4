#include "platform/environment.hpp"

#include "win32.hpp"

namespace consoomer::detail::platform {

std::optional<std::string> environment_variable(const std::string& name) {
    const std::wstring wide_name = widen(name);
    // With no room, even an empty value asks for one character.
    if (GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0) == 0) {
        return std::nullopt;
    }
    return narrow(text_from(
        [&](wchar_t* buffer, DWORD size) { return GetEnvironmentVariableW(wide_name.c_str(), buffer, size); }));
}

} // namespace consoomer::detail::platform
