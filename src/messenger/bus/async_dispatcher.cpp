#include <consoomer/messenger/detail/async_bus.hpp>

#include "bus_state.hpp"
#include "open_dispatch.hpp"

#include "common/thread.hpp"
#include "common/waiting.hpp"

namespace consoomer::detail::messaging {

struct AsyncDispatcher::State {
    explicit State(const messenger::Bus& its_bus) : bus{its_bus} {}

    CallbackThread blocking_sends{"consoomer-send"};
    std::mutex mutex;
    std::condition_variable idle;
    std::optional<messenger::Bus> bus;
    std::size_t open = 0;
};

AsyncDispatcher::AsyncDispatcher(const messenger::Bus& bus, std::shared_ptr<OperationRegistry> registry)
    : state_{std::make_shared<State>(bus)}, registry_{std::move(registry)} {}

Canceller AsyncDispatcher::dispatch(AsyncOperation& operation, const ErasedMessage& message,
                                    DispatchStamps stamps) const {
    std::unique_lock lock{state_->mutex};
    if (!state_->bus) {
        throw Closed{"the asynchronous bus has been destroyed"};
    }
    // This copy keeps the backends alive. It goes before the count falls, so that it is not the last as a rule.
    Callback done = [state = state_, bus = state_->bus, detached = operation.is_detached(),
                     next = operation.callback()](std::exception_ptr failure) mutable {
        try {
            if (failure && detached) {
                std::rethrow_exception(failure);
            }
        } catch (...) {
            bus->state_->log().current_exception("a detached dispatch has failed");
        }
        bus.reset();
        next(std::move(failure));
        const std::lock_guard guard{state->mutex};
        --state->open;
        state->idle.notify_all();
    };
    const auto open = std::make_shared<OpenDispatch>(state_->blocking_sends, std::move(done));
    const messenger::Bus& bus = *state_->bus;
    std::optional<messenger::Bus> in_use{bus};
    ++state_->open;
    lock.unlock();

    std::exception_ptr failure;
    try {
        const std::stop_token stop = stamps.stop;
        in_use->dispatch_erased(message, std::move(stamps), nullptr, open.get());
        open->cancel_on(stop);
    } catch (...) {
        failure = std::current_exception();
    }
    in_use.reset();
    open->end_part(std::move(failure));
    return [alive = std::weak_ptr{open}] {
        if (const auto dispatch = alive.lock()) {
            dispatch->cancel();
        }
    };
}

void AsyncDispatcher::dispose() const noexcept {
    try {
        const std::stop_source stop;
        registry_->close_in_background(stop, [&](std::function<void()> ended) {
            const auto release = [state = state_, token = stop.get_token(), ended = std::move(ended)] {
                std::unique_lock lock{state->mutex};
                wait_for(lock, state->idle, never, token, [&state] { return state->open == 0; });
                std::optional<messenger::Bus> last = std::exchange(state->bus, std::nullopt);
                lock.unlock();
                last.reset();
                ended();
            };
            start_thread("consoomer-close", Log{nullptr}, release).detach();
        });
    } catch (const std::exception&) { // out of threads or memory: the bus goes with this object
    }
}

} // namespace consoomer::detail::messaging
