#include "courier.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/retry_policy.hpp>

#include <bit>
#include <set>
#include <string>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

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
        log.error(named(hop) +
                  (step.undecodable ? " cannot be decoded, and is now in queue " +
                                          in_quotes(hop.lane->station().undecodable_queue) + " of "
                                    : " failed for good, and is now in ") +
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

bool Courier::take(Hop hop) {
    if (attempt(hop)) {
        arrived(hop);
        return true;
    }
    std::unique_lock lock{mutex_};
    ++hop.lane->held;
    {
        const std::lock_guard counting{worker_.counters_mutex};
        ++worker_.counters.held;
    }
    if (finished_) {
        lock.unlock();
        give_back(hop);
    } else {
        held_.push_back(std::move(hop));
        added_.ring_one();
    }
    return false;
}

bool Courier::attempt(Hop& hop) {
    const Log& log = worker_.bus->log();
    while (hop.step.kind != Step::Kind::reject) {
        try {
            worker_.bus->transports().sender(hop.step.transport)->send(hop.step.envelope, abandon_);
            break;
        } catch (const std::exception& error) {
            const std::string problem = named(hop) + " cannot go to " + in_quotes(hop.step.transport);
            if (dynamic_cast<const InvalidArgument*>(&error) != nullptr && hop.step.kind != Step::Kind::park) {
                log.error(problem + ", so it gives up: " + error.what());
                if (!hop.failure.exception) {
                    hop.failure = classify_failure(std::current_exception());
                }
                hop.step = give_up(hop.lane->station(), hop.message, hop.failure, std::chrono::system_clock::now());
                continue;
            }
            if (std::has_single_bit(++hop.failed_attempts)) {
                log.error(problem + ", and is held until it can: " + error.what());
            }
            return false;
        }
    }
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
    if (step.kind == Step::Kind::forward || step.kind == Step::Kind::suspect) {
        return;
    }
    const bool retried = step.kind == Step::Kind::retry;
    worker_.announce(retried ? worker_.on_retried : worker_.on_failed,
                     {.envelope = original,
                      .type = std::string{original.headers().text("type").value_or("")},
                      .transport = hop.lane->station().name,
                      .retry_count = hop.message.retry_count,
                      .failure = hop.failure.exception,
                      .error = hop.failure.details.message,
                      .delay = step.delay,
                      .failure_transport = retried ? std::string{} : step.transport});
}

void Courier::give_back(const Hop& hop) {
    worker_.bus->log().warn(named(hop) + " is given back, since " + in_quotes(hop.step.transport) +
                            " did not take it before the worker stopped");
    hop.lane->requeue(hop.message.envelope);
    --hop.lane->held;
    const std::lock_guard lock{worker_.counters_mutex};
    --worker_.counters.in_flight;
    --worker_.counters.held;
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
            arrived(*hop);
            --hop->lane->held;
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
        give_back(hop);
    }
}

} // namespace consoomer::detail::messaging
