#include "event_loop.hpp"

#include "common/waiting.hpp"
#include "platform/process.hpp"
#include "poll_arbiter.hpp"

#include "common/thread.hpp"

#include <utility> // Asio 1.22 needs it first

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>

#include <atomic>
#include <vector>

namespace consoomer::detail {

struct EventLoop::Impl {
    explicit Impl(Log its_log) : log{std::move(its_log)} {}

    Log log;
    asio::io_context context{1};
    std::mutex loop_mutex;
    std::vector<Task> deferred;
    bool gathering = false;
    std::thread::id io_thread;
    std::vector<LoopFailureListener*> listeners;
    std::exception_ptr error;
    PollArbiter arbiter{[this] { interrupt(); }};

    std::mutex thread_mutex;
    std::thread thread;
    /// The process's `fork_generation` at the start. Also set by `stop`, so that nothing starts it afterwards.
    std::atomic<std::uint64_t> started{0};

    void start() {
        if (started.load(std::memory_order_acquire) != 0) {
            return;
        }
        const std::lock_guard lock{thread_mutex};
        if (started != 0) {
            return;
        }
        try {
            const asio::steady_timer opens_the_reactor{context};
            thread = start_thread("consoomer-io", log, [this] { serve(); });
        } catch (const std::exception& cause) {
            ErrorValue::connection(ConnectStage::lookup, std::string{"the I/O thread cannot start ("} + cause.what() +
                                                             "); check the process's limits on open files and threads")
                .raise();
        }
        started = platform::fork_generation();
    }

    void serve() {
        const auto work = asio::make_work_guard(context);
        lock_and_perform([this] { io_thread = std::this_thread::get_id(); });
        while (arbiter.await_turn()) {
            while (!arbiter.is_asked_to_yield() && poll([this] { return context.run_one(); })) {
            }
        }
    }

    /// Whether `one_step` ran something. Asio itself can throw between our tasks.
    template <class Step>
    bool poll(Step one_step) {
        try {
            return one_step() > 0;
        } catch (const std::exception&) {
            lock_and_perform([] { throw; });
            return true;
        }
    }

    void interrupt() {
        if (!context.stopped()) {
            asio::post(context, [] {});
        }
    }

    /// With the lock held.
    template <class Function>
    void perform(const Function& task, bool gather = false) noexcept {
        gathering = gather;
        run_with_deferred(task);
        // Each round frees memory, so a lasting shortage is the only way for all of them to fail.
        for (int rounds_left = 100; error && rounds_left > 0; --rounds_left) {
            run_with_deferred([this] { recover(); });
        }
    }

    template <class Function>
    void run_with_deferred(const Function& task) noexcept {
        try {
            task();
            for (std::size_t i = 0; i < deferred.size(); ++i) { // NOLINT(modernize-loop-convert): it can grow meanwhile
                const Task next = std::move(deferred[i]);
                next();
            }
        } catch (...) {
            error = std::current_exception(); // NOLINT(bugprone-throw-keyword-missing): stored
        }
        deferred.clear();
    }

    void recover() {
        std::string cause = "an unknown exception";
        try {
            std::rethrow_exception(std::exchange(error, nullptr));
        } catch (const std::exception& caught) {
            cause = caught.what();
        } catch (...) {
        }
        const ErrorValue failure = ErrorValue::connection(
            ConnectStage::established, "the connections were closed after an error on the I/O thread: " + cause);
        for (LoopFailureListener* listener : std::vector{listeners}) {
            listener->on_loop_failed(failure);
        }
        log.error(failure.message);
    }

    template <class Function>
    void lock_and_perform(const Function& task) {
        const std::lock_guard lock{loop_mutex};
        perform(task);
    }
};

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

void EventLoop::dispatch(Task task) {
    if (const std::unique_lock lock{impl_->loop_mutex, std::try_to_lock}) {
        impl_->perform(task);
    } else {
        post(std::move(task));
    }
}

void EventLoop::run(const Task& task) {
    impl_->lock_and_perform(task);
}

void EventLoop::try_gathering(const Task& task) {
    if (const std::unique_lock lock{impl_->loop_mutex, std::try_to_lock}) {
        impl_->perform(task, true);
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

void EventLoop::interrupt() {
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

struct SocketWatch::State {
    using Descriptor = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

    struct Side {
        Task ready;
        bool awaited = false;
    };

    State(EventLoop::Impl& owner, int socket, Task on_readable, Task on_writable)
        : loop{&owner}, descriptor{owner.context, socket}, reading{std::move(on_readable)},
          writing{std::move(on_writable)} {}

    static void await(const std::shared_ptr<State>& state, Side& side, Descriptor::wait_type type) {
        if (std::exchange(side.awaited, true)) {
            return;
        }
        state->descriptor.async_wait(type, [state, &side](const asio::error_code&) {
            state->loop->lock_and_perform([&] {
                side.awaited = false;
                if (state->descriptor.is_open()) {
                    side.ready();
                }
            });
        });
    }

    EventLoop::Impl* loop;
    Descriptor descriptor;
    Side reading;
    Side writing;
};

SocketWatch::SocketWatch(EventLoop& loop, int socket, Task readable, Task writable)
    : state_{std::make_shared<State>(*loop.impl_, socket, std::move(readable), std::move(writable))} {}

SocketWatch::~SocketWatch() {
    asio::error_code ignored;
    static_cast<void>(state_->descriptor.close(ignored));
}

void SocketWatch::await_readable() {
    State::await(state_, state_->reading, State::Descriptor::wait_read);
}

void SocketWatch::await_writable() {
    State::await(state_, state_->writing, State::Descriptor::wait_write);
}

} // namespace consoomer::detail
