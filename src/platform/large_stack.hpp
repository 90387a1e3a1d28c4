#pragma once

#include <functional>

namespace consoomer::detail::platform {

/// Calls `run` with enough stack for the deepest message that we accept. Where a thread's usual stack is too small, as
/// on macOS, it runs on a second thread while this one waits. It throws what `run` throws.
void run_on_large_stack(const std::function<void()>& run);

} // namespace consoomer::detail::platform
