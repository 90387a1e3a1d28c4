#include "platform/thread.hpp"

#include <pthread.h>

#include <csignal>

namespace consoomer::detail::platform {

std::thread spawn_thread([[maybe_unused]] const char* name, std::function<void()> run) {
    // The new thread inherits the mask, which leaves no moment in which it could take a signal.
    class AllBlocked {
    public:
        AllBlocked() {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_SETMASK, &all, &previous_);
        }
        ~AllBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

    private:
        sigset_t previous_{};
    } const blocked;
    std::thread thread{[=, run = std::move(run)] {
#ifdef __linux__
        pthread_setname_np(pthread_self(), name);
#endif
        run();
    }};
#ifdef __linux__
    pthread_setname_np(thread.native_handle(), name); // it may not have run yet
#endif
    return thread;
}

} // namespace consoomer::detail::platform
