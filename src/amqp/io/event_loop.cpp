#include "event_loop.hpp"

#include "event_loop_impl.hpp"

namespace consoomer::detail {

EventLoop::EventLoop(Log log) : impl_{std::make_unique<Impl>(std::move(log))} {}

EventLoop::~EventLoop() {
    stop();
}

void EventLoop::start() {
    impl_->start();
}

bool EventLoop::is_in_forked_child() const noexcept {
    const std::uint64_t started = impl_->started.load(std::memory_order_relaxed);
    return started != 0 && started != platform::fork_generation();
}

void EventLoop::add_listener(LoopFailureListener& listener) {
    impl_->listeners.push_back(&listener);
}

void EventLoop::remove_listener(LoopFailureListener& listener) noexcept {
    std::erase(impl_->listeners, &listener);
}

void EventLoop::fail(std::exception_ptr error) noexcept {
    impl_->error = std::move(error); // NOLINT(bugprone-throw-keyword-missing): stored
}

void EventLoop::post(Task task) {
    impl_->start();
    if (!impl_->context.stopped()) {
        asio::post(impl_->context, [impl = impl_.get(), task = std::move(task)] { impl->lock_and_perform(task); });
    }
}

void EventLoop::run(const Task& task) {
    impl_->lock_and_perform(task);
}

bool EventLoop::try_run(const Task& task, bool gather) {
    std::unique_lock lock{impl_->loop_mutex, std::try_to_lock};
    const bool free = lock.owns_lock();
    if (free) {
        impl_->perform(std::move(lock), task, gather);
    }
    return free;
}

void EventLoop::complete(Task&& completion) {
    impl_->completions.push_back(std::move(completion));
}

bool EventLoop::is_in_completion() noexcept {
    return Impl::in_completion;
}

void EventLoop::require_right_to_wait() {
    if (is_in_completion()) {
        throw InvalidArgument{
            "a blocking call cannot be made from the callback of a call that never waits, such as try_send(), because "
            "it would stop the I/O thread; make the call on a thread of your own"};
    }
}

EventLoop::Turn::Turn(EventLoop& loop) : loop_{&loop}, granted_{loop.impl_->arbiter.enter()} {}

EventLoop::Turn::~Turn() {
    loop_->impl_->arbiter.leave(granted_);
}

bool EventLoop::Turn::run_one(Clock::time_point deadline) const {
    asio::io_context& context = loop_->impl_->context;
    return loop_->impl_->poll([&] { return deadline == never ? context.run_one() : context.run_one_until(deadline); });
}

void EventLoop::poll_ready() {
    constexpr int most_tasks = 8;
    if (const Turn turn{*this}; turn.granted()) {
        for (int done = 0; done < most_tasks && impl_->poll([this] { return impl_->context.poll_one(); }); ++done) {
        }
    }
}

bool EventLoop::pause_until(Clock::time_point time) {
    constexpr Duration worth_sleeping = std::chrono::microseconds{30};
    if (Clock::now() + worth_sleeping > time) {
        return false;
    }
    const Turn turn{*this};
    if (turn.granted()) {
        std::this_thread::sleep_until(time);
    }
    return turn.granted();
}

void EventLoop::interrupt() noexcept {
    impl_->interrupt();
}

void EventLoop::reserve_for_io_thread() {
    impl_->arbiter.reserve();
}

void EventLoop::unreserve() {
    impl_->arbiter.unreserve();
}

const Log& EventLoop::log() const noexcept {
    return impl_->log;
}

void EventLoop::defer(Task task) {
    impl_->deferred.push_back(std::move(task));
}

bool EventLoop::is_gathering() const noexcept {
    return impl_->gathering;
}

bool EventLoop::on_io_thread() const noexcept {
    return impl_->io_thread == std::this_thread::get_id();
}

void EventLoop::stop() {
    std::thread thread;
    {
        const std::lock_guard lock{impl_->thread_mutex};
        impl_->started = platform::fork_generation();
        thread = std::move(impl_->thread);
    }
    impl_->arbiter.end();
    impl_->context.stop();
    if (thread.joinable()) {
        thread.join();
    }
}

struct Timer::Wait {
    Wait(asio::io_context& context, Clock::time_point when, Task due) : timer{context, when}, task{std::move(due)} {}

    asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, asio::io_context::executor_type> timer;
    Task task;
};

void Timer::set(Clock::time_point when, Task task) {
    cancel();
    if (when == never) {
        return;
    }
    EventLoop::Impl* loop = loop_->impl_.get();
    loop->start();
    wait_ = std::make_shared<Wait>(loop->context, when, std::move(task));
    wait_->timer.async_wait([this, loop, pending = std::weak_ptr{wait_}](const asio::error_code& cancelled) {
        if (cancelled) {
            return;
        }
        loop->lock_and_perform([&] {
            // It may have been cancelled, and its owner destroyed, since it expired.
            if (const auto wait = pending.lock()) {
                wait_.reset();
                wait->task();
            }
        });
    });
}

void Timer::set_by(Clock::time_point when, Task task) {
    if (!wait_ || when < wait_->timer.expiry()) {
        set(when, std::move(task));
    }
}

void Timer::cancel() noexcept {
    wait_.reset();
}

} // namespace consoomer::detail
