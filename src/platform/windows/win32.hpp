#pragma once

#include <winsock2.h> // windows.h would otherwise bring the older winsock.h

#include <windows.h>

#include <memory>
#include <string>
#include <string_view>
#include <system_error>

// What the sources for Windows share.
namespace consoomer::detail::platform {

/// Between UTF-8 and UTF-16. What is not valid becomes U+FFFD.
std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

inline std::error_code win32_error(DWORD code = GetLastError()) noexcept {
    return {static_cast<int>(code), std::system_category()};
}

struct HandleCloser {
    void operator()(HANDLE handle) const noexcept { CloseHandle(handle); }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

/// Null for the value by which `CreateFileW` and its like report a failure.
inline OwnedHandle own(HANDLE handle) noexcept {
    return OwnedHandle{handle == INVALID_HANDLE_VALUE ? nullptr : handle};
}

/// A function of a loaded system library that not every SDK declares. Null if this Windows lacks it.
template <class Function>
Function* system_function(const wchar_t* library, const char* name) noexcept {
    return reinterpret_cast<Function*>(reinterpret_cast<void (*)()>(GetProcAddress(GetModuleHandleW(library), name)));
}

/// The answer of `call(buffer, capacity)`, which returns its length, or at least the capacity if that is too small.
template <class Call>
std::wstring text_from(Call call) {
    std::wstring text(MAX_PATH, L'\0');
    for (;;) {
        const std::size_t length = call(text.data(), static_cast<DWORD>(text.size()));
        if (length < text.size()) {
            return text.erase(length);
        }
        text.resize(2 * length);
    }
}

/// Windows keeps a socket's number within 32 bits, and OpenSSL and libpq too pass it as an `int`.
inline SOCKET as_socket(int descriptor) noexcept {
    return static_cast<SOCKET>(descriptor);
}

/// A socket that no child inherits. Negative on failure, with the cause in `GetLastError()`.
int open_socket(int family, int type) noexcept;

} // namespace consoomer::detail::platform
