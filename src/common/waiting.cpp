#include "waiting.hpp"

#include "thread.hpp"

#include <atomic>
#include <csignal>
#include <pthread.h>

namespace consoomer::detail {

std::thread start_thread([[maybe_unused]] const char* name, std::function<void()> run) {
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

std::thread start_thread(const char* name, Log log, std::function<void()> run) {
    return start_thread(name, [name, log = std::move(log), run = std::move(run)] {
        try {
            run();
        } catch (...) {
            log.current_exception(name);
        }
    });
}

std::uint64_t fork_generation() noexcept {
    static std::atomic<std::uint64_t> generation{1};
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
    return generation.load(std::memory_order_relaxed);
}

} // namespace consoomer::detail
