#include "platform/thread.hpp"

#include "win32.hpp"

namespace consoomer::detail::platform {

// Windows gives each console event a new thread, so there is nothing to keep from this one.
std::thread spawn_thread(const char* name, std::function<void()> run) {
    return std::thread{[name = widen(name), run = std::move(run)] {
        if (auto* describe =
                system_function<HRESULT WINAPI(HANDLE, PCWSTR)>(L"kernelbase.dll", "SetThreadDescription")) {
            describe(GetCurrentThread(), name.c_str());
        }
        run();
    }};
}

} // namespace consoomer::detail::platform
