#pragma once

#include <cstddef>
#include <functional>

namespace consoomer::detail::platform {

/// Unoptimised, JSON of the greatest depth takes more than the 512 KiB of macOS. `std::thread` cannot ask for more.
inline constexpr std::size_t enough_stack = std::size_t{2} << 20U;
/// What every thread has on Linux.
inline constexpr std::size_t large_stack = std::size_t{8} << 20U;

/// Calls `run` with enough stack for the deepest message that we accept. Where a thread's usual stack is too small, as
/// on macOS and with MSVC, it runs on a second thread while this one waits. It throws what `run` throws.
void run_on_large_stack(const std::function<void()>& run);

} // namespace consoomer::detail::platform
