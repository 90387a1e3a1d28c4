#pragma once

#include <functional>

namespace consoomer::detail::platform {

/// A function that gives the thread that calls it the signal mask that this thread has now.
std::function<void()> capture_signal_mask();

/// A function that gives the process the action for SIGPIPE that it has now.
std::function<void()> capture_sigpipe_action();

/// Returns what `call` does, and undoes any change that it makes to the process's action for SIGPIPE.
template <class Call>
auto keeping_sigpipe_action(Call call) {
    const std::function<void()> restore = capture_sigpipe_action();
    const auto result = call();
    restore();
    return result;
}

} // namespace consoomer::detail::platform
