#include "platform/thread.hpp"

#include "thread_name.hpp"

#include <pthread.h>

#include <csignal>

namespace consoomer::detail::platform {

std::thread spawn_thread(const char* name, std::function<void()> run) {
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
    std::thread thread{[name, run = std::move(run)] {
        name_this_thread(name);
        run();
    }};
#ifdef __linux__
    pthread_setname_np(thread.native_handle(), name); // it may not have run yet
#endif
    return thread;
}

} // namespace consoomer::detail::platform
