#include "crash_quarantine.hpp"

#include <consoomer/retry_policy.hpp>

namespace consoomer::detail::messaging {

namespace {

/// Acks travel in the background. A suspect waits this long after the last one, so that its crash does not undo them.
constexpr std::chrono::milliseconds ack_time{100};

} // namespace

std::optional<Envelope> CrashQuarantine::take_alone(MessageSource& source, const Poll& take) {
    if (quiet_until()) {
        return std::nullopt;
    }
    const std::uint64_t seen = events_.count();
    if (suspect_out_.exchange(true)) {
        return std::nullopt;
    }
    auto envelope = take(source);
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

void CrashQuarantine::release() {
    for (MessageSource* source : std::exchange(suspended_, {})) {
        source->start();
    }
    suspect_out_ = false;
    events_.notify_one();
}

void CrashQuarantine::screen(MessageSource& source, Envelope envelope) {
    const std::size_t crashes = source.has_suspects() ? crashes_of(envelope) : 0;
    const std::size_t retry_count = source.format().history(envelope).retry_count;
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

bool CrashQuarantine::suspend(MessageSource& source) {
    std::vector<Envelope> fetched;
    while (auto envelope = poll_(source)) {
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

std::optional<Clock::time_point> CrashQuarantine::quiet_until() const {
    if (worker_.options.crash_limit == 0) {
        return std::nullopt;
    }
    const Clock::time_point until = last_screened_.load() + ack_time;
    return until > Clock::now() ? std::optional{until} : std::nullopt;
}

} // namespace consoomer::detail::messaging
