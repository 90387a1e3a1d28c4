#include "source_set.hpp"

#include "deadlines.hpp"
#include "stop_timer.hpp"

#include "messenger/backends/amqp_backend.hpp"

#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// For the last acks and requeues to reach their servers. Whatever does not is delivered again.
constexpr Duration closing_time = std::chrono::seconds{3};

void warn_of_lost_retries(const WorkerState& worker, const HandlerTable& handlers, const FailurePolicy& policy,
                          const QueueLayout& layout) {
    const Log& log = worker.bus->log();
    if (layout.can_drop_retries) {
        log.warn(in_quotes(policy.name) +
                 " has classic delay queues and x-overflow=reject-publish, so the broker drops "
                 "a retry that falls due while the queue is full; set delay.queue_type=quorum");
    }
    if ((worker.options.order_by || layout.partitioned) &&
        handlers.longest_retrying(policy.retry_strategy) >
            std::chrono::floor<std::chrono::milliseconds>(worker.options.retry_in_place_limit)) {
        log.warn("the retry delays on " + in_quotes(policy.name) +
                 " add up to more than retry_in_place_limit, so a message with a key is parked before its last retry; "
                 "shorten them, or raise that limit and the broker's consumer timeout");
    }
}

} // namespace

SourceSet::SourceSet(WorkerState& worker, const HandlerTable& handlers, const std::shared_ptr<EventCount>& events,
                     Redeliverer& redeliverer, std::stop_token abandon)
    : worker_{worker}, events_{*events}, abandon_{std::move(abandon)},
      feed_a_backlog_{worker.options.order_by || handlers.make_messages_wait() ||
                      std::ranges::any_of(worker.layouts, &QueueLayout::partitioned)},
      quarantine_{worker,      sources_, events_,
                  redeliverer, abandon_, [this](MessageSource& source) { return poll(source); }} {
    const std::size_t threads = worker.options.threads;
    // Such a worker has one source, and never waits for a time.
    const bool serves_io = threads == 1 && worker.policies.size() == 1 && worker.options.crash_limit == 0 &&
                           !feed_a_backlog_ && worker.throttles.empty();
    for (std::size_t index = 0; index < worker.policies.size(); ++index) {
        const FailurePolicy& policy = worker.policies[index];
        const QueueLayout& layout = worker.layouts[index];
        warn_of_lost_retries(worker, handlers, policy, layout);
        std::size_t prefetch = feed_a_backlog_ ? handlers.prefetch(threads, layout.queues) : prefetch_for(threads);
        if (const std::size_t limit = worker.options.message_limit; limit > 0 && limit < prefetch) {
            // A quorum queue counts each return towards its delivery limit. Any one queue may have all the messages.
            prefetch = std::min(prefetch, limit * layout.queues);
        }
        const auto throttled = worker.throttles.find(policy.name);
        Throttle* const throttle = throttled != worker.throttles.end() ? &throttled->second : nullptr;
        // What could not be taken well within a broker's consumer timeout is better left in its queue.
        if (const auto allowed =
                throttle != nullptr ? throttle->allowed_within(std::chrono::minutes{10}) : std::nullopt;
            allowed && *allowed < static_cast<double>(prefetch)) {
            prefetch = std::min(prefetch, std::max({static_cast<std::size_t>(*allowed), threads, layout.queues}));
        }
        Subscription subscription{.notify = [events] { events->notify_one(); },
                                  .threads = threads,
                                  .prefetch = feed_a_backlog_ ? prefetch : 0,
                                  .serves_io = serves_io};
        if (!worker.catch_all && policy.format->backend_can_read_type()) {
            subscription.types.emplace();
            for (const auto& [type, handler] : handlers.typed()) {
                subscription.types->push_back(type);
            }
        }
        const bool ordered = feed_a_backlog_ && (worker.options.order_by || layout.single_active_consumer);
        for (const std::string_view suffix : {suspect_suffix, std::string_view{}}) {
            if (suffix.empty() || worker.options.crash_limit > 0) {
                subscription.suffix = suffix;
                const auto open = [&worker, &policy, prefetch, suffix] {
                    return worker.bus->transports().open(policy.name, prefetch, suffix);
                };
                sources_.emplace_back(policy, MessageSource::Settings{.subscription = subscription,
                                                                      .open = open,
                                                                      .rank = sources_.size(),
                                                                      .partitioned = layout.partitioned,
                                                                      .is_amqp = layout.is_amqp,
                                                                      .returns_by_closing = ordered && suffix.empty(),
                                                                      .throttle = throttle});
            }
        }
    }
    {
        const std::lock_guard lock{worker.mutex};
        follow_pauses();
    }
    for (MessageSource& source : sources_) {
        if (!source.withdrawn()) {
            source.phase = MessageSource::Phase::consuming;
            source.start();
        }
    }
}

bool SourceSet::take(std::vector<Job>& jobs, std::optional<Clock::time_point>& due) {
    for (MessageSource& source : sources_) {
        const auto take_suspect = [this, &due](MessageSource& suspects) { return from(suspects, due); };
        if (auto envelope = source.has_suspects() ? quarantine_.take_alone(source, take_suspect) : from(source, due)) {
            jobs.push_back({&source, std::move(*envelope)});
            return true;
        }
    }
    return false;
}

std::optional<Envelope> SourceSet::from(MessageSource& source, std::optional<Clock::time_point>& due) {
    Throttle* const throttle = source.settings().throttle;
    while (!source.withdrawn() && source.held.load() < prefetch_for(worker_.options.threads)) {
        std::optional<Clock::time_point> until;
        auto envelope =
            throttle != nullptr ? throttle->admit(worker_.clock, until, [&] { return poll(source); }) : poll(source);
        due = earlier_of(due, until);
        if (!envelope || !quarantine_.must_screen(*envelope)) {
            return envelope;
        }
        quarantine_.screen(source, std::move(*envelope));
    }
    return std::nullopt;
}

std::optional<Envelope> SourceSet::poll(MessageSource& source) {
    try {
        auto envelope = source.poll();
        if (envelope) {
            const std::lock_guard lock{worker_.counters_mutex};
            ++worker_.counters.in_flight;
        }
        return envelope;
    } catch (const Error& error) {
        const std::string problem = "cannot receive from " + in_quotes(source.policy().name);
        if (!error.retryable() && !source.withdrawn()) {
            worker_.bus->log().error(problem + ", so the worker stops: " + error.what());
            throw;
        }
        worker_.bus->log().warn(problem + " for now: " + error.what());
        events_.notify_one(); // the next poll starts the next attempt
        return std::nullopt;
    }
}

void SourceSet::wait(std::uint64_t seen, std::optional<Clock::time_point> until) {
    if (const IoWait io_wait = until || sources_.empty() ? IoWait{} : sources_.front().io_wait()) {
        io_wait(events_.stop_at_next(seen));
    } else {
        events_.wait(seen, until);
    }
}

void SourceSet::done(const Job& job) {
    if (job.source->has_suspects()) {
        quarantine_.release();
    }
}

void SourceSet::give_back(const Job& job) {
    MessageSource& source = *job.source;
    if (source.has_suspects() && !abandon_.stop_requested() && source.holds(job.envelope)) {
        quarantine_.screen(source, job.envelope); // a requeue would look like a death
        return;
    }
    source.requeue(job.envelope);
    const std::lock_guard lock{worker_.counters_mutex};
    ++worker_.counters.given_back;
    --worker_.counters.in_flight;
}

void SourceSet::follow_pauses() {
    for (MessageSource& source : sources_) {
        if (worker_.paused.contains(source.policy().name)) {
            source.pause();
        } else {
            source.resume();
        }
    }
}

void SourceSet::stop(MessageSource& source) {
    if (source.settings().returns_by_closing) {
        source.phase = MessageSource::Phase::finishing;
        return;
    }
    source.phase = MessageSource::Phase::stopped;
    if (!source.has_suspects() || !quarantine_.suspend(source)) {
        source.stop(abandon_);
    }
}

bool SourceSet::restore(MessageSource& source) {
    if (source.phase == MessageSource::Phase::finishing) {
        if (source.scheduled.load() > 0 || source.held.load() > 0) {
            return false;
        }
        close(std::array{&source});
        source.reopen();
        source.phase = MessageSource::Phase::stopped;
    }
    if (source.try_to_restore()) {
        source.phase = MessageSource::Phase::consuming;
        source.start();
        events_.notify_all();
    }
    return true;
}

void SourceSet::close_all() {
    std::vector<MessageSource*> open;
    for (MessageSource& source : sources_) {
        open.push_back(&source);
    }
    close(open);
}

void SourceSet::close(std::span<MessageSource* const> sources) {
    std::stop_source begun;
    begun.request_stop();
    const std::stop_source overdue;
    const StoppableThread deadline = stop_timer(worker_.bus->log(), overdue, begun.get_token(), closing_time);
    for (MessageSource* source : sources) {
        try {
            source->close(overdue.get_token());
        } catch (const Error& error) {
            worker_.bus->log().warn("while closing " + in_quotes(source->policy().name) + ": " + error.what());
        }
    }
}

} // namespace consoomer::detail::messaging
