#include "platform/wakeup.hpp"
#include <consoomer/errors.hpp>
#include <consoomer/stop_on_signal.hpp>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

namespace consoomer {

namespace {

using detail::platform::Wakeup;

constexpr std::array stop_signals{SIGTERM, SIGINT};

// A signal handler can reach nothing but globals, and may write to a descriptor but not request a stop.
std::atomic<const Wakeup*> installed_wakeup{nullptr};
std::atomic<bool> signalled{false};
std::atomic<int> running_handlers{0};

void on_signal(int number) {
    const int saved_errno = errno;
    if (signalled.exchange(true)) {
        static_cast<void>(std::signal(number, SIG_DFL));
        static_cast<void>(std::raise(number));
    }
    ++running_handlers;
    if (const Wakeup* const wakeup = installed_wakeup) {
        wakeup->signal();
    }
    --running_handlers;
    errno = saved_errno;
}

} // namespace

struct StopOnSignal::State {
    State() {
        if (const Wakeup* none = nullptr; !installed_wakeup.compare_exchange_strong(none, &wakeup)) {
            throw InvalidArgument{"there is a StopOnSignal already, and a process can have only one; share its token"};
        }
        signalled = false;
    }
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
        installed_wakeup = nullptr;
        while (running_handlers > 0) {
            std::this_thread::yield();
        }
    }

    void await_signal() {
        // The child of a fork shares the descriptor, so a wakeup alone proves nothing.
        while (!signalled && !ending) {
            wakeup.wait(Clock::time_point::max());
        }
        if (signalled) {
            source.request_stop();
        }
    }

    Wakeup wakeup;
    std::stop_source source;
    std::atomic<bool> ending{false};
    std::array<struct sigaction, stop_signals.size()> earlier{};
    std::thread waiter;
};

StopOnSignal::StopOnSignal() : state_{std::make_unique<State>()} {
    state_->waiter = std::thread{[state = state_.get()] { state->await_signal(); }};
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
    state_->ending = true;
    state_->wakeup.signal();
    state_->waiter.join();
}

std::stop_token StopOnSignal::token() const noexcept {
    return state_->source.get_token();
}

} // namespace consoomer
