#include <consoomer/errors.hpp>
#include <consoomer/stop_on_signal.hpp>

#include <semaphore.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

namespace consoomer {

namespace {

constexpr std::array stop_signals{SIGTERM, SIGINT};

// A signal handler can reach nothing but globals, and may post a semaphore but not request a stop.
std::atomic<bool> installed{false};
std::atomic<bool> signalled{false};
sem_t signal_semaphore;

void on_signal(int number) {
    const int saved_errno = errno;
    if (signalled.exchange(true)) {
        static_cast<void>(std::signal(number, SIG_DFL));
        static_cast<void>(std::raise(number));
    }
    sem_post(&signal_semaphore);
    errno = saved_errno;
}

} // namespace

struct StopOnSignal::State {
    std::stop_source source;
    std::array<struct sigaction, stop_signals.size()> earlier{};
    std::thread waiter;
};

StopOnSignal::StopOnSignal() : state_{std::make_unique<State>()} {
    if (installed.exchange(true)) {
        throw InvalidArgument{"there is a StopOnSignal already, and a process can have only one; share its token"};
    }
    signalled = false;
    sem_init(&signal_semaphore, 0, 0);
    state_->waiter = std::thread{[source = state_->source]() mutable {
        while (sem_wait(&signal_semaphore) != 0 && errno == EINTR) {
        }
        if (signalled) {
            source.request_stop();
        }
    }};
    struct sigaction action{};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    sigemptyset(&action.sa_mask);
    for (std::size_t i = 0; i < stop_signals.size(); ++i) {
        sigaction(stop_signals.at(i), &action, &state_->earlier.at(i));
    }
}

StopOnSignal::~StopOnSignal() {
    for (std::size_t i = 0; i < stop_signals.size(); ++i) {
        sigaction(stop_signals[i], &state_->earlier[i], nullptr);
    }
    sem_post(&signal_semaphore);
    state_->waiter.join();
    installed = false;
}

std::stop_token StopOnSignal::token() const noexcept {
    return state_->source.get_token();
}

} // namespace consoomer
