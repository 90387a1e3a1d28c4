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

Intake::Intake(WorkerState& worker, const Handlers& handlers, Bell& bell, Courier& courier, std::stop_token abandon)
    : worker_{worker}, bell_{bell}, courier_{courier}, abandon_{std::move(abandon)} {
    Subscription subscription{.ring = [&bell] { bell.ring_one(); }, .threads = worker.options.threads};
    if (!worker.catch_all) {
        subscription.types.emplace();
        for (const auto& [type, handler] : handlers) {
            subscription.types->push_back(type);
        }
    }
    for (const Station& station : worker.stations) {
        for (const std::string_view suffix : {suspect_suffix, std::string_view{}}) {
            if (suffix.empty() || worker.options.crash_limit > 0) {
                subscription.suffix = suffix;
                lanes_.emplace_back(station, worker.bus->transports().open(station.name, subscription.threads, suffix),
                                    subscription);
            }
        }
    }
    for (Lane& lane : lanes_) {
        lane.start();
    }
}

std::optional<Taken> Intake::next(bool wait) {
    for (bool slept = false;; slept = true) {
        const std::uint64_t seen = bell_.rings();
        if (ended()) {
            return std::nullopt;
        }
        const auto quiet_before = quiet_until();
        if (auto taken = within_limit()) {
            if (slept) { // one ring may stand for many messages
                bell_.ring_one();
            }
            return taken;
        }
        const auto quiet = quiet_before ? quiet_before : quiet_until();
        if (!wait && !quiet) {
            return std::nullopt;
        }
        bell_.wait(seen, quiet);
    }
}

std::optional<Taken> Intake::within_limit() {
    if (worker_.options.message_limit == 0) {
        return by_priority();
    }
    // A thread that is turned away need not be woken: the one that has the reservation sees the same rings.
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

std::optional<Taken> Intake::by_priority() {
    for (Lane& lane : lanes_) {
        if (auto envelope = lane.has_suspects() ? from_suspects(lane) : from(lane)) {
            return Taken{&lane, std::move(*envelope)};
        }
    }
    return std::nullopt;
}

std::optional<Envelope> Intake::from(Lane& lane) {
    while (!ended() && lane.held.load() < prefetch_for(worker_.options.threads)) {
        auto envelope = poll(lane);
        if (!envelope || worker_.options.crash_limit == 0 || !envelope->stamp<ReceivedStamp>()->redelivered ||
            unreadable_of(*envelope) != nullptr) {
            return envelope;
        }
        screen(lane, std::move(*envelope));
    }
    return std::nullopt;
}

/// A death counts against every suspect that the process holds, so before one is handled the others are put down.
std::optional<Envelope> Intake::from_suspects(Lane& lane) {
    if (quiet_until()) {
        return std::nullopt;
    }
    const std::uint64_t seen = bell_.rings();
    if (suspect_out_.exchange(true)) {
        return std::nullopt;
    }
    auto envelope = from(lane);
    if (!envelope) {
        suspect_out_ = false;
        if (bell_.rings() != seen) { // another thread may have been turned away meanwhile
            bell_.ring_one();
        }
        return std::nullopt;
    }
    for (Lane& other : lanes_) {
        if (other.has_suspects() && put_down(other)) {
            resting_.push_back(&other);
        }
    }
    if (const auto quiet = quiet_until()) {
        sleep_unless_stopped(std::chrono::ceil<Duration>(*quiet - Clock::now()), abandon_);
    }
    return envelope;
}

void Intake::done(const Taken& taken) {
    if (!taken.lane->has_suspects()) {
        return;
    }
    for (Lane* lane : std::exchange(resting_, {})) {
        if (!ended()) {
            lane->start();
        }
    }
    suspect_out_ = false;
    bell_.ring_one();
}

std::optional<Envelope> Intake::poll(Lane& lane) {
    try {
        auto envelope = lane.poll();
        if (envelope) {
            const std::lock_guard lock{worker_.counters_mutex};
            ++worker_.counters.in_flight;
        }
        return envelope;
    } catch (const Error& error) {
        const std::string problem = "cannot receive from " + in_quotes(lane.station().name);
        if (!error.retryable() && !ended()) {
            worker_.bus->log().error(problem + ", so the worker stops: " + error.what());
            throw;
        }
        worker_.bus->log().warn(problem + " for now: " + error.what());
        bell_.ring_one(); // the next poll starts the next attempt
        return std::nullopt;
    }
}

/// Sends a message to the back of its suspect queue, or parks it if it has seen too many deaths.
void Intake::screen(Lane& lane, Envelope envelope) {
    const std::size_t crashes = lane.has_suspects() ? crashes_of(envelope) : 0;
    const std::size_t retry_count = messenger::history_of(envelope).retry_count;
    Hop hop{.lane = &lane, .message = lane.traveller(std::move(envelope), retry_count)};
    if (crashes < worker_.options.crash_limit) {
        hop.step = to_suspect_queue(lane.station(), hop.message, crashes);
    } else {
        hop.failure = classify_failure(std::make_exception_ptr(messenger::Unrecoverable{
            "the worker died " + std::to_string(crashes) + " times while it had this message (crash_limit)"}));
        hop.step = give_up(lane.station(), hop.message, hop.failure, std::chrono::system_clock::now());
    }
    courier_.take(std::move(hop));
    last_screened_ = Clock::now();
}

/// Stops a suspect lane that holds messages, and returns them by a send, since a requeue would look like a death.
bool Intake::put_down(Lane& lane) {
    std::vector<Envelope> in_hand;
    while (auto envelope = poll(lane)) {
        in_hand.push_back(std::move(*envelope));
    }
    if (!in_hand.empty()) {
        lane.stop(abandon_);
    }
    for (const Envelope& envelope : in_hand) {
        screen(lane, envelope);
    }
    return !in_hand.empty();
}

std::optional<Clock::time_point> Intake::quiet_until() const {
    if (worker_.options.crash_limit == 0) {
        return std::nullopt;
    }
    const Clock::time_point until = last_screened_.load() + ack_time;
    return until > Clock::now() ? std::optional{until} : std::nullopt;
}

void Intake::end() {
    ended_ = true;
    bell_.ring_all();
}

void Intake::give_back_prefetched() {
    for (Lane& lane : lanes_) {
        if (!lane.has_suspects() || !put_down(lane)) {
            lane.stop(abandon_);
        }
    }
}

} // namespace consoomer::detail::messaging
