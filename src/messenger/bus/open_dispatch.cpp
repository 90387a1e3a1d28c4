#include "open_dispatch.hpp"

#include <consoomer/errors.hpp>

#include <atomic>
#include <chrono>
#include <system_error>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// Without it, each send to a database that is down would wait out the timeouts of all those before it.
constexpr std::chrono::seconds longest_wait_for_thread{30};

} // namespace

void throw_with_advice(const std::exception_ptr& failure, const std::string& advice) {
    try {
        std::rethrow_exception(failure);
    } catch (const Unroutable& error) {
        if (advice.empty()) {
            throw;
        }
        throw Unroutable{error.what() + advice,
                         {.retryable = error.retryable(), .may_have_arrived = error.may_have_arrived()}};
    }
}

void OpenDispatch::send(Backend& backend, Envelope envelope, std::string advice) {
    const Callback done = [self = shared_from_this(), advice = std::move(advice)](std::exception_ptr failure) {
        try {
            if (failure) {
                throw_with_advice(failure, advice);
            }
        } catch (...) {
            failure = std::current_exception();
        }
        self->end_part(std::move(failure));
    };
    std::unique_lock lock{mutex_};
    cancellers_.reserve(cancellers_.size() + 1);
    ++open_parts_;
    lock.unlock();
    try {
        std::optional<Canceller> canceller = backend.begin_send(envelope, done);
        if (!canceller) {
            canceller = queue_blocking_send(backend, std::move(envelope), done);
        }
        lock.lock();
        cancellers_.push_back(std::move(*canceller));
    } catch (...) {
        end_part(nullptr);
        throw;
    }
}

Canceller OpenDispatch::queue_blocking_send(Backend& backend, Envelope envelope, const Callback& done) {
    // Whoever sets it ends the part.
    const auto taken = std::make_shared<std::atomic<bool>>(false);
    Canceller withdraw = [this, taken] {
        if (!taken->exchange(true)) {
            end_part(std::make_exception_ptr(Cancelled{"the call was stopped"}));
        }
    };
    const auto send_here = [&backend, envelope = std::move(envelope), done, taken, stop = stop_.get_token(),
                            deadline = std::chrono::steady_clock::now() + longest_wait_for_thread] {
        if (taken->exchange(true)) {
            return;
        }
        std::exception_ptr failure;
        try {
            if (std::chrono::steady_clock::now() > deadline) {
                throw Timeout{"earlier dispatches have kept the database busy for 30 s; the message was not sent"};
            }
            backend.send(envelope, stop);
        } catch (...) {
            failure = std::current_exception();
        }
        done(std::move(failure));
    };
    try {
        if (!blocking_sends_->post(send_here)) {
            throw Timeout{"no room: 10,000 dispatches are waiting for the database already; the message was not sent. "
                          "Await earlier ones before you begin more"};
        }
    } catch (const std::system_error& cause) {
        if (!taken->exchange(true)) {
            throw Error{std::string{"no thread can be started to write to the database ("} + cause.what() +
                            "); the message was not sent",
                        {.retryable = true}};
        }
    }
    return withdraw;
}

void OpenDispatch::end_part(std::exception_ptr failure) {
    std::unique_lock lock{mutex_};
    if (!failure_) {
        std::swap(failure_, failure);
    }
    if (--open_parts_ == 0) {
        lock.unlock();
        std::exchange(done_, {})(std::exchange(failure_, nullptr));
    }
}

void OpenDispatch::cancel() {
    stop_.request_stop();
    std::unique_lock lock{mutex_};
    const std::vector<Canceller> cancellers = std::exchange(cancellers_, {});
    lock.unlock();
    for (const Canceller& canceller : cancellers) {
        canceller();
    }
}

void OpenDispatch::cancel_on(const std::stop_token& stop) {
    on_callers_stop_.emplace(stop, [open = weak_from_this()] {
        if (const auto self = open.lock()) {
            self->cancel();
        }
    });
}

} // namespace consoomer::detail::messaging
