#include "consumer.hpp"

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

using consoomer::detail::EnvelopeAccess;

constexpr Duration longest_drain = std::chrono::seconds{5};

struct RowDelivery final : consoomer::detail::Delivery {
    RowDelivery(std::shared_ptr<Inbox> from, Ticket claim, Log logger)
        : inbox{std::move(from)}, ticket{claim}, log{std::move(logger)} {}

    ~RowDelivery() override {
        if (inbox->process != getpid()) {
            return;
        }
        std::unique_lock lock{inbox->mutex};
        if (inbox->claims.settle(ticket, Fate::release_after_pause)) {
            ++inbox->metrics.requeued;
            lock.unlock();
            inbox->wakeup.signal();
            try {
                log.warn(fmt::format("row {} of queue {} was dropped unsettled, and is released after a pause; call "
                                     "ack, reject or requeue on each envelope",
                                     stamp.delivery_tag, in_quotes(stamp.queue)));
            } catch (...) {
                log.current_exception("a row was dropped unsettled");
            }
        }
    }

    std::shared_ptr<Inbox> inbox;
    Ticket ticket;
    Log log;
};

bool all_written(const Inbox& inbox) {
    return !inbox.claiming && inbox.claims.unwritten().empty();
}

} // namespace

Consumer::Consumer(Options options) : options_{std::move(options)}, log_{options_.logger} {}

void Consumer::hire_clerk() {
    if (closed_) {
        throw Closed{"the transport of queue " + in_quotes(options_.queue_name) + " has been closed"};
    }
    if (!clerk_) {
        clerk_ = std::make_unique<Clerk>(options_, log_, *inbox_);
    }
    inbox_->wakeup.signal();
}

void Consumer::start(Demand demand, std::function<void()> ring) {
    if (ring) {
        const std::scoped_lock lock{inbox_->ring_mutex};
        inbox_->ring = std::move(ring);
    }
    const Lock lock{inbox_->mutex};
    if (!inbox_->demand) {
        hire_clerk();
        inbox_->demand = std::move(demand);
        inbox_->searching = true;
        ++inbox_->generation;
    }
}

void Consumer::end_demand() {
    {
        const std::scoped_lock lock{inbox_->ring_mutex};
        inbox_->ring = nullptr;
    }
    const Lock lock{inbox_->mutex};
    inbox_->demand.reset();
    ++inbox_->generation;
    for (const Fetched& row : std::exchange(inbox_->buffer, {})) {
        inbox_->claims.settle(row.ticket, Fate::release);
    }
    inbox_->changed.notify_all();
    inbox_->wakeup.signal();
}

void Consumer::stop(const std::stop_token& stop) {
    end_demand();
    drain(stop);
}

void Consumer::drain(const std::stop_token& stop) {
    Lock lock{inbox_->mutex};
    drain(lock, stop);
}

void Consumer::drain(Lock& lock, const std::stop_token& stop) {
    const auto done = [this] { return all_written(*inbox_) || inbox_->failure || inbox_->stalled; };
    if (!inbox_->changed.wait_for(lock, stop, longest_drain, done) && !stop.stop_requested()) {
        inbox_->stalled = true;
    }
}

// Unlike a drain, it waits through failures: this is the last chance of these acks.
void Consumer::close(const std::stop_token& stop) {
    end_demand();
    Lock lock{inbox_->mutex};
    if (std::exchange(closed_, true)) {
        inbox_->changed.wait(lock, stop, [this] { return close_ended_; });
        return;
    }
    inbox_->claims.release_all();
    inbox_->wakeup.signal();
    inbox_->changed.wait_for(lock, stop, longest_drain, [this] {
        return all_written(*inbox_) || (inbox_->stalled && inbox_->claims.unwritten().empty());
    });
    std::unique_ptr<Clerk> clerk = std::move(clerk_);
    lock.unlock();
    clerk.reset();
    lock.lock();
    inbox_->connected = inbox_->connected ? std::optional{false} : std::nullopt;
    const std::size_t left = inbox_->claims.unwritten().size();
    close_ended_ = true;
    inbox_->changed.notify_all();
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
    const Lock lock{inbox_->mutex};
    if (inbox_->demand) {
        inbox_->announced = true;
        inbox_->wakeup.signal();
    }
}

// A row whose claim has lapsed in an outage waits until the clerk has found out whose it is.
std::optional<Envelope> Consumer::take() {
    auto& buffer = inbox_->buffer;
    while (!buffer.empty() && !inbox_->claims.holds(buffer.front().ticket)) {
        buffer.pop_front();
    }
    if (buffer.empty() || !inbox_->claims.is_safe(buffer.front().ticket, this_second(), options_.redeliver_timeout)) {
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
    auto delivery = std::make_shared<RowDelivery>(inbox_, row.ticket, log_);
    delivery->stamp = std::move(stamp);
    Envelope envelope = EnvelopeAccess::received(row.message, std::move(delivery));
    buffer.pop_front();
    ++inbox_->metrics.received;
    inbox_->metrics.health.last_activity = std::chrono::system_clock::now();
    return envelope;
}

void Consumer::throw_new_failure() {
    if (inbox_->failure && !std::exchange(inbox_->failure_reported, true)) {
        inbox_->failure->raise();
    }
}

std::optional<Envelope> Consumer::poll() {
    const Lock lock{inbox_->mutex};
    throw_new_failure();
    return take();
}

std::vector<Envelope> Consumer::get(Duration timeout, const std::stop_token& stop) {
    std::vector<Envelope> batch; // outlives the lock, which an envelope's destructor takes
    Lock lock{inbox_->mutex};
    const std::uint64_t generation = inbox_->generation;
    const auto has_answer = [&] {
        batch.reserve(batch.size() + inbox_->buffer.size());
        while (auto envelope = take()) {
            batch.push_back(std::move(*envelope));
        }
        if (!batch.empty() || !inbox_->demand || inbox_->generation != generation) {
            return true;
        }
        throw_new_failure();
        return false;
    };
    const auto knows_queue = [this] { return inbox_->failure || !inbox_->searching || inbox_->room() == 0; };
    if (inbox_->changed.wait_until(lock, stop, deadline_after(timeout), has_answer)) {
        return batch;
    }
    // However short the timeout, "empty" is what the database has said. The clerk's own deadlines end this wait.
    inbox_->changed.wait(lock, stop, [&] { return has_answer() || knows_queue(); });
    if (batch.empty() && inbox_->failure && inbox_->demand && !stop.stop_requested()) {
        inbox_->failure->raise();
    }
    return batch;
}

std::optional<bool> Consumer::settle(const Envelope& envelope, Fate fate, std::uint64_t Metrics::* counter) {
    const auto* delivery = dynamic_cast<const RowDelivery*>(EnvelopeAccess::delivery(envelope));
    if (delivery == nullptr || delivery->inbox != inbox_) {
        return std::nullopt;
    }
    Lock lock{inbox_->mutex};
    if (!inbox_->claims.settle(delivery->ticket, fate)) {
        return false;
    }
    ++(inbox_->metrics.*counter);
    inbox_->wakeup.signal();
    if (!inbox_->demand) {
        drain(lock, {});
    }
    return true;
}

void Consumer::flush(const std::stop_token& stop) {
    Lock lock{inbox_->mutex};
    const Claims& claims = inbox_->claims;
    const std::uint64_t target = claims.written() + claims.unwritten().size();
    if (inbox_->changed.wait_until(lock, stop, deadline_after(options_.query_timeout),
                                   [&] { return claims.written() >= target; })) {
        return;
    }
    throw_if_stopped(options_, stop);
    if (inbox_->failure) {
        inbox_->failure->raise();
    }
    throw Timeout{fmt::format("{} rows of queue {} were not settled at {} within query_timeout",
                              target - claims.written(), in_quotes(options_.queue_name), to_string(options_.database))};
}

Ticket Consumer::adopt(RowId id, Seconds claimed_at) {
    const Lock lock{inbox_->mutex};
    hire_clerk();
    return inbox_->claims.add(id, claimed_at);
}

bool Consumer::holds(Ticket ticket) const {
    const Lock lock{inbox_->mutex};
    return inbox_->claims.is_safe(ticket, this_second(), options_.redeliver_timeout);
}

void Consumer::settle(Ticket ticket, Fate fate) {
    const Lock lock{inbox_->mutex};
    inbox_->claims.settle(ticket, fate);
    inbox_->wakeup.signal();
}

void Consumer::report(Metrics& metrics, std::optional<bool>& connected) const {
    const Lock lock{inbox_->mutex};
    for (const auto counter : {&Metrics::received, &Metrics::acked, &Metrics::rejected, &Metrics::requeued,
                               &Metrics::retries, &Metrics::reconnects}) {
        metrics.*counter += inbox_->metrics.*counter;
    }
    metrics.unacked += inbox_->claims.held();
    metrics.health.last_activity = std::max(metrics.health.last_activity, inbox_->metrics.health.last_activity);
    if (inbox_->connected) {
        connected = connected.value_or(true) && *inbox_->connected;
    }
}

} // namespace consoomer::sql::detail
