#include "redeliverer.hpp"

#include "messenger/backends/amqp_backend.hpp"

#include "common/waiting.hpp"
#include <consoomer/detail/protocol/claim_check.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

#include <bit>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// For a queue that is being made again, or a right that is being granted, before a refusal counts as final.
constexpr Duration refusal_grace = std::chrono::seconds{3};

/// The transport could not keep a large body in a temporary file, so only its queue has it.
class BodyNotKept : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

std::string loaded_body(const Unreadable& unreadable) {
    try {
        return unreadable.load_body();
    } catch (const Error& error) {
        if (error.retryable()) {
            throw;
        }
        throw BodyNotKept{error.what()};
    }
}

std::string destination_of(const Step& step) {
    return step.transport + '\n' + step.side_queue + '\n' + std::to_string(static_cast<int>(step.kind));
}

bool is_permanent(const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    return ours != nullptr && !ours->retryable() && dynamic_cast<const Cancelled*>(ours) == nullptr;
}

/// A full queue gets room only if this worker goes on, which it cannot while it holds what that queue refuses.
bool own_queue_is_full(const Step& step, const std::exception& error) {
    const bool comes_back = step.kind == Step::Kind::retry || step.kind == Step::Kind::defer;
    return comes_back && step.delay.count() == 0 && dynamic_cast<const Nacked*>(&error) != nullptr;
}

std::string named(const PendingRedelivery& pending) {
    return message_name(pending.source->format().type_of(pending.message.envelope), pending.source->policy().name);
}

void log_arrival(const Log& log, const PendingRedelivery& pending) {
    const Step& step = pending.step;
    const std::string reason = clipped_text(pending.failure.details.message, 500);
    switch (step.kind) {
    case Step::Kind::retry:
        log.warn(named(pending) + " failed; retry " + std::to_string(pending.message.retry_count + 1) + " is in " +
                 std::to_string(step.delay.count()) + " ms: " + reason);
        break;
    case Step::Kind::park:
        log.error(named(pending) + (step.undecodable ? " cannot be decoded" : " failed for good") + ", and is now in " +
                  (step.side_queue.empty() ? "" : "queue " + in_quotes(step.side_queue) + " of ") +
                  in_quotes(step.transport) + ": " + reason);
        break;
    case Step::Kind::reject:
        log.error(named(pending) + " failed for good and is rejected, since there is no failure_transport: " + reason);
        break;
    case Step::Kind::forward:
        log.debug(named(pending) + " has no handler here, and went to " + in_quotes(step.transport));
        break;
    case Step::Kind::defer:
        log.debug(named(pending) + " is deferred by " + std::to_string(step.delay.count()) + " ms");
        break;
    case Step::Kind::suspect:
        log.info(named(pending) + " was delivered before, and went to the suspect queue");
        break;
    }
}

void count(messenger::WorkerMetrics& counters, const Step& step) {
    counters.retried += step.kind == Step::Kind::retry ? 1 : 0;
    counters.parked += step.kind == Step::Kind::park ? 1 : 0;
    counters.rejected += step.kind == Step::Kind::reject ? 1 : 0;
    counters.forwarded += step.kind == Step::Kind::forward ? 1 : 0;
    counters.deferred += step.kind == Step::Kind::defer ? 1 : 0;
    counters.undecodable += step.undecodable ? 1 : 0;
}

} // namespace

std::string message_name(std::string_view type, std::string_view transport) {
    return (type.empty() ? "a message" : in_quotes(type)) + " from " + in_quotes(transport);
}

void Redeliverer::take(PendingRedelivery pending) {
    if (attempt(pending)) {
        return;
    }
    std::unique_lock lock{mutex_};
    ++pending.source->held;
    {
        const std::lock_guard counting{worker_.counters_mutex};
        ++worker_.counters.held;
    }
    if (finished_) {
        lock.unlock();
        give_back_at_stop(pending);
    } else {
        held_.push_back(std::move(pending));
        added_.notify_one();
    }
}

void Redeliverer::hand_over(PendingRedelivery pending) {
    const std::lock_guard lock{mutex_};
    ++handed_over_.emplace_back(std::move(pending)).source->held;
    added_.notify_one();
}

void Redeliverer::take_handed_over() {
    std::list<PendingRedelivery> round;
    {
        const std::lock_guard lock{mutex_};
        round.swap(handed_over_);
    }
    for (PendingRedelivery& pending : round) {
        MessageSource& source = *pending.source;
        take(std::move(pending));
        --source.held;
        released_.notify_one();
    }
}

void Redeliverer::send(PendingRedelivery& pending) {
    if (const BodyOrigin* origin = body_origin_of(pending.message.envelope)) {
        // A failure transport needs no store to keep a reference. Any other transport's consumers must have that store.
        const auto store = worker_.bus->transports().claim_check_of(pending.step.transport);
        if (store ? origin->is_in(*store) : pending.step.kind == Step::Kind::park) {
            pending.step.envelope = by_reference(pending.message.envelope, std::move(pending.step.envelope));
        }
    }
    Backend& backend = *worker_.bus->transports().sender(pending.step.transport);
    const Envelope& envelope = pending.step.envelope;
    if (const Unreadable* unreadable = unreadable_of(pending.message.envelope); unreadable && unreadable->load_body) {
        const std::lock_guard one_at_a_time{large_body_mutex_};
        std::string body = loaded_body(*unreadable);
        body.insert(0, envelope.body());
        backend.send(envelope.with_body(std::move(body)), abandon_);
    } else {
        backend.send(envelope, abandon_);
    }
}

bool Redeliverer::keeps_refusing(const Step& step) {
    const auto now = Clock::now();
    const std::lock_guard lock{mutex_};
    return now - refusing_since_.try_emplace(destination_of(step), now).first->second >= refusal_grace;
}

bool Redeliverer::attempt(PendingRedelivery& pending) {
    const Log& log = worker_.bus->log();
    if (!pending.source->holds(pending.message.envelope)) { // its redelivery would take the step a second time
        give_back(pending, "its connection or claim was lost, so it cannot be settled");
        return true;
    }
    while (pending.step.kind != Step::Kind::reject) {
        try {
            send(pending);
        } catch (const BodyNotKept& error) {
            constexpr std::size_t rounds_of_pause = 5;
            if (pending.failed_attempts < rounds_of_pause) {
                ++pending.failed_attempts;
                return false;
            }
            give_back(pending, error.what());
            return true;
        } catch (const std::exception& error) {
            const std::string refusal = "cannot go to " + in_quotes(pending.step.transport);
            const bool for_its_content = dynamic_cast<const InvalidArgument*>(&error) != nullptr;
            const bool lasts = is_permanent(error) || own_queue_is_full(pending.step, error);
            if (!for_its_content && !(lasts && (keeps_refusing(pending.step) || pending.refused))) {
                if (std::has_single_bit(++pending.failed_attempts)) {
                    log.error(named(pending) + " " + refusal + ", and is held until it can: " + error.what());
                }
                return false;
            }
            log.error(named(pending) + " " + refusal + ", so it gives up: " + error.what());
            pending.refused = pending.refused || !for_its_content;
            if (!pending.failure.exception) {
                pending.failure = classify_failure(std::current_exception());
            }
            auto next =
                after_refusal(pending.source->policy(), pending.message, pending.failure, pending.step,
                              "it " + refusal + ": " + error.what(), for_its_content, std::chrono::system_clock::now());
            if (!next) {
                log.error(named(pending) + " cannot be moved to any failure queue, so the worker stops");
                fail_(std::current_exception());
                give_back(pending, "no queue will take it");
                return true;
            }
            pending.step = *std::move(next);
            continue;
        }
        const std::lock_guard lock{mutex_};
        if (!refusing_since_.empty()) {
            refusing_since_.erase(destination_of(pending.step));
        }
        break;
    }
    arrived(pending);
    return true;
}

void Redeliverer::arrived(const PendingRedelivery& pending) {
    const Step& step = pending.step;
    const Envelope& original = pending.message.envelope;
    log_arrival(worker_.bus->log(), pending);
    if (!(step.kind == Step::Kind::reject ? pending.source->reject(original) : pending.source->ack(original))) {
        worker_.bus->log().warn(
            named(pending) +
            " could not be settled, because its connection or claim was lost; it may be delivered again");
    }
    {
        const std::lock_guard lock{worker_.counters_mutex};
        count(worker_.counters, step);
        --worker_.counters.in_flight;
        worker_.counters.held -= pending.failed_attempts > 0 ? 1 : 0;
    }
    pending.source->held -= pending.failed_attempts > 0 ? 1 : 0;
    if (step.kind == Step::Kind::forward || step.kind == Step::Kind::suspect || step.kind == Step::Kind::defer) {
        return;
    }
    const bool retried = step.kind == Step::Kind::retry;
    const std::string parked_in = step.transport + std::string{step.side_queue.empty() ? "" : undecodable_suffix};
    worker_.announce(retried ? worker_.on_retried : worker_.on_failed,
                     {.envelope = original,
                      .type = pending.source->format().type_of(original),
                      .transport = pending.source->policy().name,
                      .retry_count = pending.message.retry_count,
                      .failure = pending.failure.exception,
                      .error = pending.failure.details.message,
                      .delay = step.delay,
                      .failure_transport = retried ? std::string{} : parked_in});
}

void Redeliverer::give_back(const PendingRedelivery& pending, const std::string& reason) {
    worker_.bus->log().warn(named(pending) + " is given back, since " + reason);
    pending.source->requeue(pending.message.envelope);
    const std::size_t was_held = pending.failed_attempts > 0 ? 1 : 0;
    pending.source->held -= was_held;
    const std::lock_guard lock{worker_.counters_mutex};
    ++worker_.counters.given_back;
    --worker_.counters.in_flight;
    worker_.counters.held -= was_held;
}

void Redeliverer::give_back_at_stop(const PendingRedelivery& pending) {
    give_back(pending, in_quotes(pending.step.transport) + " did not take it before the worker stopped");
}

bool Redeliverer::try_held() {
    std::list<PendingRedelivery> round;
    {
        const std::lock_guard lock{mutex_};
        round.swap(held_);
    }
    // One failure says enough about a transport for this round. That message goes last, in case it is the cause.
    std::set<std::string> failing;
    std::list<PendingRedelivery> failed;
    for (auto next = round.begin(); next != round.end();) {
        const auto pending = next++;
        if (failing.contains(pending->step.transport)) {
            continue;
        }
        if (attempt(*pending)) {
            round.erase(pending);
            released_.notify_one();
        } else {
            failing.insert(pending->step.transport);
            failed.splice(failed.end(), round, pending);
        }
    }
    const std::lock_guard lock{mutex_};
    held_.splice(held_.begin(), round);
    held_.splice(held_.end(), failed);
    return held_.empty();
}

void Redeliverer::keep_trying(const std::stop_token& stop) {
    const RetryPolicy backoff{{.max_delay = std::chrono::seconds{5}, .backoff = true}};
    std::size_t failed_rounds = 0;
    std::unique_lock lock{mutex_};
    while (wait_for(lock, added_, never, stop, [this] { return !held_.empty() || !handed_over_.empty(); })) {
        if (!handed_over_.empty()) {
            lock.unlock();
            take_handed_over();
            lock.lock();
        }
        if (held_.empty()) {
            continue;
        }
        lock.unlock();
        if (!sleep_unless_stopped(backoff.delay_after(++failed_rounds), stop) || stop.stop_requested()) {
            return;
        }
        if (try_held()) {
            failed_rounds = 0;
        }
        lock.lock();
    }
}

void Redeliverer::finish() {
    take_handed_over();
    try_held();
    std::list<PendingRedelivery> left;
    {
        const std::lock_guard lock{mutex_};
        finished_ = true;
        left.swap(held_);
    }
    for (const PendingRedelivery& pending : left) {
        give_back_at_stop(pending);
    }
}

} // namespace consoomer::detail::messaging
