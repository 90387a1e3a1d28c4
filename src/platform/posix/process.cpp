#include "platform/process.hpp"

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

namespace consoomer::detail::platform {

std::uint64_t fork_generation() noexcept {
    static std::atomic<std::uint64_t> generation{1};
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
    return generation.load(std::memory_order_relaxed);
}

std::string_view program_name() {
#ifdef __linux__
    return program_invocation_short_name;
#else
    return getprogname();
#endif
}

} // namespace consoomer::detail::platform
