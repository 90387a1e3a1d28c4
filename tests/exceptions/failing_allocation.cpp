#include "failing_allocation.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <string_view>

namespace {

std::atomic<const char*> failing_thread{nullptr};
std::atomic<long> allocations_left{0};

bool is_due() {
    const char* wanted = failing_thread;
    std::array<char, 16> name{};
    if (wanted == nullptr || pthread_getname_np(pthread_self(), name.data(), name.size()) != 0) {
        return false;
    }
    const std::string_view thread = name.data();
    return (thread == wanted || (thread.starts_with(wanted) && thread != "consoomer-log")) && allocations_left-- == 0;
}

} // namespace

void* operator new(std::size_t size) {
    if (void* memory = is_due() ? nullptr : std::malloc(size + (size == 0 ? 1 : 0))) {
        return memory;
    }
    throw std::bad_alloc{};
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return std::malloc(size + (size == 0 ? 1 : 0));
}

// Not inlined, or GCC takes them for a free() of what new gave.
[[gnu::noinline]] void operator delete(void* memory) noexcept {
    std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
    std::free(memory);
}

namespace consoomer::testing {

FailingAllocation::FailingAllocation(const char* thread, long after) : after_{after} {
    allocations_left = after;
    failing_thread = thread;
}

FailingAllocation::~FailingAllocation() {
    failing_thread = nullptr;
}

bool FailingAllocation::happened() const {
    return counted() > after_;
}

long FailingAllocation::counted() const {
    return after_ - allocations_left;
}

} // namespace consoomer::testing
