#include "fake_resolver.hpp"

#include <dlfcn.h>
#include <netdb.h>

#include <chrono>
#include <string_view>
#include <thread>

/// Replaces the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* node, const char* service, const addrinfo* hints, addrinfo** result) {
    const std::string_view name = node != nullptr ? node : "";
    if (name == "stuck.invalid") {
        ++consoomer::testing::stuck_lookups;
        std::this_thread::sleep_for(std::chrono::hours{1});
    }
    if (name != "localhost" && name != "127.0.0.1") {
        return EAI_NONAME;
    }
    static const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
    return real(node, service, hints, result);
}
