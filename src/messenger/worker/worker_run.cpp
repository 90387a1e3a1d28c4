#include "worker_run.hpp"

#include "messenger/bus/handling_scope.hpp"
#include "stoppable_thread.hpp"

#include "common/trace_scope.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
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

std::size_t resident_bytes() {
    std::size_t total_pages = 0;
    std::size_t resident_pages = 0;
    if (!(std::ifstream{"/proc/self/statm"} >> total_pages >> resident_pages)) {
        throw InvalidArgument{"memory_limit needs /proc/self/statm, which cannot be read here"};
    }
    return resident_pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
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
      redeliverer_{worker, work_events_, abandoned_.get_token(),
                   [this](std::exception_ptr error) { fail_with(std::move(error)); }},
      scheduler_{worker, handlers_, work_events_, redeliverer_, abandoned_.get_token()},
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
    sigset_t callers_mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &callers_mask);
    threads_.reserve(slots_.size());
    for (HandlerSlot& slot : slots_) {
        ++at_work_;
        try {
            threads_.push_back(start_thread("consoomer-work", worker_.bus->log(), [this, &slot, callers_mask] {
                pthread_sigmask(SIG_SETMASK, &callers_mask, nullptr);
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
        } else if (options.memory_limit > 0 && resident_bytes() > options.memory_limit) {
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
        std::unique_lock lock{slot.mutex};
        const std::optional<Taken> taken = std::exchange(slot.taken, std::nullopt);
        lock.unlock();
        if (taken) {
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
            handle(slot, *taken);
            scheduler_.done(*taken);
        }
    } catch (...) {
        fail_with(std::current_exception());
    }
    return count;
}

void WorkerRun::handle(HandlerSlot& slot, const Taken& taken) {
    const Envelope& envelope = taken.envelope;
    const auto put_in_slot = [&slot](std::optional<Taken> what) {
        const std::lock_guard lock{slot.mutex};
        return std::exchange(slot.taken, std::move(what)).has_value();
    };
    Label label;
    std::exception_ptr exception;
    std::optional<Clock::time_point> started;
    bool about_another = false;
    put_in_slot(taken);
    try {
        if (const Unreadable* unreadable = unreadable_of(envelope)) {
            throw DecodeError{unreadable->reason};
        }
        label = read_label(envelope.headers());
        const Handler& handler = handler_for(label.type, envelope);
        const std::shared_ptr<const void> message = decode_body(envelope.body(), handler);
        const messenger::Context context{.envelope = envelope,
                                         .type = label.type,
                                         .transport = taken.source->policy().name,
                                         .retry_count = label.retry_count,
                                         .stopping = stopping_.get_token(),
                                         .abandoned = abandoned_.get_token()};
        started = Clock::now();
        HandlingScope scope{envelope}; // NOLINT(misc-const-correctness): the bus changes it
        try {
            traced_handle(worker_.bus->tracer(), context.transport, envelope,
                          [&] { call(handler, message.get(), context, 0); });
        } catch (...) {
            about_another = scope.is_about_another(std::current_exception());
            throw;
        }
    } catch (...) {
        exception = std::current_exception();
    }
    const bool given_back = !put_in_slot(std::nullopt);
    if (started) {
        const auto elapsed = Clock::now() - *started;
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.handler_time.record(elapsed);
    }
    if (exception) {
        HandlerFailure failure = classify_failure(exception);
        if (about_another && (failure.kind == HandlerFailure::Kind::undecodable ||
                              failure.kind == HandlerFailure::Kind::unrecoverable)) {
            failure.kind = HandlerFailure::Kind::ordinary;
        }
        settle_failed(taken, label, std::move(failure), given_back);
    } else {
        settle_handled(taken, label);
    }
}

const Handler& WorkerRun::handler_for(std::string_view type, const Envelope& envelope) const {
    if (const auto found = handlers_.find(type); found != handlers_.end()) {
        return *found->second;
    }
    if (worker_.catch_all) {
        return *worker_.catch_all;
    }
    // What Symfony cannot decode is parked rather than retried or forwarded.
    decode_body(envelope.body(), {});
    throw messenger::NoHandler{"this worker has no handler for " + in_quotes(type)};
}

void WorkerRun::call(const Handler& handler, const void* message, const messenger::Context& context,
                     std::size_t depth) const {
    if (depth == worker_.middleware.size()) {
        handler.call(message, context);
    } else {
        worker_.middleware[depth](context, [&] { call(handler, message, context, depth + 1); });
    }
}

void WorkerRun::settle_handled(const Taken& taken, const Label& label) {
    const std::string& transport = taken.source->policy().name;
    if (!taken.source->ack(taken.envelope)) {
        worker_.bus->log().warn(in_quotes(label.type) + " from " + in_quotes(transport) +
                                " was handled, but was no longer ours to ack, and may be delivered again");
    }
    {
        const std::lock_guard lock{worker_.counters_mutex};
        ++worker_.counters.handled;
        --worker_.counters.in_flight;
    }
    if (!worker_.on_handled.empty()) {
        worker_.announce(worker_.on_handled, {.envelope = taken.envelope,
                                              .type = std::string{label.type},
                                              .transport = transport,
                                              .retry_count = label.retry_count});
    }
}

void WorkerRun::settle_failed(const Taken& taken, const Label& label, HandlerFailure failure, bool given_back) {
    MessageSource& source = *taken.source;
    PendingRedelivery pending{&source, source.failed_message(taken.envelope, label.retry_count), std::move(failure)};
    const bool cancelled = pending.failure.kind == HandlerFailure::Kind::cancelled && stopping_.stop_requested();
    if (cancelled && source.has_suspects() && !abandoned_.stop_requested()) { // a requeue would look like a death
        pending.step = to_suspect_queue(source.policy(), pending.message, crashes_of(taken.envelope));
    } else if (cancelled || abandoned_.stop_requested()) {
        source.requeue(taken.envelope);
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.given_back += given_back ? 0 : 1;
        --worker_.counters.in_flight;
        return;
    } else if (const std::string& other = worker_.options.forward_unhandled_to;
               !other.empty() && pending.failure.kind != HandlerFailure::Kind::undecodable && !worker_.catch_all &&
               !handlers_.contains(label.type)) {
        pending.step = forward_to(other, pending.message);
    } else {
        pending.step = after_failure(source.policy(), pending.message, pending.failure,
                                     std::chrono::system_clock::now(), random_fraction());
    }
    redeliverer_.take(std::move(pending));
}

} // namespace consoomer::detail::messaging
