#include "scheduler.hpp"

#include "messenger/backends/amqp_backend.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

#include <string>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

namespace {

/// Acks travel in the background. A suspect waits this long after the last one, so that its crash does not undo them.
constexpr std::chrono::milliseconds ack_time{100};

} // namespace

Scheduler::Scheduler(WorkerState& worker, const Handlers& handlers, EventCount& events, Redeliverer& redeliverer,
                     std::stop_token abandon)
    : worker_{worker}, events_{events}, redeliverer_{redeliverer}, abandon_{std::move(abandon)} {
    Subscription subscription{.ring = [&events] { events.notify_one(); }, .threads = worker.options.threads};
    if (!worker.catch_all) {
        subscription.types.emplace();
        for (const auto& [type, handler] : handlers) {
            subscription.types->push_back(type);
        }
    }
    for (const FailurePolicy& policy : worker.policies) {
        for (const std::string_view suffix : {suspect_suffix, std::string_view{}}) {
            if (suffix.empty() || worker.options.crash_limit > 0) {
                subscription.suffix = suffix;
                sources_.emplace_back(policy, worker.bus->transports().open(policy.name, subscription.threads, suffix),
                                      subscription);
            }
        }
    }
    for (MessageSource& source : sources_) {
        source.start();
    }
}

std::optional<Taken> Scheduler::next(bool wait) {
    for (bool slept = false;; slept = true) {
        const std::uint64_t seen = events_.count();
        if (ended()) {
            return std::nullopt;
        }
        const auto quiet_before = quiet_until();
        if (auto taken = within_limit()) {
            if (slept) { // one event may stand for many messages
                events_.notify_one();
            }
            return taken;
        }
        const auto quiet = quiet_before ? quiet_before : quiet_until();
        if (!wait && !quiet) {
            return std::nullopt;
        }
        events_.wait(seen, quiet);
    }
}

std::optional<Taken> Scheduler::within_limit() {
    if (worker_.options.message_limit == 0) {
        return by_priority();
    }
    // A thread that is turned away need not be woken: the one that has the reservation sees the same events.
    std::size_t reserved = reserved_.load();
    do {
        if (reserved == worker_.options.message_limit) {
            return std::nullopt;
        }
    } while (!reserved_.compare_exchange_weak(reserved, reserved + 1));
    auto taken = by_priority();
    if (!taken) {
        --reserved_;
    } else if (++taken_ == worker_.options.message_limit) {
        limit_reached_ = true;
        end();
    }
    return taken;
}

std::optional<Taken> Scheduler::by_priority() {
    for (MessageSource& source : sources_) {
        if (auto envelope = source.has_suspects() ? from_suspects(source) : from(source)) {
            return Taken{&source, std::move(*envelope)};
        }
    }
    return std::nullopt;
}

std::optional<Envelope> Scheduler::from(MessageSource& source) {
    while (!ended() && source.held.load() < prefetch_for(worker_.options.threads)) {
        auto envelope = poll(source);
        if (!envelope || worker_.options.crash_limit == 0 || !envelope->stamp<ReceivedStamp>()->redelivered ||
            unreadable_of(*envelope) != nullptr) {
            return envelope;
        }
        screen(source, std::move(*envelope));
    }
    return std::nullopt;
}

/// A death counts against every suspect that the process holds, so before one is handled the others are suspended.
std::optional<Envelope> Scheduler::from_suspects(MessageSource& source) {
    if (quiet_until()) {
        return std::nullopt;
    }
    const std::uint64_t seen = events_.count();
    if (suspect_out_.exchange(true)) {
        return std::nullopt;
    }
    auto envelope = from(source);
    if (!envelope) {
        suspect_out_ = false;
        if (events_.count() != seen) { // another thread may have been turned away meanwhile
            events_.notify_one();
        }
        return std::nullopt;
    }
    for (MessageSource& other : sources_) {
        if (other.has_suspects() && suspend(other)) {
            suspended_.push_back(&other);
        }
    }
    if (const auto quiet = quiet_until()) {
        sleep_unless_stopped(std::chrono::ceil<Duration>(*quiet - Clock::now()), abandon_);
    }
    return envelope;
}

void Scheduler::done(const Taken& taken) {
    if (!taken.source->has_suspects()) {
        return;
    }
    for (MessageSource* source : std::exchange(suspended_, {})) {
        if (!ended()) {
            source->start();
        }
    }
    suspect_out_ = false;
    events_.notify_one();
}

std::optional<Envelope> Scheduler::poll(MessageSource& source) {
    try {
        auto envelope = source.poll();
        if (envelope) {
            const std::lock_guard lock{worker_.counters_mutex};
            ++worker_.counters.in_flight;
        }
        return envelope;
    } catch (const Error& error) {
        const std::string problem = "cannot receive from " + in_quotes(source.policy().name);
        if (!error.retryable() && !ended()) {
            worker_.bus->log().error(problem + ", so the worker stops: " + error.what());
            throw;
        }
        worker_.bus->log().warn(problem + " for now: " + error.what());
        events_.notify_one(); // the next poll starts the next attempt
        return std::nullopt;
    }
}

/// Sends a message to the back of its suspect queue, or parks it if it has seen too many deaths.
void Scheduler::screen(MessageSource& source, Envelope envelope) {
    const std::size_t crashes = source.has_suspects() ? crashes_of(envelope) : 0;
    const std::size_t retry_count = messenger::history_of(envelope).retry_count;
    PendingRedelivery pending{.source = &source, .message = source.failed_message(std::move(envelope), retry_count)};
    if (crashes < worker_.options.crash_limit) {
        pending.step = to_suspect_queue(source.policy(), pending.message, crashes);
    } else {
        pending.failure = classify_failure(std::make_exception_ptr(messenger::Unrecoverable{
            "the worker died " + std::to_string(crashes) + " times while it had this message (crash_limit)"}));
        pending.step = give_up(source.policy(), pending.message, pending.failure, std::chrono::system_clock::now());
    }
    redeliverer_.take(std::move(pending));
    last_screened_ = Clock::now();
}

/// Stops a suspect source that holds messages, and returns them by a send, since a requeue would look like a death.
bool Scheduler::suspend(MessageSource& source) {
    std::vector<Envelope> fetched;
    while (auto envelope = poll(source)) {
        fetched.push_back(std::move(*envelope));
    }
    if (!fetched.empty()) {
        source.stop(abandon_);
    }
    for (const Envelope& envelope : fetched) {
        screen(source, envelope);
    }
    return !fetched.empty();
}

std::optional<Clock::time_point> Scheduler::quiet_until() const {
    if (worker_.options.crash_limit == 0) {
        return std::nullopt;
    }
    const Clock::time_point until = last_screened_.load() + ack_time;
    return until > Clock::now() ? std::optional{until} : std::nullopt;
}

void Scheduler::end() {
    ended_ = true;
    events_.notify_all();
}

void Scheduler::give_back_prefetched() {
    for (MessageSource& source : sources_) {
        if (!source.has_suspects() || !suspend(source)) {
            source.stop(abandon_);
        }
    }
}

} // namespace consoomer::detail::messaging
