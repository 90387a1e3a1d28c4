#include "callback_thread.hpp"

#include "platform/thread.hpp"
#include "waiting.hpp"

#include <deque>
#include <utility>

namespace consoomer::detail {

struct CallbackThread::Queue {
    void serve() {
        std::unique_lock lock{mutex};
        while (!waiting.empty()) {
            std::function<void()> callback = std::move(waiting.front());
            waiting.pop_front();
            const bool wanted = !closed;
            lock.unlock();
            if (wanted) {
                callback();
            }
            callback = nullptr; // what it holds is the user's too
            lock.lock();
        }
        thread = {};
        idle.notify_all();
    }

    std::mutex mutex;
    std::condition_variable idle;
    std::deque<std::function<void()>> waiting;
    /// Set while one runs.
    std::thread::id thread;
    bool closed = false;
};

CallbackThread::CallbackThread(const char* name) : name_{name}, queue_{std::make_shared<Queue>()} {}

bool CallbackThread::post(std::function<void()> callback) {
    const std::lock_guard lock{queue_->mutex};
    const bool taken = !queue_->closed && queue_->waiting.size() < most_waiting;
    if (taken) {
        queue_->waiting.push_back(std::move(callback));
    }
    if (queue_->thread == std::thread::id{} && !queue_->waiting.empty()) {
        std::thread thread = platform::spawn_thread(name_, [queue = queue_] { queue->serve(); });
        queue_->thread = thread.get_id();
        thread.detach();
    }
    return taken;
}

bool CallbackThread::await_idle(Clock::time_point deadline, const std::stop_token& stop) {
    std::unique_lock lock{queue_->mutex};
    return queue_->thread != std::this_thread::get_id() &&
           wait_for(lock, queue_->idle, deadline, stop, [this] { return queue_->thread == std::thread::id{}; });
}

void CallbackThread::drop_waiting() {
    for (std::function<void()> dropped;; dropped = nullptr) { // off the lock
        const std::lock_guard lock{queue_->mutex};
        if (queue_->waiting.empty()) {
            return;
        }
        dropped.swap(queue_->waiting.front());
        queue_->waiting.pop_front();
    }
}

void CallbackThread::close() noexcept {
    const std::lock_guard lock{queue_->mutex};
    queue_->closed = true;
}

} // namespace consoomer::detail
