#include "redeliverer.hpp"

#include "messenger/backends/amqp_backend.hpp"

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
constexpr Duration time_to_put_right = std::chrono::seconds{3};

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

std::string named(const Hop& hop) {
    const auto type = hop.message.envelope.headers().text("type");
    return (type ? in_quotes(*type) : "a message") + " from " + in_quotes(hop.lane->station().name);
}

void log_arrival(const Log& log, const Hop& hop) {
    const Step& step = hop.step;
    const std::string reason = clipped_text(hop.failure.details.message, 500);
    switch (step.kind) {
    case Step::Kind::retry:
        log.warn(named(hop) + " failed; retry " + std::to_string(hop.message.retry_count + 1) + " is in " +
                 std::to_string(step.delay.count()) + " ms: " + reason);
        break;
    case Step::Kind::park:
        log.error(named(hop) + (step.undecodable ? " cannot be decoded" : " failed for good") + ", and is now in " +
                  (step.side_queue.empty() ? "" : "queue " + in_quotes(step.side_queue) + " of ") +
                  in_quotes(step.transport) + ": " + reason);
        break;
    case Step::Kind::reject:
        log.error(named(hop) + " failed for good and is rejected, since there is no failure_transport: " + reason);
        break;
    case Step::Kind::forward:
        log.debug(named(hop) + " has no handler here, and went to " + in_quotes(step.transport));
        break;
    case Step::Kind::suspect:
        log.info(named(hop) + " was delivered before, and went to the suspect queue");
        break;
    }
}

void count(messenger::WorkerMetrics& counters, const Step& step) {
    counters.retried += step.kind == Step::Kind::retry ? 1 : 0;
    counters.parked += step.kind == Step::Kind::park ? 1 : 0;
    counters.rejected += step.kind == Step::Kind::reject ? 1 : 0;
    counters.forwarded += step.kind == Step::Kind::forward ? 1 : 0;
    counters.undecodable += step.undecodable ? 1 : 0;
}

} // namespace

void Courier::take(Hop hop) {
    if (attempt(hop)) {
        return;
    }
    std::unique_lock lock{mutex_};
    ++hop.lane->held;
    {
        const std::lock_guard counting{worker_.counters_mutex};
        ++worker_.counters.held;
    }
    if (finished_) {
        lock.unlock();
        give_back_at_stop(hop);
    } else {
        held_.push_back(std::move(hop));
        added_.ring_one();
    }
}

void Courier::send(const Hop& hop) {
    Backend& backend = *worker_.bus->transports().sender(hop.step.transport);
    const Envelope& envelope = hop.step.envelope;
    if (const Unreadable* unreadable = unreadable_of(hop.message.envelope); unreadable && unreadable->load_body) {
        const std::lock_guard one_at_a_time{large_body_mutex_};
        std::string body = loaded_body(*unreadable);
        body.insert(0, envelope.body());
        backend.send(envelope.with_body(std::move(body)), abandon_);
    } else {
        backend.send(envelope, abandon_);
    }
}

bool Courier::keeps_refusing(const Step& step) {
    const auto now = Clock::now();
    const std::lock_guard lock{mutex_};
    return now - refusing_since_.try_emplace(destination_of(step), now).first->second >= time_to_put_right;
}

bool Courier::attempt(Hop& hop) {
    const Log& log = worker_.bus->log();
    while (hop.step.kind != Step::Kind::reject) {
        try {
            send(hop);
        } catch (const BodyNotKept& error) {
            constexpr std::size_t rounds_of_pause = 5;
            if (hop.failed_attempts < rounds_of_pause) {
                ++hop.failed_attempts;
                return false;
            }
            give_back(hop, error.what());
            return true;
        } catch (const std::exception& error) {
            const std::string refusal = "cannot go to " + in_quotes(hop.step.transport);
            const bool for_its_content = dynamic_cast<const InvalidArgument*>(&error) != nullptr;
            if (!for_its_content && !(is_permanent(error) && (keeps_refusing(hop.step) || hop.refused))) {
                if (std::has_single_bit(++hop.failed_attempts)) {
                    log.error(named(hop) + " " + refusal + ", and is held until it can: " + error.what());
                }
                return false;
            }
            log.error(named(hop) + " " + refusal + ", so it gives up: " + error.what());
            hop.refused = hop.refused || !for_its_content;
            if (!hop.failure.exception) {
                hop.failure = classify_failure(std::current_exception());
            }
            auto next =
                after_refusal(hop.lane->station(), hop.message, hop.failure, hop.step,
                              "it " + refusal + ": " + error.what(), for_its_content, std::chrono::system_clock::now());
            if (!next) {
                log.error(named(hop) + " can be parked nowhere, so the worker stops");
                fail_(std::current_exception());
                give_back(hop, "no queue will take it");
                return true;
            }
            hop.step = *std::move(next);
            continue;
        }
        const std::lock_guard lock{mutex_};
        if (!refusing_since_.empty()) {
            refusing_since_.erase(destination_of(hop.step));
        }
        break;
    }
    arrived(hop);
    return true;
}

void Courier::arrived(const Hop& hop) {
    const Step& step = hop.step;
    const Envelope& original = hop.message.envelope;
    log_arrival(worker_.bus->log(), hop);
    if (!(step.kind == Step::Kind::reject ? hop.lane->reject(original) : hop.lane->ack(original))) {
        worker_.bus->log().warn(named(hop) + " was no longer ours to settle, and may be delivered again");
    }
    {
        const std::lock_guard lock{worker_.counters_mutex};
        count(worker_.counters, step);
        --worker_.counters.in_flight;
        worker_.counters.held -= hop.failed_attempts > 0 ? 1 : 0;
    }
    hop.lane->held -= hop.failed_attempts > 0 ? 1 : 0;
    if (step.kind == Step::Kind::forward || step.kind == Step::Kind::suspect) {
        return;
    }
    const bool retried = step.kind == Step::Kind::retry;
    const std::string parked_in = step.transport + std::string{step.side_queue.empty() ? "" : undecodable_suffix};
    worker_.announce(retried ? worker_.on_retried : worker_.on_failed,
                     {.envelope = original,
                      .type = std::string{original.headers().text("type").value_or("")},
                      .transport = hop.lane->station().name,
                      .retry_count = hop.message.retry_count,
                      .failure = hop.failure.exception,
                      .error = hop.failure.details.message,
                      .delay = step.delay,
                      .failure_transport = retried ? std::string{} : parked_in});
}

void Courier::give_back(const Hop& hop, const std::string& reason) {
    worker_.bus->log().warn(named(hop) + " is given back, since " + reason);
    hop.lane->requeue(hop.message.envelope);
    const std::size_t was_held = hop.failed_attempts > 0 ? 1 : 0;
    hop.lane->held -= was_held;
    const std::lock_guard lock{worker_.counters_mutex};
    ++worker_.counters.given_back;
    --worker_.counters.in_flight;
    worker_.counters.held -= was_held;
}

void Courier::give_back_at_stop(const Hop& hop) {
    give_back(hop, in_quotes(hop.step.transport) + " did not take it before the worker stopped");
}

bool Courier::try_held() {
    std::list<Hop> round;
    {
        const std::lock_guard lock{mutex_};
        round.swap(held_);
    }
    // One failure says enough about a transport for this round. That message goes last, in case it is the cause.
    std::set<std::string> failing;
    std::list<Hop> failed;
    for (auto next = round.begin(); next != round.end();) {
        const auto hop = next++;
        if (failing.contains(hop->step.transport)) {
            continue;
        }
        if (attempt(*hop)) {
            round.erase(hop);
            released_.ring_one();
        } else {
            failing.insert(hop->step.transport);
            failed.splice(failed.end(), round, hop);
        }
    }
    const std::lock_guard lock{mutex_};
    held_.splice(held_.begin(), round);
    held_.splice(held_.end(), failed);
    return held_.empty();
}

void Courier::keep_trying(const std::stop_token& stop) {
    const RetryPolicy backoff{{.max_delay = std::chrono::seconds{5}, .backoff = true}};
    const std::stop_callback wake{stop, [this] { added_.ring_all(); }};
    std::size_t failed_rounds = 0;
    for (;;) {
        const std::uint64_t seen = added_.rings();
        if (stop.stop_requested()) {
            return;
        }
        if (std::unique_lock lock{mutex_}; held_.empty()) {
            lock.unlock();
            added_.wait(seen);
        } else {
            lock.unlock();
            if (sleep_unless_stopped(backoff.delay_after(++failed_rounds), stop) && try_held()) {
                failed_rounds = 0;
            }
        }
    }
}

void Courier::finish() {
    try_held();
    std::list<Hop> left;
    {
        const std::lock_guard lock{mutex_};
        finished_ = true;
        left.swap(held_);
    }
    for (const Hop& hop : left) {
        give_back_at_stop(hop);
    }
}

} // namespace consoomer::detail::messaging
