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

} // namespace consoomer::detail::platform
