#include "win32.hpp"

#include <consoomer/errors.hpp>
#include <consoomer/stop_on_signal.hpp>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <optional>

namespace consoomer {

namespace {

// Windows never sends SIGTERM, but a program may raise either.
constexpr std::array stop_signals{SIGTERM, SIGINT};

// A handler can reach nothing but globals. It runs on an ordinary thread, so it may lock and request a stop.
std::mutex installed_mutex;
std::optional<std::stop_source> installed_source;
std::atomic<bool> closing{false};

/// Whether this is the first request.
bool request_first_stop() {
    std::unique_lock lock{installed_mutex};
    std::optional<std::stop_source> source = installed_source;
    lock.unlock();
    return source && source->request_stop();
}

// The C runtime has put the default action back before it calls this.
void on_signal(int number) {
    if (!request_first_stop()) {
        static_cast<void>(std::raise(number));
    }
}

BOOL WINAPI on_console_event(DWORD event) {
    if (event == CTRL_LOGOFF_EVENT) { // only a service hears it, and for any user
        return FALSE;
    }
    const bool ends_process = event == CTRL_CLOSE_EVENT || event == CTRL_SHUTDOWN_EVENT;
    closing = closing || ends_process;
    const bool is_first = request_first_stop();
    if (ends_process) {
        // The process ends once this returns. Until then it has the few seconds that the system allows.
        Sleep(60'000);
    } else if (!is_first) {
        ExitProcess(CONTROL_C_EXIT);
    }
    return TRUE;
}

} // namespace

struct StopOnSignal::State {
    std::stop_source source;
    std::array<void (*)(int), stop_signals.size()> earlier{};
};

StopOnSignal::StopOnSignal() : state_{std::make_unique<State>()} {
    if (const std::lock_guard lock{installed_mutex}; installed_source) {
        throw InvalidArgument{"there is a StopOnSignal already, and a process can have only one; share its token"};
    } else {
        installed_source = state_->source;
    }
    for (std::size_t i = 0; i < stop_signals.size(); ++i) {
        state_->earlier[i] = std::signal(stop_signals[i], on_signal);
    }
    // After the C runtime's own, since the last one is asked first.
    SetConsoleCtrlHandler(on_console_event, TRUE);
}

StopOnSignal::~StopOnSignal() {
    for (std::size_t i = 0; i < stop_signals.size(); ++i) {
        static_cast<void>(std::signal(stop_signals[i], state_->earlier[i]));
    }
    if (!closing) { // this call would wait for the handler that sleeps
        SetConsoleCtrlHandler(on_console_event, FALSE);
    }
    const std::lock_guard lock{installed_mutex};
    installed_source.reset();
}

std::stop_token StopOnSignal::token() const noexcept {
    return state_->source.get_token();
}

} // namespace consoomer
