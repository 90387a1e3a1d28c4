#pragma once

#include "platform/thread.hpp"
#include "platform/windows/win32.hpp"

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

namespace consoomer::detail::platform {

/// Makes the blocking calls on a standard stream, one at a time, so that its user can wait with a limit. Windows can
/// poll neither an inherited pipe nor a console's line. For one thread at a time.
class StreamThread {
public:
    struct Outcome {
        DWORD error = ERROR_SUCCESS;
        /// What was read or written.
        std::string bytes{};
    };

    StreamThread() {
        // Never joined, since its call may never return.
        spawn_thread("consoomer-stream", [shared = shared_] {
            for (std::unique_lock lock{shared->mutex};;) {
                shared->changed.wait(lock, [&] { return shared->call != nullptr; });
                const auto call = std::exchange(shared->call, nullptr);
                lock.unlock();
                Outcome outcome = call();
                lock.lock();
                shared->outcome = std::move(outcome);
                shared->changed.notify_all();
            }
        }).detach();
    }

    /// From `start` until `finish` has given the outcome.
    [[nodiscard]] bool is_busy() const { return busy_; }

    void start(std::function<Outcome()> call) {
        const std::lock_guard lock{shared_->mutex};
        shared_->call = std::move(call);
        shared_->changed.notify_all();
        busy_ = true;
    }

    /// Nothing if the call goes on after `wait`.
    std::optional<Outcome> finish(std::chrono::milliseconds wait) {
        std::unique_lock lock{shared_->mutex};
        const auto has_ended = [this] { return shared_->outcome.has_value(); };
        busy_ = wait.count() > 0 ? !shared_->changed.wait_for(lock, wait, has_ended) : !has_ended();
        return std::exchange(shared_->outcome, std::nullopt);
    }

private:
    struct Shared {
        std::mutex mutex;
        std::condition_variable changed;
        std::function<Outcome()> call;
        std::optional<Outcome> outcome;
    };

    std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
    bool busy_ = false;
};

} // namespace consoomer::detail::platform
