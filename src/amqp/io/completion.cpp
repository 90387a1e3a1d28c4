#include "completion.hpp"

#include "common/scope_exit.hpp"

#include <atomic>
#include <thread>

namespace consoomer::detail {

struct Waiter::State {
    explicit State(EventLoop& its_loop) : loop{&its_loop} {}

    EventLoop* loop;
    std::mutex mutex;
    std::condition_variable changed;
    std::atomic<bool> done{false};
    /// The thread that is in the loop's wait instead of ours.
    std::thread::id poller;
};

Waiter::Waiter(EventLoop& loop) : state_{std::make_shared<State>(loop)} {}

Completion Waiter::completion() const {
    return [state = state_] {
        {
            const std::lock_guard lock{state->mutex};
            state->done = true;
            if (state->poller != std::thread::id{} && state->poller != std::this_thread::get_id()) {
                state->loop->interrupt();
            }
        }
        state->changed.notify_all();
    };
}

Task Waiter::completer() const {
    return [waiter = *this] { waiter.state_->loop->complete(waiter.completion()); };
}

bool Waiter::wait(Clock::time_point deadline, const std::stop_token& stop) const {
    State& state = *state_;
    if (state.done || stop.stop_requested() || (deadline != never && Clock::now() >= deadline)) {
        return state.done;
    }
    EventLoop::require_right_to_wait();
    const EventLoop::Turn turn{*state.loop};
    if (turn.granted()) {
        const auto set_poller = [&state](std::thread::id poller) {
            const std::lock_guard lock{state.mutex};
            state.poller = poller;
        };
        const std::stop_callback wake{stop, [&state] { state.loop->interrupt(); }};
        set_poller(std::this_thread::get_id());
        while (!state.done && !stop.stop_requested() && turn.run_one(deadline)) {
        }
        set_poller({});
    }
    std::unique_lock lock{state.mutex};
    return wait_for(lock, state.changed, deadline, stop, [&state] { return state.done.load(); });
}

std::uint64_t Completions::add(std::function<bool()> is_due, Completion completion) {
    entries_.push_back({++last_id_, std::move(is_due), std::move(completion)});
    return last_id_;
}

bool Completions::remove(std::uint64_t id) noexcept {
    return std::erase_if(entries_, [id](const Entry& entry) { return entry.id == id; }) > 0;
}

void Completions::complete_due() {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
        if (entry->is_due()) {
            loop_->complete(std::move(entry->completion));
            entry = entries_.erase(entry);
        } else {
            ++entry;
        }
    }
}

bool Completions::block(std::unique_lock<std::mutex>& lock, Clock::time_point deadline, const std::stop_token& stop,
                        const std::function<bool()>& is_due) {
    // Another thread may use up what was due before this one has the lock again.
    for (bool completed = true; completed && !is_due();) {
        const Waiter waiter{*loop_};
        const std::uint64_t id = add(is_due, waiter.completion());
        const ScopeExit withdraw{[&] {
            lock.lock();
            remove(id);
        }};
        lock.unlock();
        completed = waiter.wait(deadline, stop);
    }
    return is_due();
}

} // namespace consoomer::detail
