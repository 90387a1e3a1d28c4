#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>

namespace consoomer::detail::platform {

/// A function that gives the thread that calls it the signal mask that this thread has now.
inline std::function<void()> capture_signal_mask() {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return [mask] { pthread_sigmask(SIG_SETMASK, &mask, nullptr); };
}

/// Returns what `call` does, and undoes any change that it makes to the process's action for SIGPIPE.
template <class Call>
auto keeping_sigpipe_action(Call call) {
    struct sigaction action{};
    sigaction(SIGPIPE, nullptr, &action);
    const auto result = call();
    sigaction(SIGPIPE, &action, nullptr);
    return result;
}

} // namespace consoomer::detail::platform
