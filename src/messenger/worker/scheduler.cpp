#include "scheduler.hpp"

#include "messenger/backends/amqp_backend.hpp"

#include <consoomer/detail/text.hpp>

#include <string>
#include <utility>

namespace consoomer::detail::messaging {

Scheduler::Scheduler(WorkerState& worker, const Handlers& handlers, const std::shared_ptr<EventCount>& events,
                     Redeliverer& redeliverer, std::stop_token abandon)
    : worker_{worker}, events_{*events}, abandon_{std::move(abandon)},
      quarantine_{worker,      sources_, events_,
                  redeliverer, abandon_, [this](MessageSource& source) { return poll(source); }} {
    for (const FailurePolicy& policy : worker.policies) {
        Subscription subscription{.ring = [events] { events->notify_one(); }, .threads = worker.options.threads};
        if (!worker.catch_all && policy.format->type_is_header()) {
            subscription.types.emplace();
            for (const auto& [type, handler] : handlers) {
                subscription.types->push_back(type);
            }
        }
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
        const auto quiet_before = quarantine_.quiet_until();
        if (auto taken = within_limit()) {
            if (slept) { // one event may stand for many messages
                events_.notify_one();
            }
            return taken;
        }
        const auto quiet = quiet_before ? quiet_before : quarantine_.quiet_until();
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
        const auto take = [this](MessageSource& suspects) { return from(suspects); };
        if (auto envelope = source.has_suspects() ? quarantine_.take_alone(source, take) : from(source)) {
            return Taken{&source, std::move(*envelope)};
        }
    }
    return std::nullopt;
}

std::optional<Envelope> Scheduler::from(MessageSource& source) {
    while (!ended() && source.held.load() < prefetch_for(worker_.options.threads)) {
        auto envelope = poll(source);
        if (!envelope || !quarantine_.must_screen(*envelope)) {
            return envelope;
        }
        quarantine_.screen(source, std::move(*envelope));
    }
    return std::nullopt;
}

void Scheduler::done(const Taken& taken) {
    if (taken.source->has_suspects()) {
        quarantine_.release(!ended());
    }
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

void Scheduler::end() {
    ended_ = true;
    events_.notify_all();
}

void Scheduler::give_back_prefetched() {
    for (MessageSource& source : sources_) {
        if (!source.has_suspects() || !quarantine_.suspend(source)) {
            source.stop(abandon_);
        }
    }
}

} // namespace consoomer::detail::messaging
