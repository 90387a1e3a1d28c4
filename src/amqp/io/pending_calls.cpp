#include "pending_calls.hpp"

namespace consoomer::detail {

namespace {

class PauseCall final : public PendingCall {
public:
    PauseCall(EventLoop& loop, Duration pause, Callback done)
        : PendingCall{loop, std::move(done)}, until_{deadline_after(pause)} {}

    void begin() override {
        timer().set(until_, [this] { end(nullptr); });
    }

private:
    Clock::time_point until_;
};

} // namespace

void PendingCall::end(std::exception_ptr failure) {
    if (ended_) {
        return;
    }
    timer_.cancel();
    failure_ = std::move(failure); // NOLINT(bugprone-throw-keyword-missing): stored
    const std::lock_guard lock{owner_->mutex_};
    owner_->loop_->complete([call = *place_] { std::exchange(call->done_, {})(std::exchange(call->failure_, {})); });
    ended_ = true;
    owner_->open_.erase(place_);
}

PendingCalls::PendingCalls(EventLoop& loop) : loop_{&loop} {
    loop.run([this] { loop_->add_listener(*this); });
}

Canceller PendingCalls::begin(std::shared_ptr<PendingCall> call) {
    Canceller canceller = [alive = weak_from_this(), open = std::weak_ptr{call}] {
        if (const auto self = alive.lock()) {
            self->cancel(open);
        }
    };
    std::list<std::shared_ptr<PendingCall>> entry{call};
    call->owner_ = this;
    call->place_ = entry.begin();

    const std::lock_guard lock{mutex_};
    if (closed_) {
        ErrorValue::closed().raise();
    }
    if (new_.empty()) {
        loop_->post([alive = weak_from_this()] {
            if (const auto self = alive.lock()) {
                self->begin_new_calls();
            }
        });
    }
    new_.push_back(std::move(call));
    open_.splice(open_.end(), entry);
    return canceller;
}

Canceller PendingCalls::begin_pause(Duration pause, Callback done) {
    return begin(std::make_shared<PauseCall>(*loop_, pause, std::move(done)));
}

void PendingCalls::cancel(const std::weak_ptr<PendingCall>& call) {
    const std::lock_guard lock{mutex_};
    if (!closed_ && !call.expired()) {
        loop_->post([call] {
            if (const auto open = call.lock(); open && !open->ended_) {
                open->abort(ErrorValue::cancelled());
            }
        });
    }
}

void PendingCalls::begin_new_calls() {
    std::unique_lock lock{mutex_};
    while (!new_.empty()) {
        const std::shared_ptr<PendingCall> call = std::move(new_.front());
        new_.pop_front();
        lock.unlock();
        if (!call->ended_) {
            call->begin();
        }
        lock.lock();
    }
}

std::vector<std::shared_ptr<PendingCall>> PendingCalls::open_calls() {
    const std::lock_guard lock{mutex_};
    new_.clear();
    return {open_.begin(), open_.end()};
}

void PendingCalls::on_loop_failed(const ErrorValue& failure) {
    for (const auto& call : open_calls()) {
        closed_ ? call->abort(ErrorValue::closed()) : call->on_loop_failed(failure);
    }
}

void PendingCalls::close() {
    loop_->run([this] {
        {
            const std::lock_guard lock{mutex_};
            closed_ = true;
        }
        on_loop_failed(ErrorValue::closed());
    });
    loop_->run([this] { loop_->remove_listener(*this); });
}

} // namespace consoomer::detail
