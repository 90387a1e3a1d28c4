// Counts allocations by replacing glibc's entry points, so that rabbitmq-c and OpenSSL count as `new` does.
#include "meter.hpp"

#include <array>
#include <atomic>
#include <cstddef>

// A sanitizer replaces the same functions.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define BENCH_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define BENCH_SANITIZED
#endif
#endif

#if defined(BENCH_SANITIZED) || !defined(__GLIBC__)

std::optional<std::uint64_t> bench::allocations() noexcept {
    return std::nullopt;
}

#else

namespace {

// One for each thread, on its own cache line: a shared counter would slow down only the clients that have threads.
struct alignas(64) Counter {
    std::atomic<std::uint64_t> value{0};
};

std::array<Counter, 128> counters;
std::atomic<std::size_t> threads{0};

void count() noexcept {
    thread_local std::atomic<std::uint64_t>& own = counters[threads++ % counters.size()].value;
    own.store(own.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

} // namespace

std::optional<std::uint64_t> bench::allocations() noexcept {
    std::uint64_t total = 0;
    for (const Counter& counter : counters) {
        total += counter.value.load(std::memory_order_relaxed);
    }
    return total;
}

// NOLINTBEGIN: the names and signatures are glibc's
extern "C" {

void* __libc_malloc(std::size_t size) noexcept;
void* __libc_calloc(std::size_t items, std::size_t size) noexcept;
void* __libc_realloc(void* block, std::size_t size) noexcept;
void* __libc_memalign(std::size_t alignment, std::size_t size) noexcept;

void* malloc(std::size_t size) noexcept {
    count();
    return __libc_malloc(size);
}

void* calloc(std::size_t items, std::size_t size) noexcept {
    count();
    return __libc_calloc(items, size);
}

void* realloc(void* block, std::size_t size) noexcept {
    count();
    return __libc_realloc(block, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
    count();
    return __libc_memalign(alignment, size);
}
}
// NOLINTEND

#endif
