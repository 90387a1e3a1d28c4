#include "transport_state.hpp"

#include "common/scope_exit.hpp"
#include "common/thread.hpp"

namespace consoomer::detail {

void TransportState::prepare_to_call_back() {
    core->require_own_process();
    if (core->closing().stop_requested()) {
        ErrorValue::closed().raise();
    }
    core->loop().start();
    if (auto none = Reservation::none; reservation.load(std::memory_order_relaxed) == none &&
                                       reservation.compare_exchange_strong(none, Reservation::held)) {
        core->loop().reserve_for_io_thread();
        core->log().never_wait();
    }
}

void TransportState::close(const std::stop_token& stop) {
    if (!closed.wait(Clock::now(), {})) {
        EventLoop::require_right_to_wait();
    }
    finish_closing(core->begin_closing(), stop);
}

void TransportState::begin_close(const std::shared_ptr<TransportState>& state, const std::stop_token& stop,
                                 Callback done) {
    const bool first = state->core->begin_closing();
    auto finish = [closing = std::shared_ptr{state}, first, stop, done = std::move(done)]() mutable {
        std::exception_ptr failure;
        try {
            closing->finish_closing(first, stop);
        } catch (...) {
            failure = std::current_exception();
        }
        closing.reset(); // the program may exit once it is told, so this thread must have nothing left to destroy
        done(std::move(failure));
    };
    try {
        start_thread("consoomer-close", state->core->log(), finish).detach();
    } catch (const std::system_error&) { // out of threads: better late than never
        finish();
    }
}

void TransportState::finish_closing(bool first, const std::stop_token& stop) {
    if (!first) {
        if (closed.wait(Clock::now(), {})) {
            return;
        }
        if (!closed.wait(never, stop)) { // the first call has the deadline
            ErrorValue::cancelled().raise();
        }
    } else {
        const Clock::time_point deadline = deadline_or_never(core->options().connection.rpc_timeout);
        {
            // Announced before the callbacks are awaited, since one of them may be the second caller.
            const ScopeExit announce{closed.completion()};
            core->calls().close();
            const auto acks_arrived = receiver->close();
            failure_at_close = sender->close(deadline, stop);
            acks_arrived.wait(deadline, stop);
            if (reservation.exchange(Reservation::ended) == Reservation::held) {
                core->loop().unreserve();
            }
            core->disconnect(deadline, stop);
        }
        core->events().close(deadline, stop);
    }
    if (failure_at_close) {
        failure_at_close->raise();
    }
}

Callback log_failure_of_destructor(Log log) {
    return [log = std::move(log)](const std::exception_ptr& failure) {
        try {
            if (failure) {
                std::rethrow_exception(failure);
            }
        } catch (...) {
            log.current_exception("while the transport was being destroyed");
        }
        log.close();
    };
}

} // namespace consoomer::detail
