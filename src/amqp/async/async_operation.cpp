#include <consoomer/detail/async/async_operation.hpp>

#include "amqp/consume/consume_loop.hpp"

namespace consoomer::detail {

AsyncOperation::~AsyncOperation() {
    try {
        if (source_ && !messages_.empty()) {
            source_->put_back(messages_);
        }
    } catch (const std::exception&) { // out of memory; they are requeued like any that are dropped
    }
}

Callback AsyncOperation::callback() {
    return [self = shared_from_this()](std::exception_ptr failure) { self->finish(std::move(failure)); };
}

void AsyncOperation::finish(std::exception_ptr failure) {
    Canceller spent;
    // The lock keeps the context alive during the post: both `retire` and `abandon` wait for it.
    const std::lock_guard lock{mutex_};
    if (std::exchange(finished_, true)) {
        return;
    }
    spent.swap(canceller_);
    std::swap(failure_, failure);
    if (!abandoned_) {
        post();
    }
}

void AsyncOperation::set_canceller(Canceller canceller) {
    std::unique_lock lock{mutex_};
    if (finished_ || !canceller) {
        return;
    }
    if (cancelled_) {
        lock.unlock();
        canceller();
    } else {
        canceller_ = std::move(canceller);
    }
}

void AsyncOperation::cancel(bool only_if_harmless) {
    if (only_if_harmless && !source_) {
        return;
    }
    std::unique_lock lock{mutex_};
    cancelled_ = true;
    const Canceller canceller = std::exchange(canceller_, {});
    lock.unlock();
    if (canceller) {
        canceller();
    }
}

bool AsyncOperation::retire() {
    if (const std::lock_guard lock{mutex_}; abandoned_) {
        return false;
    }
    const std::lock_guard lock{registry_->mutex_};
    registry_->operations_.erase(place_);
    return true;
}

std::exception_ptr AsyncOperation::take_failure() {
    if (cancelled_ && source_ && !failure_) {
        source_->put_back(messages_);
        return ErrorValue::cancelled().exception();
    }
    return std::exchange(failure_, nullptr);
}

void AsyncOperation::abandon() noexcept {
    {
        const std::lock_guard lock{mutex_};
        abandoned_ = true;
    }
    try {
        cancel(true);                 // a send goes on, and the transport's close waits for it
    } catch (const std::exception&) { // out of memory; that close ends it
    }
    destroy_handler();
}

void OperationRegistry::begin(const std::shared_ptr<AsyncOperation>& operation, const AsyncOperation::Begin& work) {
    operation->registry_ = shared_from_this();
    std::unique_lock lock{mutex_};
    if (stage_ == Stage::running) {
        operation->place_ = operations_.insert(operations_.end(), operation);
        lock.unlock();
    } else { // a destructor has begun it, such as that of a coroutine's local
        lock.unlock();
        operation->abandon();
    }
    try {
        operation->set_canceller(work(*operation));
    } catch (...) {
        operation->finish(std::current_exception());
    }
}

void OperationRegistry::close_in_background(const std::stop_source& stop,
                                            const std::function<void(std::function<void()>)>& start) {
    std::unique_lock lock{mutex_};
    const auto place = closes_.insert(closes_.end(), stop);
    lock.unlock();
    const auto ended = [self = shared_from_this(), place] {
        const std::lock_guard guard{self->mutex_};
        self->closes_.erase(place);
        self->close_ended_.notify_all();
    };
    try {
        start(ended);
    } catch (...) {
        ended();
        throw;
    }
    lock.lock();
    if (stage_ == Stage::gone) {
        await_closes(lock);
    }
}

void OperationRegistry::await_closes(std::unique_lock<std::mutex>& lock) {
    const auto all_ended = [this] { return closes_.empty(); };
    while (!close_ended_.wait_for(lock, parting_grace, all_ended)) {
        for (std::stop_source& close : closes_) {
            close.request_stop();
        }
    }
}

void OperationRegistry::shut_down() noexcept {
    std::unique_lock lock{mutex_};
    stage_ = Stage::shutting_down;
    auto abandoned = std::exchange(operations_, {});
    lock.unlock();
    for (; !abandoned.empty(); abandoned.pop_front()) {
        abandoned.front()->abandon();
    }
    lock.lock();
    stage_ = Stage::gone;
    await_closes(lock);
}

} // namespace consoomer::detail
