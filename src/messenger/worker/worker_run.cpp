#include "worker_run.hpp"

#include "stoppable_thread.hpp"

#include "platform/resident_memory.hpp"
#include "platform/signal_mask.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <utility>

namespace consoomer::detail::messaging {

using messenger::StopReason;
using namespace std::chrono_literals;

namespace {

/// For handlers to end once they are abandoned.
constexpr Duration abandon_grace = 1s;
/// For the last acks and requeues to reach their servers. Whatever does not is delivered again.
constexpr Duration closing_time = 3s;
constexpr Duration memory_check_interval = 100ms;

std::size_t memory_in_use() {
    if (const auto bytes = platform::resident_bytes()) {
        return *bytes;
    }
    throw InvalidArgument{"memory_limit needs the process's resident memory, which cannot be read here"};
}

/// Requests a stop on `target` when `wait` has passed since `armed` was requested, unless it is destroyed first. A run
/// ends only if this works, so its thread allocates nothing.
StoppableThread stop_timer(const Log& log, std::stop_source target, std::stop_token armed, Duration wait) {
    return {"consoomer-timer", log,
            [target = std::move(target), armed = std::move(armed), wait](const std::stop_token& cancelled) {
                EventCount events;
                const std::stop_callback on_armed{armed, [&events] { events.notify_all(); }};
                const std::stop_callback on_cancelled{cancelled, [&events] { events.notify_all(); }};
                std::optional<Clock::time_point> due;
                for (std::uint64_t seen = events.count(); !cancelled.stop_requested(); seen = events.count()) {
                    if (!due && armed.stop_requested()) {
                        due = deadline_after(wait);
                    }
                    if (due && Clock::now() >= *due) {
                        std::stop_source{target}.request_stop();
                        return;
                    }
                    events.wait(seen, due);
                }
            }};
}

} // namespace

WorkerRun::WorkerRun(WorkerState& worker)
    : worker_{worker}, handlers_{worker.bus->handlers_for(&worker)},
      redeliverer_{worker, *work_events_, abandoned_.get_token(),
                   [this](std::exception_ptr error) { fail_with(std::move(error)); }},
      scheduler_{worker, handlers_, work_events_, redeliverer_, abandoned_.get_token()},
      processor_{worker, handlers_, redeliverer_, stopping_.get_token(), abandoned_.get_token()},
      slots_(worker.options.threads) {}

WorkerRun::~WorkerRun() {
    for (std::thread& thread : threads_) {
        thread.join();
    }
}

messenger::RunResult WorkerRun::run(const std::stop_token& stop) {
    const std::stop_callback on_stop{stop, [this] { begin_to_stop(StopReason::requested); }};
    const Log& log = worker_.bus->log();
    {
        const StoppableThread deadline =
            stop_timer(log, abandoned_, stopping_.get_token(), worker_.options.shutdown_timeout);
        const std::stop_callback on_abandoned{abandoned_.get_token(), [this] { supervisor_events_.notify_all(); }};
        std::optional<StoppableThread> redeliverer;
        std::optional<StoppableThread> rights;
        try {
            redeliverer.emplace("consoomer-held", log, [this](const std::stop_token& done) {
                or_fail([&] { redeliverer_.keep_trying(done); });
            });
            if (!worker_.sends_to_queues_of.empty()) {
                rights.emplace("consoomer-check", log,
                               [this](const std::stop_token& done) { or_fail([&] { check_rights(done); }); });
            }
            start_threads();
            supervise();
        } catch (...) {
            fail_with(std::current_exception());
            or_fail([this] { scheduler_.give_back_prefetched(); });
        }
        rights.reset();
        wait_for_threads(std::nullopt);
        wait_for_threads(deadline_after(abandon_grace));
        redeliverer.reset();
        or_fail([this] { redeliverer_.finish(); });
    }
    finish();
    const std::lock_guard lock{mutex_};
    return {.reason = reason_.value_or(StopReason::requested), .still_running = at_work_.load()};
}

void WorkerRun::check_rights(const std::stop_token& stop) {
    for (const std::string& name : worker_.sends_to_queues_of) {
        worker_.bus->transports().sender(name)->check_right_to_send_to_queues(stop);
    }
}

void WorkerRun::start_threads() {
    // Handlers are the program's code, and the processes that they start inherit their thread's mask.
    const std::function<void()> adopt_signal_mask = platform::capture_signal_mask();
    threads_.reserve(slots_.size());
    for (HandlerSlot& slot : slots_) {
        ++at_work_;
        try {
            threads_.push_back(start_thread("consoomer-work", worker_.bus->log(), [this, &slot, adopt_signal_mask] {
                adopt_signal_mask();
                work(slot, true);
                --at_work_;
                supervisor_events_.notify_all();
            }));
        } catch (...) {
            --at_work_;
            throw;
        }
    }
}

std::size_t WorkerRun::drain() {
    const std::size_t taken = work(slots_.front(), false);
    scheduler_.end();
    scheduler_.give_back_prefetched();
    redeliverer_.finish();
    finish();
    return taken;
}

/// Watches the limits until it is time to stop. The last messages within a message limit get all the time they need.
void WorkerRun::supervise() {
    const messenger::WorkerOptions& options = worker_.options;
    const auto time_up = deadline_after(options.time_limit > Duration::zero() ? options.time_limit : longest_wait);
    bool gave_back = false;
    for (;;) {
        const std::uint64_t seen = supervisor_events_.count();
        if (scheduler_.limit_reached() && at_work_.load() == 0) {
            begin_to_stop(StopReason::message_limit);
        } else if (Clock::now() >= time_up) {
            begin_to_stop(StopReason::time_limit);
        } else if (options.memory_limit > 0 && memory_in_use() > options.memory_limit) {
            begin_to_stop(StopReason::memory_limit);
        }
        const bool stopping = stopping_.stop_requested();
        if (scheduler_.ended() && !std::exchange(gave_back, true)) {
            scheduler_.give_back_prefetched();
        }
        if (stopping) {
            return;
        }
        supervisor_events_.wait(
            seen, options.memory_limit > 0 ? std::min(time_up, deadline_after(memory_check_interval)) : time_up);
    }
}

void WorkerRun::begin_to_stop(StopReason reason) {
    {
        const std::lock_guard lock{mutex_};
        reason_ = reason_.value_or(reason);
    }
    scheduler_.end();
    stopping_.request_stop();
    supervisor_events_.notify_all();
}

void WorkerRun::fail_with(std::exception_ptr error) {
    {
        const std::lock_guard lock{mutex_};
        if (!error_) {
            error_ = std::move(error);
        }
    }
    begin_to_stop(StopReason::requested);
}

/// With no deadline, it waits until the handlers are abandoned.
void WorkerRun::wait_for_threads(std::optional<Clock::time_point> deadline) {
    for (;;) {
        const std::uint64_t seen = supervisor_events_.count();
        if (at_work_.load() == 0 || (deadline ? Clock::now() >= *deadline : abandoned_.stop_requested())) {
            return;
        }
        supervisor_events_.wait(seen, deadline);
    }
}

void WorkerRun::give_back_unfinished() {
    for (HandlerSlot& slot : slots_) {
        if (const std::optional<Taken> taken = slot.exchange(std::nullopt)) {
            worker_.bus->log().warn("a handler on " + in_quotes(taken->source->policy().name) +
                                    " outlasted the shutdown_timeout, so its message is given back");
            taken->source->requeue(taken->envelope);
            const std::lock_guard counting{worker_.counters_mutex};
            ++worker_.counters.given_back;
        }
    }
}

void WorkerRun::close_sources() {
    std::stop_source begun;
    begun.request_stop();
    const std::stop_source overdue;
    const StoppableThread deadline = stop_timer(worker_.bus->log(), overdue, begun.get_token(), closing_time);
    for (MessageSource& source : scheduler_.sources()) {
        try {
            source.close(overdue.get_token());
        } catch (const Error& error) {
            worker_.bus->log().warn("while closing " + in_quotes(source.policy().name) + ": " + error.what());
        }
    }
}

void WorkerRun::finish() {
    or_fail([this] { give_back_unfinished(); });
    or_fail([this] { close_sources(); });
    if (at_work_.load() == 0) { // what an exception dropped has gone back with its envelope
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.given_back += std::exchange(worker_.counters.in_flight, 0);
        worker_.counters.held = 0;
    }
    if (const std::lock_guard lock{mutex_}; error_) {
        std::rethrow_exception(error_);
    }
}

std::size_t WorkerRun::work(HandlerSlot& slot, bool wait) {
    std::size_t count = 0;
    try {
        while (const auto taken = scheduler_.next(wait)) {
            ++count;
            if (scheduler_.limit_reached()) {
                supervisor_events_.notify_all();
            }
            processor_.process(slot, *taken);
            scheduler_.done(*taken);
        }
    } catch (...) {
        fail_with(std::current_exception());
    }
    return count;
}

} // namespace consoomer::detail::messaging
