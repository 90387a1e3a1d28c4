#include "platform/signal_mask.hpp"

#include <pthread.h>

#include <csignal>

namespace consoomer::detail::platform {

std::function<void()> capture_signal_mask() {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return [mask] { pthread_sigmask(SIG_SETMASK, &mask, nullptr); };
}

std::function<void()> capture_sigpipe_action() {
    struct sigaction action{};
    sigaction(SIGPIPE, nullptr, &action);
    return [action] { sigaction(SIGPIPE, &action, nullptr); };
}

} // namespace consoomer::detail::platform
