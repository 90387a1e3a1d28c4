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
constexpr Duration last_moment = 1s;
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

/// Requests a stop on `source` when `wait` has passed since `armed` was requested, unless it is destroyed first. A run
/// ends only if this works, so its thread allocates nothing.
StoppableThread fuse(const Log& log, std::stop_source source, std::stop_token armed, Duration wait) {
    return {"consoomer-timer", log,
            [source = std::move(source), armed = std::move(armed), wait](const std::stop_token& defused) {
                Bell bell;
                const std::stop_callback on_armed{armed, [&bell] { bell.ring_all(); }};
                const std::stop_callback on_defused{defused, [&bell] { bell.ring_all(); }};
                std::optional<Clock::time_point> due;
                for (std::uint64_t seen = bell.rings(); !defused.stop_requested(); seen = bell.rings()) {
                    if (!due && armed.stop_requested()) {
                        due = deadline_after(wait);
                    }
                    if (due && Clock::now() >= *due) {
                        std::stop_source{source}.request_stop();
                        return;
                    }
                    bell.wait(seen, due);
                }
            }};
}

} // namespace

Shift::Shift(WorkerState& worker)
    : worker_{worker}, handlers_{worker.bus->handlers_for(&worker)},
      courier_{worker, work_bell_, abandoned_.get_token(),
               [this](std::exception_ptr error) { fail_with(std::move(error)); }},
      intake_{worker, handlers_, work_bell_, courier_, abandoned_.get_token()}, desks_(worker.options.threads) {}

Shift::~Shift() {
    for (std::thread& thread : threads_) {
        thread.join();
    }
}

messenger::RunResult Shift::run(const std::stop_token& stop) {
    const std::stop_callback on_stop{stop, [this] { begin_to_stop(StopReason::requested); }};
    const Log& log = worker_.bus->log();
    {
        const StoppableThread deadline = fuse(log, abandoned_, stopping_.get_token(), worker_.options.shutdown_timeout);
        const std::stop_callback on_abandoned{abandoned_.get_token(), [this] { supervisor_bell_.ring_all(); }};
        std::optional<StoppableThread> courier;
        std::optional<StoppableThread> rights;
        try {
            courier.emplace("consoomer-held", log,
                            [this](const std::stop_token& done) { or_fail([&] { courier_.keep_trying(done); }); });
            if (!worker_.sends_to_queues_of.empty()) {
                rights.emplace("consoomer-check", log,
                               [this](const std::stop_token& done) { or_fail([&] { check_rights(done); }); });
            }
            start_threads();
            supervise();
        } catch (...) {
            fail_with(std::current_exception());
            or_fail([this] { intake_.give_back_prefetched(); });
        }
        rights.reset();
        wait_for_threads(std::nullopt);
        wait_for_threads(deadline_after(last_moment));
        courier.reset();
        or_fail([this] { courier_.finish(); });
    }
    wind_down();
    const std::lock_guard lock{mutex_};
    return {.reason = reason_.value_or(StopReason::requested), .still_running = at_work_.load()};
}

void Shift::check_rights(const std::stop_token& stop) {
    for (const std::string& name : worker_.sends_to_queues_of) {
        worker_.bus->transports().sender(name)->check_right_to_send_to_queues(stop);
    }
}

void Shift::start_threads() {
    // Handlers are the program's code, and the processes that they start inherit their thread's mask.
    sigset_t callers_mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &callers_mask);
    threads_.reserve(desks_.size());
    for (Desk& desk : desks_) {
        ++at_work_;
        try {
            threads_.push_back(start_thread("consoomer-work", worker_.bus->log(), [this, &desk, callers_mask] {
                pthread_sigmask(SIG_SETMASK, &callers_mask, nullptr);
                work(desk, true);
                --at_work_;
                supervisor_bell_.ring_all();
            }));
        } catch (...) {
            --at_work_;
            throw;
        }
    }
}

std::size_t Shift::drain() {
    const std::size_t taken = work(desks_.front(), false);
    intake_.end();
    intake_.give_back_prefetched();
    courier_.finish();
    wind_down();
    return taken;
}

/// Watches the limits until it is time to stop. The last messages within a message limit get all the time they need.
void Shift::supervise() {
    const messenger::WorkerOptions& options = worker_.options;
    const auto time_up = deadline_after(options.time_limit > Duration::zero() ? options.time_limit : longest_wait);
    bool gave_back = false;
    for (;;) {
        const std::uint64_t seen = supervisor_bell_.rings();
        if (intake_.limit_reached() && at_work_.load() == 0) {
            begin_to_stop(StopReason::message_limit);
        } else if (Clock::now() >= time_up) {
            begin_to_stop(StopReason::time_limit);
        } else if (options.memory_limit > 0 && resident_bytes() > options.memory_limit) {
            begin_to_stop(StopReason::memory_limit);
        }
        const bool stopping = stopping_.stop_requested();
        if (intake_.ended() && !std::exchange(gave_back, true)) {
            intake_.give_back_prefetched();
        }
        if (stopping) {
            return;
        }
        supervisor_bell_.wait(seen, options.memory_limit > 0 ? std::min(time_up, deadline_after(memory_check_interval))
                                                             : time_up);
    }
}

void Shift::begin_to_stop(StopReason reason) {
    {
        const std::lock_guard lock{mutex_};
        reason_ = reason_.value_or(reason);
    }
    intake_.end();
    stopping_.request_stop();
    supervisor_bell_.ring_all();
}

void Shift::fail_with(std::exception_ptr error) {
    {
        const std::lock_guard lock{mutex_};
        if (!error_) {
            error_ = std::move(error);
        }
    }
    begin_to_stop(StopReason::requested);
}

/// With no deadline, it waits until the handlers are abandoned.
void Shift::wait_for_threads(std::optional<Clock::time_point> deadline) {
    for (;;) {
        const std::uint64_t seen = supervisor_bell_.rings();
        if (at_work_.load() == 0 || (deadline ? Clock::now() >= *deadline : abandoned_.stop_requested())) {
            return;
        }
        supervisor_bell_.wait(seen, deadline);
    }
}

void Shift::give_back_unfinished() {
    for (Desk& desk : desks_) {
        std::unique_lock lock{desk.mutex};
        const std::optional<Taken> taken = std::exchange(desk.taken, std::nullopt);
        lock.unlock();
        if (taken) {
            worker_.bus->log().warn("a handler on " + in_quotes(taken->lane->station().name) +
                                    " outlasted the shutdown_timeout, so its message is given back");
            taken->lane->requeue(taken->envelope);
            const std::lock_guard counting{worker_.counters_mutex};
            ++worker_.counters.given_back;
        }
    }
}

void Shift::close_lanes() {
    std::stop_source begun;
    begun.request_stop();
    const std::stop_source overdue;
    const StoppableThread deadline = fuse(worker_.bus->log(), overdue, begun.get_token(), closing_time);
    for (Lane& lane : intake_.lanes()) {
        try {
            lane.close(overdue.get_token());
        } catch (const Error& error) {
            worker_.bus->log().warn("while closing " + in_quotes(lane.station().name) + ": " + error.what());
        }
    }
}

void Shift::wind_down() {
    or_fail([this] { give_back_unfinished(); });
    or_fail([this] { close_lanes(); });
    if (at_work_.load() == 0) { // what an exception dropped has gone back with its envelope
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.given_back += std::exchange(worker_.counters.in_flight, 0);
        worker_.counters.held = 0;
    }
    if (const std::lock_guard lock{mutex_}; error_) {
        std::rethrow_exception(error_);
    }
}

std::size_t Shift::work(Desk& desk, bool wait) {
    std::size_t count = 0;
    try {
        while (const auto taken = intake_.next(wait)) {
            ++count;
            if (intake_.limit_reached()) {
                supervisor_bell_.ring_all();
            }
            handle(desk, *taken);
            intake_.done(*taken);
        }
    } catch (...) {
        fail_with(std::current_exception());
    }
    return count;
}

void Shift::handle(Desk& desk, const Taken& taken) {
    const Envelope& envelope = taken.envelope;
    const auto put_on_desk = [&desk](std::optional<Taken> what) {
        const std::lock_guard lock{desk.mutex};
        return std::exchange(desk.taken, std::move(what)).has_value();
    };
    Label label;
    std::exception_ptr exception;
    std::optional<Clock::time_point> started;
    bool about_another = false;
    put_on_desk(taken);
    try {
        if (const Unreadable* unreadable = unreadable_of(envelope)) {
            throw DecodeError{unreadable->reason};
        }
        label = read_label(envelope.headers());
        const Handler& handler = handler_for(label.type, envelope);
        const std::shared_ptr<const void> message = decode_body(envelope.body(), handler);
        const messenger::Context context{.envelope = envelope,
                                         .type = label.type,
                                         .transport = taken.lane->station().name,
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
    const bool given_back = !put_on_desk(std::nullopt);
    if (started) {
        const auto elapsed = Clock::now() - *started;
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.handler_time.record(elapsed);
    }
    if (exception) {
        Failure failure = classify_failure(exception);
        if (about_another &&
            (failure.kind == Failure::Kind::undecodable || failure.kind == Failure::Kind::unrecoverable)) {
            failure.kind = Failure::Kind::ordinary;
        }
        settle_failed(taken, label, std::move(failure), given_back);
    } else {
        settle_handled(taken, label);
    }
}

const Handler& Shift::handler_for(std::string_view type, const Envelope& envelope) const {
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

void Shift::call(const Handler& handler, const void* message, const messenger::Context& context,
                 std::size_t depth) const {
    if (depth == worker_.middleware.size()) {
        handler.call(message, context);
    } else {
        worker_.middleware[depth](context, [&] { call(handler, message, context, depth + 1); });
    }
}

void Shift::settle_handled(const Taken& taken, const Label& label) {
    const std::string& transport = taken.lane->station().name;
    if (!taken.lane->ack(taken.envelope)) {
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

void Shift::settle_failed(const Taken& taken, const Label& label, Failure failure, bool given_back) {
    Lane& lane = *taken.lane;
    Hop hop{&lane, lane.traveller(taken.envelope, label.retry_count), std::move(failure)};
    const bool cancelled = hop.failure.kind == Failure::Kind::cancelled && stopping_.stop_requested();
    if (cancelled && lane.has_suspects() && !abandoned_.stop_requested()) { // a requeue would look like a death
        hop.step = to_suspect_queue(lane.station(), hop.message, crashes_of(taken.envelope));
    } else if (cancelled || abandoned_.stop_requested()) {
        lane.requeue(taken.envelope);
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.given_back += given_back ? 0 : 1;
        --worker_.counters.in_flight;
        return;
    } else if (const std::string& other = worker_.options.forward_unhandled_to;
               !other.empty() && hop.failure.kind != Failure::Kind::undecodable && !worker_.catch_all &&
               !handlers_.contains(label.type)) {
        hop.step = forward_to(other, hop.message);
    } else {
        hop.step = after_failure(lane.station(), hop.message, hop.failure, std::chrono::system_clock::now(),
                                 random_fraction());
    }
    courier_.take(std::move(hop));
}

} // namespace consoomer::detail::messaging
