#include "platform/signal_mask.hpp"

// Windows has neither a signal mask nor SIGPIPE, and so nothing to restore.
namespace consoomer::detail::platform {

std::function<void()> capture_signal_mask() {
    return [] {};
}

std::function<void()> capture_sigpipe_action() {
    return [] {};
}

} // namespace consoomer::detail::platform
