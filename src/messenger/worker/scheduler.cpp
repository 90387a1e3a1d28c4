#include "scheduler.hpp"

#include "deadlines.hpp"

#include <utility>

namespace consoomer::detail::messaging {

namespace {

std::uint64_t generation_of(const Job& job) {
    return job.envelope.stamp<ReceivedStamp>()->generation;
}

} // namespace

Scheduler::Scheduler(WorkerState& worker, const HandlerTable& handlers, SourceSet& sources, EventCount& events)
    : worker_{worker}, handlers_{handlers}, sources_{sources}, events_{events} {
    if (sources.feed_a_backlog()) {
        backlog_.emplace(handlers.groups());
    }
}

bool Scheduler::next(std::vector<Job>& call, bool wait) {
    call.clear();
    for (bool slept = false;; slept = true) {
        const std::uint64_t seen = events_.count();
        if (ended()) {
            return false;
        }
        const auto quiet_before = sources_.quiet_until();
        std::optional<Clock::time_point> due;
        if (backlog_ ? through_backlog(call, due) : from_sources(call, due)) {
            if (slept || due) { // one event may stand for many messages, and someone must watch the time
                events_.notify_one();
            }
            return true;
        }
        const auto quiet = quiet_before ? quiet_before : sources_.quiet_until();
        if (!wait && !quiet) {
            return false;
        }
        sources_.wait(seen, worker_.clock.is_real() ? earlier_of(quiet, due) : quiet);
    }
}

bool Scheduler::from_sources(std::vector<Job>& call, std::optional<Clock::time_point>& due) {
    if (worker_.options.message_limit == 0) {
        return sources_.take(call, due);
    }
    // A thread that is turned away need not be woken: the one that has the reservation sees the same events.
    std::size_t reserved = reserved_.load();
    do {
        if (reserved == worker_.options.message_limit) {
            return false;
        }
    } while (!reserved_.compare_exchange_weak(reserved, reserved + 1));
    const bool found = sources_.take(call, due);
    if (!found) {
        --reserved_;
    } else if (++taken_ == worker_.options.message_limit) {
        limit_reached_ = true;
        end();
    }
    return found;
}

bool Scheduler::through_backlog(std::vector<Job>& call, std::optional<Clock::time_point>& due) {
    std::unique_lock intake{intake_mutex_, std::try_to_lock};
    if (!intake.owns_lock()) {
        if (from_backlog(call, due)) {
            return true;
        }
        intake.lock(); // its holder may have looked before the message came that we were woken for
    }
    std::optional<Clock::time_point> throttled_until;
    fill_backlog(throttled_until);
    intake.unlock();
    const bool found = from_backlog(call, due);
    due = earlier_of(due, throttled_until);
    return found;
}

/// It takes all that is at hand, so that a batch with no linger is as full as it can be.
void Scheduler::fill_backlog(std::optional<Clock::time_point>& due) {
    const std::size_t limit = worker_.options.message_limit;
    try {
        while ((limit == 0 || taken_.load() + arrivals_.size() < limit) && sources_.take(arrivals_, due)) {
            classify(arrivals_.back());
        }
    } catch (...) {
        add_to_backlog(arrivals_); // from where the stop gives them back
        throw;
    }
    add_to_backlog(arrivals_);
}

void Scheduler::classify(Job& job) const {
    const MessageSource& source = *job.source;
    job.rank = source.settings().rank;
    job.alone = source.has_suspects();
    if (unreadable_of(job.envelope) != nullptr) {
        return;
    }
    try {
        if (worker_.options.order_by) {
            job.key = worker_.options.order_by(job.envelope);
        } else if (source.settings().partitioned) {
            job.key = job.envelope.stamp<ReceivedStamp>()->routing_key;
        }
    } catch (...) {
        job.key_error = std::current_exception();
        return;
    }
    if (handlers_.make_messages_wait()) {
        job.group = handlers_.find(source.format().type_of(job.envelope)).group;
    }
}

void Scheduler::add_to_backlog(std::vector<Job>& arrivals) {
    if (arrivals.empty()) {
        return;
    }
    const Clock::time_point now = worker_.clock.now();
    std::vector<Job> stale;
    {
        const std::lock_guard lock{backlog_mutex_};
        bool channel_changed = false;
        for (Job& job : std::exchange(arrivals, {})) {
            channel_changed = channel_changed || job.source->generation != generation_of(job);
            job.source->generation = generation_of(job);
            job.arrived = now;
            ++job.source->scheduled;
            ++taken_;
            backlog_->add(std::move(job));
        }
        if (channel_changed) { // the broker has taken back what came on the old one, and sends it again
            stale = backlog_->remove_if([](const Job& job) { return generation_of(job) != job.source->generation; });
        }
    }
    for (const Job& job : stale) {
        give_back(job);
        forget(job);
    }
}

bool Scheduler::from_backlog(std::vector<Job>& call, std::optional<Clock::time_point>& due) {
    const std::size_t limit = worker_.options.message_limit;
    while (call.empty() && !ended()) {
        {
            const std::lock_guard lock{backlog_mutex_};
            backlog_->expect_more(limit == 0 || taken_.load() < limit);
            const bool found = backlog_->take(worker_.clock.now(), call);
            due = backlog_->next_due();
            if (!found) {
                return false;
            }
        }
        const std::size_t group = call.front().group;
        std::erase_if(call, [this](const Job& job) {
            if (!job.source->withdrawn() && job.source->holds(job.envelope)) {
                return false;
            }
            give_back(job);
            finish(job);
            return true;
        });
        if (call.empty()) {
            end_call(group);
        }
    }
    return !call.empty();
}

void Scheduler::end_call(std::size_t group) {
    if (handlers_.groups()[group]->options.max_concurrency == 0) {
        return;
    }
    {
        const std::lock_guard lock{backlog_mutex_};
        backlog_->end_call(group);
    }
    events_.notify_one();
}

void Scheduler::finish(const Job& job) {
    if (!backlog_) {
        sources_.done(job);
        return;
    }
    {
        const std::lock_guard lock{backlog_mutex_};
        backlog_->finish(job);
    }
    forget(job);
}

void Scheduler::put_back(Job job) {
    if (job.source->holds(job.envelope)) {
        const std::lock_guard lock{backlog_mutex_};
        if (!job.source->withdrawn()) { // under the lock, or it could slip in after its source's jobs were removed
            backlog_->put_back(std::move(job));
            events_.notify_one();
            return;
        }
    }
    give_back(job);
    finish(job);
}

/// It no longer counts towards the message limit, since it may come again.
void Scheduler::give_back(const Job& job) {
    --taken_;
    sources_.give_back(job);
}

/// For a job that has left the backlog.
void Scheduler::forget(const Job& job) {
    sources_.done(job);
    --job.source->scheduled;
    if (const std::size_t limit = worker_.options.message_limit; limit > 0) {
        const std::lock_guard lock{backlog_mutex_};
        if (taken_.load() == limit && backlog_->idle()) {
            limit_reached_ = true;
            end();
        }
    }
}

void Scheduler::end() {
    ended_ = true;
    for (MessageSource& source : sources_.all()) {
        source.end();
    }
    events_.notify_all();
}

// A broker would send requeued messages straight back to a consumer that has not stopped. A stopped SQL backend
// would commit each requeue by itself.
void Scheduler::withdraw(MessageSource& source) {
    const bool stops_first = source.settings().is_amqp || source.has_suspects();
    if (stops_first) {
        sources_.stop(source);
    }
    std::vector<Job> waiting;
    if (backlog_) {
        const std::lock_guard intake{intake_mutex_};
        const std::lock_guard lock{backlog_mutex_};
        waiting = backlog_->remove_if([&source](const Job& job) { return job.source == &source; });
    }
    for (const Job& job : waiting) {
        give_back(job);
        forget(job);
    }
    if (!stops_first) {
        sources_.stop(source);
    }
    events_.notify_one(); // another source's job may have waited behind them
}

bool Scheduler::tend_sources() {
    bool settled = true;
    for (MessageSource& source : sources_.all()) {
        if (!source.withdrawn()) {
            continue;
        }
        if (source.phase == MessageSource::Phase::consuming) {
            withdraw(source);
        }
        if (!ended() && !sources_.restore(source)) {
            settled = false;
        }
    }
    return settled;
}

std::size_t Scheduler::waiting() const {
    const std::lock_guard lock{backlog_mutex_};
    return backlog_ ? backlog_->waiting() : 0;
}

std::optional<Clock::time_point> Scheduler::next_due_after(Clock::time_point now) const {
    std::optional<Clock::time_point> first;
    for (const auto& [name, throttle] : worker_.throttles) {
        if (const Clock::time_point time = throttle.free_at(); time > now) {
            first = earlier_of(first, time);
        }
    }
    const std::lock_guard lock{backlog_mutex_};
    return earlier_of(first, backlog_ ? backlog_->next_due_after(now) : std::nullopt);
}

} // namespace consoomer::detail::messaging
