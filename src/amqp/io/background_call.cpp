#include "background_call.hpp"

#include "common/thread.hpp"

#include <mutex>

namespace consoomer::detail {

struct BackgroundCall::State : std::enable_shared_from_this<State> {
    std::mutex mutex;
    /// Null once nobody waits. Changed on the loop, under the mutex.
    EventLoop* loop = nullptr;

    void post(Task continuation) {
        const std::lock_guard lock{mutex};
        if (loop != nullptr) {
            loop->post([self = shared_from_this(), continuation = std::move(continuation)] {
                if (self->loop != nullptr) {
                    continuation();
                }
            });
        }
    }
};

BackgroundCall::BackgroundCall(EventLoop& loop) : state_{std::make_shared<State>()} {
    state_->loop = &loop;
}

BackgroundCall::~BackgroundCall() {
    const std::lock_guard lock{state_->mutex};
    state_->loop = nullptr;
}

void BackgroundCall::start(const char* thread_name, std::function<Task()> work) {
    start_thread(thread_name, state_->loop->log(), [state = state_, work = std::move(work)] {
        state->post(work());
    }).detach();
}

void BackgroundCall::continue_with(Task continuation) {
    state_->post(std::move(continuation));
}

} // namespace consoomer::detail
