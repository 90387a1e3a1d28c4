// What the processor does with a message after its call.
#include "message_processor.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

namespace consoomer::detail::messaging {

void MessageProcessor::fail_overdue(std::span<const Job> jobs, Duration timeout) {
    if (jobs.size() != 1) {
        try_singly(jobs);
        return;
    }
    const Job& job = jobs.front();
    settle_failed(job, job.source->format().read(job.envelope),
                  classify_failure(std::make_exception_ptr(timeout_error(timeout))), Settler::watchdog);
}

void MessageProcessor::try_singly(std::span<const Job> jobs) {
    for (Job job : jobs) {
        job.alone = true;
        scheduler_.put_back(std::move(job));
    }
}

void MessageProcessor::settle_handled(const Job& job, const MessageInfo& info) {
    const std::string& transport = job.source->policy().name;
    if (Throttle* throttle = job.source->settings().throttle) {
        throttle->record_success();
    }
    if (!job.source->ack(job.envelope)) {
        worker_.bus->log().warn(message_name(info.type, transport) +
                                " was handled, but could not be acked, because its connection or claim was lost; it "
                                "may be delivered again");
    }
    if (info.holds_php_lock && !worker_.warned_of_php_lock.exchange(true)) {
        worker_.bus->log().warn(message_name(info.type, transport) +
                                " has a DeduplicateStamp, whose lock only PHP can release; until its ttl ends, PHP "
                                "drops new messages with the same key. This warning is not repeated");
    }
    {
        const std::lock_guard lock{worker_.counters_mutex};
        ++worker_.counters.handled;
        --worker_.counters.in_flight;
    }
    if (!worker_.on_handled.empty()) {
        worker_.announce(worker_.on_handled, {.envelope = job.envelope,
                                              .type = std::string{info.type.text()},
                                              .transport = transport,
                                              .retry_count = info.retry_count + job.retries});
    }
    scheduler_.finish(job);
}

void MessageProcessor::settle_failed(const Job& job, const MessageInfo& info, HandlerFailure failure, Settler settler) {
    MessageSource& source = *job.source;
    const FailurePolicy& policy = source.policy();
    const HandlerTable::Entry& entry = handlers_.find(info.type);
    const auto& own_strategy = entry.policy->options.retry;
    const messenger::RetryStrategy& strategy = own_strategy ? *own_strategy : policy.retry_strategy;
    const WallTime now = std::chrono::system_clock::now();
    if (Throttle* throttle = source.settings().throttle;
        throttle != nullptr && entry.handler != nullptr && !is_rejected_redelivery(job)) {
        if (const auto pause = throttle->record_failure(failure, worker_.clock.now(), random_fraction())) {
            worker_.bus->log().warn("the messages of " + in_quotes(policy.name) +
                                    " keep failing, so it cools down for " + std::to_string(pause->count()) + " ms");
        }
    }
    PendingRedelivery pending{&source, source.failed_message(job.envelope, info.retry_count + job.retries),
                              std::move(failure)};
    const bool cancelled = pending.failure.kind == HandlerFailure::Kind::cancelled &&
                           (stopping_.stop_requested() || run_token_.stop_requested());
    const bool too_late = abandoned_.stop_requested() || settler == Settler::stop;
    if (cancelled && source.has_suspects() && !too_late) { // a requeue would look like a death
        pending.step = to_suspect_queue(policy, pending.message, crashes_of(job.envelope));
    } else if (cancelled || too_late) {
        source.requeue(job.envelope);
        {
            const std::lock_guard lock{worker_.counters_mutex};
            worker_.counters.given_back += settler == Settler::stop ? 0 : 1;
            --worker_.counters.in_flight;
        }
        scheduler_.finish(job);
        return;
    } else if (const std::string& other = worker_.options.forward_unhandled_to;
               !other.empty() && pending.failure.kind != HandlerFailure::Kind::undecodable &&
               entry.handler == nullptr) {
        pending.step = forward_to(policy, other, worker_.bus->transports().format(other), pending.message);
    } else if (!job.key) {
        pending.step = after_failure(policy, strategy, pending.message, pending.failure, now, random_fraction());
    } else {
        if (const auto delay = retry_delay(strategy, pending.message.retry_count, pending.failure, random_fraction())) {
            if (settler == Settler::own_thread && retry_in_place(job, info, pending.failure, *delay)) {
                return;
            }
            pending.failure.details.message = clipped_text(pending.failure.details.message, longest_error_text / 2) +
                                              "; another attempt would pass the worker's retry_in_place_limit";
        }
        pending.step = give_up(policy, pending.message, pending.failure, now);
    }
    if (settler == Settler::watchdog) {
        redeliverer_.hand_over(std::move(pending));
    } else {
        redeliverer_.take(std::move(pending));
    }
    scheduler_.finish(job);
}

/// False if that would keep the message from its broker for too long.
bool MessageProcessor::retry_in_place(const Job& job, const MessageInfo& info, const HandlerFailure& failure,
                                      std::chrono::milliseconds delay) {
    const Clock::time_point due = deadline_after(delay, worker_.clock.now());
    if (due > deadline_after(worker_.options.retry_in_place_limit, job.arrived)) {
        return false;
    }
    const bool deferred = failure.kind == HandlerFailure::Kind::deferred;
    const std::string& transport = job.source->policy().name;
    const std::size_t retry_count = info.retry_count + job.retries;
    if (!deferred) {
        worker_.bus->log().warn(
            message_name(info.type, transport) + " failed; retry " + std::to_string(retry_count + 1) + " is in " +
            std::to_string(delay.count()) +
            " ms, and later messages with its key wait: " + clipped_text(failure.details.message, 500));
        worker_.announce(worker_.on_retried, {.envelope = job.envelope,
                                              .type = std::string{info.type.text()},
                                              .transport = transport,
                                              .retry_count = retry_count,
                                              .failure = failure.exception,
                                              .error = failure.details.message,
                                              .delay = delay});
    }
    Job again = job;
    again.retries += deferred ? 0 : 1;
    again.not_before = due;
    again.alone = true;
    scheduler_.put_back(std::move(again));
    const std::lock_guard lock{worker_.counters_mutex};
    ++(deferred ? worker_.counters.deferred : worker_.counters.retried);
    return true;
}

} // namespace consoomer::detail::messaging
