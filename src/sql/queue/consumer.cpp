#include "consumer.hpp"

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

using consoomer::detail::EnvelopeAccess;

constexpr Duration longest_drain = std::chrono::seconds{5};

struct RowDelivery final : consoomer::detail::Delivery {
    RowDelivery(std::shared_ptr<ConsumerState> from, ClaimId claim, Log logger)
        : state{std::move(from)}, claim_id{claim}, log{std::move(logger)} {}

    ~RowDelivery() override {
        if (state->process != fork_generation()) {
            return;
        }
        std::unique_lock lock{state->mutex};
        if (state->claims.settle(claim_id, Settlement::release_after_pause)) {
            ++state->metrics.requeued;
            lock.unlock();
            state->wakeup.signal();
            try {
                log.warn(fmt::format("row {} of queue {} was dropped unsettled, and is released after a pause; call "
                                     "ack, reject or requeue on each envelope",
                                     stamp.delivery_tag, in_quotes(stamp.queue)));
            } catch (...) {
                log.current_exception("a row was dropped unsettled");
            }
        }
    }

    std::shared_ptr<ConsumerState> state;
    ClaimId claim_id;
    Log log;
};

bool all_written(const ConsumerState& state) {
    return !state.claiming && state.claims.unwritten().empty();
}

} // namespace

Consumer::Consumer(Options options) : options_{std::move(options)}, log_{options_.logger} {}

void Consumer::start_claim_loop() {
    if (closed_) {
        throw Closed{"the transport of queue " + in_quotes(options_.queue_name) + " has been closed"};
    }
    if (!claim_loop_) {
        claim_loop_ = std::make_unique<ClaimLoop>(options_, log_, *state_);
    }
    state_->wakeup.signal();
}

void Consumer::start(Demand demand, std::function<void()> notify) {
    if (notify) {
        const std::scoped_lock lock{state_->notify_mutex};
        state_->notify = std::move(notify);
    }
    const Lock lock{state_->mutex};
    if (!state_->demand) {
        start_claim_loop();
        state_->demand = std::move(demand);
        state_->searching = true;
        ++state_->generation;
    }
}

void Consumer::end_demand() {
    {
        const std::scoped_lock lock{state_->notify_mutex};
        state_->notify = nullptr;
    }
    const Lock lock{state_->mutex};
    state_->demand.reset();
    ++state_->generation;
    for (const Fetched& row : std::exchange(state_->buffer, {})) {
        state_->claims.settle(row.claim_id, Settlement::release);
    }
    state_->changed.notify_all();
    state_->wakeup.signal();
}

void Consumer::stop(const std::stop_token& stop) {
    end_demand();
    drain(stop);
}

void Consumer::drain(const std::stop_token& stop) {
    Lock lock{state_->mutex};
    drain(lock, stop);
}

void Consumer::drain(Lock& lock, const std::stop_token& stop) {
    const auto done = [this] { return all_written(*state_) || state_->failure || state_->stalled; };
    if (!state_->changed.wait_for(lock, stop, longest_drain, done) && !stop.stop_requested()) {
        state_->stalled = true;
    }
}

// Unlike a drain, it waits through failures: this is the last chance of these acks.
void Consumer::close(const std::stop_token& stop) {
    end_demand();
    Lock lock{state_->mutex};
    if (std::exchange(closed_, true)) {
        state_->changed.wait(lock, stop, [this] { return close_ended_; });
        return;
    }
    state_->claims.release_all();
    state_->wakeup.signal();
    state_->changed.wait_for(lock, stop, longest_drain, [this] {
        return all_written(*state_) || (state_->stalled && state_->claims.unwritten().empty());
    });
    std::unique_ptr<ClaimLoop> claim_loop = std::move(claim_loop_);
    lock.unlock();
    claim_loop.reset();
    lock.lock();
    state_->connected = state_->connected ? std::optional{false} : std::nullopt;
    const std::size_t left = state_->claims.unwritten().size();
    close_ended_ = true;
    state_->changed.notify_all();
    lock.unlock();
    if (left == 0) {
        return;
    }
    try {
        log_.warn(fmt::format("{} rows of queue {} could not be settled at {}; they will be delivered again after "
                              "redeliver_timeout",
                              left, in_quotes(options_.queue_name), to_string(options_.database)));
    } catch (...) {
        log_.current_exception("some rows could not be settled");
    }
}

void Consumer::announce() {
    const Lock lock{state_->mutex};
    if (state_->demand) {
        state_->announced = true;
        state_->wakeup.signal();
    }
}

// A row whose claim has lapsed in an outage waits until the claim loop has found out whose it is.
std::optional<Envelope> Consumer::take() {
    auto& buffer = state_->buffer;
    while (!buffer.empty() && !state_->claims.holds(buffer.front().claim_id)) {
        buffer.pop_front();
    }
    if (buffer.empty() || !state_->claims.is_safe(buffer.front().claim_id, this_second(), options_.redeliver_timeout)) {
        return std::nullopt;
    }
    // All that can throw comes first: a delivery's destructor takes the lock that we hold.
    const Fetched& row = buffer.front();
    ReceivedStamp stamp{.queue = options_.queue_name,
                        .exchange = row.message->exchange,
                        .routing_key = row.message->routing_key.value_or(""),
                        .redelivered = row.redelivered,
                        .delivery_count = row.redelivered ? 1U : 0U,
                        .delivery_tag = static_cast<std::uint64_t>(row.id)};
    auto delivery = std::make_shared<RowDelivery>(state_, row.claim_id, log_);
    delivery->stamp = std::move(stamp);
    Envelope envelope = EnvelopeAccess::received(row.message, std::move(delivery));
    buffer.pop_front();
    ++state_->metrics.received;
    state_->metrics.health.last_activity = std::chrono::system_clock::now();
    return envelope;
}

void Consumer::throw_new_failure() {
    if (state_->failure && !std::exchange(state_->failure_reported, true)) {
        state_->failure->raise();
    }
}

std::optional<Envelope> Consumer::poll() {
    const Lock lock{state_->mutex};
    throw_new_failure();
    return take();
}

std::vector<Envelope> Consumer::get(Duration timeout, const std::stop_token& stop) {
    std::vector<Envelope> batch; // outlives the lock, which an envelope's destructor takes
    Lock lock{state_->mutex};
    const std::uint64_t generation = state_->generation;
    const auto has_answer = [&] {
        batch.reserve(batch.size() + state_->buffer.size());
        while (auto envelope = take()) {
            batch.push_back(std::move(*envelope));
        }
        if (!batch.empty() || !state_->demand || state_->generation != generation) {
            return true;
        }
        throw_new_failure();
        return false;
    };
    const auto knows_queue = [this] { return state_->failure || !state_->searching || state_->room() == 0; };
    if (state_->changed.wait_until(lock, stop, deadline_after(timeout), has_answer)) {
        return batch;
    }
    // However short the timeout, "empty" is what the database has said. The claim loop's own deadlines end this wait.
    state_->changed.wait(lock, stop, [&] { return has_answer() || knows_queue(); });
    if (batch.empty() && state_->failure && state_->demand && !stop.stop_requested()) {
        state_->failure->raise();
    }
    return batch;
}

bool Consumer::holds(const Envelope& envelope) const {
    const auto* delivery = dynamic_cast<const RowDelivery*>(EnvelopeAccess::delivery(envelope));
    return delivery != nullptr && delivery->state == state_ && holds(delivery->claim_id);
}

std::optional<bool> Consumer::settle(const Envelope& envelope, Settlement settlement,
                                     std::uint64_t Metrics::* counter) {
    const auto* delivery = dynamic_cast<const RowDelivery*>(EnvelopeAccess::delivery(envelope));
    if (delivery == nullptr || delivery->state != state_) {
        return std::nullopt;
    }
    Lock lock{state_->mutex};
    if (!state_->claims.settle(delivery->claim_id, settlement)) {
        return false;
    }
    ++(state_->metrics.*counter);
    state_->wakeup.signal();
    if (!state_->demand) {
        drain(lock, {});
    }
    return true;
}

void Consumer::flush(const std::stop_token& stop) {
    Lock lock{state_->mutex};
    const Claims& claims = state_->claims;
    const std::uint64_t target = claims.written() + claims.unwritten().size();
    if (state_->changed.wait_until(lock, stop, deadline_after(options_.query_timeout),
                                   [&] { return claims.written() >= target; })) {
        return;
    }
    throw_if_stopped(options_, stop);
    if (state_->failure) {
        state_->failure->raise();
    }
    throw Timeout{fmt::format("{} rows of queue {} were not settled at {} within query_timeout",
                              target - claims.written(), in_quotes(options_.queue_name), to_string(options_.database))};
}

ClaimId Consumer::adopt(RowId id, Seconds claimed_at) {
    const Lock lock{state_->mutex};
    start_claim_loop();
    return state_->claims.add(id, claimed_at);
}

bool Consumer::holds(ClaimId claim_id) const {
    const Lock lock{state_->mutex};
    return state_->claims.is_safe(claim_id, this_second(), options_.redeliver_timeout);
}

void Consumer::settle(ClaimId claim_id, Settlement settlement) {
    const Lock lock{state_->mutex};
    state_->claims.settle(claim_id, settlement);
    state_->wakeup.signal();
}

void Consumer::report(Metrics& metrics, std::optional<bool>& connected) const {
    const Lock lock{state_->mutex};
    for (const auto counter : {&Metrics::received, &Metrics::acked, &Metrics::rejected, &Metrics::requeued,
                               &Metrics::retries, &Metrics::reconnects}) {
        metrics.*counter += state_->metrics.*counter;
    }
    metrics.unacked += state_->claims.held();
    metrics.health.last_activity = std::max(metrics.health.last_activity, state_->metrics.health.last_activity);
    if (state_->connected) {
        connected = connected.value_or(true) && *state_->connected;
    }
}

} // namespace consoomer::sql::detail
