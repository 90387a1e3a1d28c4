#include "worker_run.hpp"

#include "deadlines.hpp"
#include "stop_timer.hpp"

#include "platform/resident_memory.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <iterator>
#include <utility>

namespace consoomer::detail::messaging {

using messenger::StopReason;
using namespace std::chrono_literals;

namespace {

/// For handlers to end once they are abandoned.
constexpr Duration abandon_grace = 1s;
constexpr Duration memory_check_interval = 100ms;
/// While a paused source waits for its last messages to be settled.
constexpr Duration pause_check_interval = 20ms;

std::size_t memory_in_use() {
    if (const auto bytes = platform::resident_bytes()) {
        return *bytes;
    }
    throw InvalidArgument{"memory_limit needs the process's resident memory, which cannot be read here"};
}

} // namespace

WorkerRun::WorkerRun(WorkerState& worker)
    : worker_{worker}, handlers_{worker},
      redeliverer_{worker, *work_events_, abandoned_.get_token(),
                   [this](std::exception_ptr error) { fail_with(std::move(error)); }},
      sources_{worker, handlers_, work_events_, redeliverer_, abandoned_.get_token()},
      scheduler_{worker, handlers_, sources_, *work_events_},
      processor_{worker, handlers_, scheduler_, redeliverer_, stopping_.get_token(), abandoned_.get_token()},
      pool_{worker, supervisor_events_, [this](HandlerSlot& slot) { work(slot, true); }},
      watchdog_{worker, pool_, processor_, [this] {
                    work_events_->notify_one();
                    supervisor_events_.notify_all();
                }} {
    if (!worker.clock.is_real() &&
        (sources_.feed_a_backlog() || handlers_.shortest_timeout() || !worker.throttles.empty())) {
        follow_test_clock();
    }
}

void WorkerRun::follow_test_clock() {
    const auto advanced = [this] {
        or_fail([this] { watchdog_.check(); });
        work_events_->notify_all();
    };
    test_clock_.emplace(worker_.bus->transports().memory(), advanced,
                        [this] { return scheduler_.next_due_after(worker_.clock.now()); });
}

messenger::RunResult WorkerRun::run(const std::stop_token& stop) {
    processor_.set_run_token(stop);
    const std::stop_callback on_stop{stop, [this] { begin_to_stop(StopReason::requested); }};
    const Log& log = worker_.bus->log();
    {
        const StoppableThread deadline =
            stop_timer(log, abandoned_, stopping_.get_token(), worker_.options.shutdown_timeout);
        const std::stop_callback on_abandoned{abandoned_.get_token(), [this] { supervisor_events_.notify_all(); }};
        std::optional<StoppableThread> redeliverer;
        std::optional<StoppableThread> rights;
        std::optional<StoppableThread> watchdog;
        try {
            redeliverer.emplace("consoomer-held", log, [this](const std::stop_token& done) {
                or_fail([&] { redeliverer_.keep_trying(done); });
            });
            if (!worker_.sends_to_queues_of.empty()) {
                rights.emplace("consoomer-check", log,
                               [this](const std::stop_token& done) { or_fail([&] { check_rights(done); }); });
            }
            if (handlers_.shortest_timeout() && worker_.clock.is_real()) {
                watchdog.emplace("consoomer-watch", log, [this](const std::stop_token& done) {
                    or_fail([&] { watchdog_.watch(*handlers_.shortest_timeout(), done); });
                });
            }
            pool_.start();
            supervise();
        } catch (...) {
            fail_with(std::current_exception());
            or_fail([this] { scheduler_.tend_sources(); });
        }
        rights.reset();
        wait_for_threads();
        watchdog.reset();
        test_clock_.reset();
        redeliverer.reset();
        or_fail([this] { redeliverer_.finish(); });
    }
    finish();
    const std::lock_guard lock{mutex_};
    return {.reason = reason_.value_or(StopReason::requested), .still_running = pool_.at_work()};
}

void WorkerRun::check_rights(const std::stop_token& stop) {
    for (const std::string& name : worker_.sends_to_queues_of) {
        worker_.bus->transports().sender(name)->check_right_to_send_to_queues(stop);
    }
}

std::size_t WorkerRun::drain() {
    stays_open_ = false;
    or_fail([this] { scheduler_.tend_sources(); });
    const std::size_t taken = work(pool_.callers_slot(), false);
    if (!scheduler_.ended() && scheduler_.waiting() > 0) {
        redeliverer_.try_held();
        stays_open_ = true;
    } else {
        end_drain();
    }
    return taken;
}

void WorkerRun::end_drain() {
    stays_open_ = false;
    test_clock_.reset();
    scheduler_.end();
    scheduler_.tend_sources();
    redeliverer_.finish();
    finish();
}

/// Watches the limits, pauses and stuck threads until it is time to stop. The last messages within a message limit get
/// all the time they need.
void WorkerRun::supervise() {
    const messenger::WorkerOptions& options = worker_.options;
    const auto time_up = deadline_after(options.time_limit > Duration::zero() ? options.time_limit : longest_wait);
    for (;;) {
        const std::uint64_t seen = supervisor_events_.count();
        if (scheduler_.limit_reached() && pool_.is_done()) {
            begin_to_stop(StopReason::message_limit);
        } else if (Clock::now() >= time_up) {
            begin_to_stop(StopReason::time_limit);
        } else if (options.memory_limit > 0 && memory_in_use() > options.memory_limit) {
            begin_to_stop(StopReason::memory_limit);
        }
        const bool stopping = stopping_.stop_requested();
        const bool tended = scheduler_.tend_sources();
        if (stopping) {
            return;
        }
        auto until = earlier_of(time_up, scheduler_.ended() ? std::nullopt : pool_.replace_stuck());
        if (!tended || options.memory_limit > 0) {
            until = earlier_of(until, deadline_after(tended ? memory_check_interval : pause_check_interval));
        }
        supervisor_events_.wait(seen, until);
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

void WorkerRun::follow_pauses() {
    sources_.follow_pauses();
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

/// Until every handler has ended or is abandoned, by its own timeout or the run's, and then for a last moment.
void WorkerRun::wait_for_threads() {
    std::optional<Clock::time_point> deadline;
    for (;;) {
        const std::uint64_t seen = supervisor_events_.count();
        if (pool_.at_work() == 0) {
            return;
        }
        if (!abandoned_.stop_requested() && !pool_.is_done()) {
            deadline.reset(); // a stuck handler has ended after all, and its message is being settled
        } else if (!deadline) {
            deadline = deadline_after(abandon_grace);
        } else if (Clock::now() >= *deadline) {
            return;
        }
        supervisor_events_.wait(seen, deadline);
    }
}

void WorkerRun::give_back_unfinished() {
    std::vector<Job> unfinished;
    pool_.for_each_slot(
        [&unfinished](HandlerSlot& slot) { std::ranges::move(slot.take_at_stop(), std::back_inserter(unfinished)); });
    for (const Job& job : unfinished) {
        worker_.bus->log().warn("a handler on " + in_quotes(job.source->policy().name) +
                                " outlasted the shutdown_timeout or its own timeout, so its message is given back");
        job.source->requeue(job.envelope);
        const std::lock_guard counting{worker_.counters_mutex};
        ++worker_.counters.given_back;
    }
}

void WorkerRun::finish() {
    or_fail([this] { give_back_unfinished(); });
    or_fail([this] { sources_.close_all(); });
    if (pool_.at_work() == 0) { // what an exception dropped has gone back with its envelope
        const std::lock_guard lock{worker_.counters_mutex};
        worker_.counters.given_back += std::exchange(worker_.counters.in_flight, 0);
        worker_.counters.held = 0;
    }
    if (const std::lock_guard lock{mutex_}; error_) {
        std::rethrow_exception(error_);
    }
}

/// Without `wait` it is the run's only thread, and does the others' work too.
std::size_t WorkerRun::work(HandlerSlot& slot, bool wait) {
    std::size_t count = 0;
    try {
        while (!slot.retired() && scheduler_.next(slot.jobs, wait)) {
            if (scheduler_.limit_reached()) {
                supervisor_events_.notify_all();
            }
            count += processor_.process(slot);
            if (!wait) {
                redeliverer_.take_handed_over();
                scheduler_.tend_sources();
            }
        }
    } catch (...) {
        fail_with(std::current_exception());
    }
    slot.jobs.clear();
    work_events_->notify_one(); // a retired thread may have freed its key
    return count;
}

} // namespace consoomer::detail::messaging
