#include "event_thread.hpp"

#include "waiting.hpp"

#include <deque>
#include <string>
#include <system_error>
#include <utility>

namespace consoomer::detail {

namespace {

constexpr std::size_t most_waiting = 10'000;

} // namespace

struct EventThread::Queue {
    explicit Queue(Log sink) : log{std::move(sink)} {}

    void serve() {
        std::unique_lock lock{mutex};
        for (;;) {
            changed.wait(lock, [this] { return finishing || !waiting.empty(); });
            if (waiting.empty()) {
                ended = true;
                changed.notify_all();
                return;
            }
            Task callback = std::move(waiting.front());
            waiting.pop_front();
            overflowing = overflowing && !waiting.empty();
            lock.unlock();
            call(std::move(callback));
            lock.lock();
        }
    }

    void call(Task callback) const { // NOLINT(performance-unnecessary-value-param): destroyed here, off the lock
        try {
            callback();
        } catch (const std::exception& error) {
            log.error(std::string{"an event callback threw: "} + error.what());
        } catch (...) {
            log.error("an event callback threw");
        }
    }

    Log log;
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Task> waiting;
    std::thread thread;
    bool overflowing = false;
    bool finishing = false;
    bool ended = false;
};

EventThread::EventThread(Log log) : queue_{std::make_shared<Queue>(std::move(log))} {}

EventThread::~EventThread() {
    finish(Clock::now(), {});
}

void EventThread::post(Task callback) {
    const std::lock_guard lock{queue_->mutex};
    if (queue_->finishing) {
        return;
    }
    if (queue_->waiting.size() >= most_waiting) {
        if (!std::exchange(queue_->overflowing, true)) {
            queue_->log.warn("events are being dropped because their callbacks do not keep up");
        }
        return;
    }
    queue_->waiting.push_back(std::move(callback));
    queue_->changed.notify_all();
    if (!queue_->thread.joinable()) {
        try {
            queue_->thread = start_thread("consoomer-event", [queue = queue_] { queue->serve(); });
        } catch (const std::system_error& error) {
            queue_->log.error(std::string{"events wait, since their thread cannot start: "} + error.what());
        }
    }
}

void EventThread::finish(Clock::time_point deadline, const std::stop_token& stop) {
    std::deque<Task> dropped;
    std::unique_lock lock{queue_->mutex};
    queue_->finishing = true;
    queue_->changed.notify_all();
    std::thread thread = std::move(queue_->thread);
    if (!thread.joinable()) {
        return;
    }
    if (thread.get_id() != std::this_thread::get_id() &&
        wait_for(lock, queue_->changed, deadline, stop, [this] { return queue_->ended; })) {
        lock.unlock();
        thread.join();
    } else {
        dropped.swap(queue_->waiting);
        thread.detach();
    }
}

} // namespace consoomer::detail
