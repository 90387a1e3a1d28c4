#include "handling.hpp"

namespace consoomer::detail {

std::string what_of(const std::exception_ptr& thrown) {
    try {
        std::rethrow_exception(thrown);
    } catch (const std::exception& error) {
        return error.what();
    } catch (...) {
        return "the handler threw something that is not a std::exception";
    }
}

Handling* Handling::current(const AsyncCore& transport) noexcept {
    Handling* handling = HandlerTask::Scope::current_handling();
    return handling != nullptr && handling->transport_ == &transport ? handling : nullptr;
}

void Handling::begin_send() {
    const std::lock_guard lock{mutex_};
    ++open_sends_;
}

void Handling::end_send(const std::exception_ptr& failure, bool told) {
    std::unique_lock lock{mutex_};
    if (failure && (!told || handler_ended_) && failure_.empty()) {
        failure_ = "a message that the handler sent has failed: " + what_of(failure);
    }
    const bool last = --open_sends_ == 0;
    lock.unlock();
    if (last) {
        stop_waiting();
    }
}

bool Handling::end_handler() {
    const std::lock_guard lock{mutex_};
    handler_ended_ = true;
    return open_sends_ == 0;
}

void Handling::when_sends_end(Callback done) {
    std::unique_lock lock{mutex_};
    if (open_sends_ > 0) {
        sends_ended_ = std::move(done);
        return;
    }
    lock.unlock();
    done(nullptr);
}

void Handling::stop_waiting() {
    std::unique_lock lock{mutex_};
    const Callback done = std::exchange(sends_ended_, {});
    lock.unlock();
    if (done) {
        done(nullptr);
    }
}

std::string Handling::objection() const {
    const std::lock_guard lock{mutex_};
    return failure_.empty() && open_sends_ > 0 ? "stopped before the messages that the handler sent were confirmed"
                                               : failure_;
}

} // namespace consoomer::detail
