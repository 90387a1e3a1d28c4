#pragma once

#include "common/thread.hpp"
#include "common/waiting.hpp"
#include "event_loop.hpp"
#include "platform/process.hpp"
#include "poll_arbiter.hpp"

#include <utility> // Asio 1.22 needs it first

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <vector>

// Apart from event_loop.hpp, since Asio takes seconds to compile.
namespace consoomer::detail {

/// The empty task that makes the polling thread return from its wait. At most one is posted at a time, in memory that
/// is set aside for it, since the stop callbacks that post it cannot throw.
struct Interruption {
    struct Slot {
        alignas(std::max_align_t) std::array<std::byte, 256> memory{};
        std::atomic<bool> taken{false};
    };

    template <class Operation>
    struct Allocator {
        using value_type = Operation;

        explicit Allocator(Slot* its_slot) noexcept : slot{its_slot} {}
        template <class Other>
        Allocator(const Allocator<Other>& other) noexcept : slot{other.slot} {}

        [[nodiscard]] Operation* allocate(std::size_t /*one*/) const noexcept {
            static_assert(sizeof(Operation) <= sizeof(Slot::memory));
            return reinterpret_cast<Operation*>(slot->memory.data());
        }
        void deallocate(Operation* /*memory*/, std::size_t /*one*/) const noexcept {}
        bool operator==(const Allocator&) const = default;

        Slot* slot;
    };

    using allocator_type = Allocator<std::byte>;

    [[nodiscard]] allocator_type get_allocator() const noexcept { return allocator_type{slot}; }
    /// Asio has left the memory by now. The exchange lets this thread see all that happened before any `interrupt`
    /// that found the slot taken.
    void operator()() const noexcept { slot->taken.exchange(false); }

    Slot* slot;
};

struct EventLoop::Impl {
    explicit Impl(Log its_log) : log{std::move(its_log)} {}

    static inline thread_local bool in_completion = false;

    Log log;
    Interruption::Slot interruption;
    asio::io_context context{1};
    std::mutex loop_mutex;
    std::vector<Task> deferred;
    std::vector<Task> completions;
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

    /// The polling thread itself returns anyway, once its present task ends.
    void interrupt() noexcept {
        if (!context.get_executor().running_in_this_thread() && !interruption.taken.exchange(true)) {
            asio::post(context, Interruption{&interruption});
        }
    }

    template <class Function>
    void perform(std::unique_lock<std::mutex> lock, const Function& task, bool gather = false) noexcept {
        gathering = gather;
        run_with_deferred(task);
        // Each round frees memory, so a lasting shortage is the only way for all of them to fail.
        for (int rounds_left = 100; error && rounds_left > 0; --rounds_left) {
            run_with_deferred([this] { recover(); });
        }
        std::vector<Task> due = std::exchange(completions, {});
        lock.unlock();
        const bool nested = std::exchange(in_completion, true);
        for (const Task& completion : due) {
            try {
                completion();
            } catch (...) {
                log.current_exception("a callback threw");
            }
        }
        due.clear(); // what they hold may be a transport
        in_completion = nested;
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
        perform(std::unique_lock{loop_mutex}, task);
    }
};

} // namespace consoomer::detail
