#include "queue.hpp"

#include "sql/config/dsn.hpp"
#include "sql/dialects/dialect.hpp"

namespace consoomer::sql::detail {

namespace {

Options validated(Options options) {
    validate(options);
    return options;
}

NewRow row_for(const Envelope& envelope, const Options& options) {
    const auto* target = envelope.stamp<AmqpStamp>();
    const std::string& queue_name = target != nullptr && target->queue ? *target->queue : options.queue_name;
    check_queue_name(queue_name);
    const auto* stamp = envelope.stamp<DelayStamp>();
    const auto delay = stamp != nullptr ? stamp->delay : std::chrono::milliseconds{0};
    if (delay > consoomer::detail::longest_ttl) {
        throw InvalidArgument{"a delay on queue " + in_quotes(queue_name) + " must be at most ten years"};
    }
    return {.queue_name = queue_name, .delay = delay, .columns = encode(envelope, new_message_id())};
}

} // namespace

Queue::Queue(Options options) : options_{validated(std::move(options))}, pool_{std::make_unique<Pool>(options_)} {}

// A child has none of the parent's threads to join, and closing a connection would end the parent's session.
Queue::~Queue() {
    if (inherited()) {
        [[maybe_unused]] const Pool* const left_open = pool_.release();
        for (auto& [suffix, each] : consumers_) {
            [[maybe_unused]] const Consumer* const left_running = each.release();
        }
    }
} // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

bool Queue::inherited() const noexcept {
    const std::uint64_t process = process_;
    return process != 0 && process != fork_generation();
}

void Queue::refuse_if_inherited() const {
    if (inherited()) {
        throw Closed{"the transport of queue " + in_quotes(options_.queue_name) +
                     " belongs to the parent process; make a new one after fork()"};
    }
}

void Queue::bind_to_process() {
    if (std::uint64_t unused = 0; !process_.compare_exchange_strong(unused, fork_generation())) {
        refuse_if_inherited();
    }
}

Pool& Queue::pool() {
    bind_to_process();
    return *pool_;
}

void Queue::setup(const std::stop_token& stop) {
    create_table_if_missing(*pool().lease(IfMissing::create, stop), options_, stop);
}

RowId Queue::insert(std::span<const Envelope> envelopes, const std::stop_token& stop) {
    bind_to_process();
    std::vector<NewRow> rows;
    for (const Envelope& envelope : envelopes) {
        rows.push_back(row_for(envelope, options_));
    }
    const auto began = Clock::now();
    std::unique_lock lock{mutex_};
    sending_.sent += rows.size();
    lock.unlock();
    RowId id = 0;
    try {
        id = write_or_set_up(rows, stop);
    } catch (...) {
        lock.lock();
        sending_.failed += rows.size();
        throw;
    }
    lock.lock();
    sending_.confirmed += rows.size();
    sending_.confirm_time.record(Clock::now() - began);
    sending_.health.last_activity = std::chrono::system_clock::now();
    for (const auto& [suffix, each] : consumers_) {
        each->announce();
    }
    return id;
}

RowId Queue::write_or_set_up(std::span<const NewRow> rows, const std::stop_token& stop) {
    try {
        return write(rows, stop);
    } catch (const MissingTable&) {
        if (!options_.auto_setup) {
            throw;
        }
    }
    setup(stop);
    return write(rows, stop);
}

RowId Queue::write(std::span<const NewRow> rows, const std::stop_token& stop) {
    const Pool::Lease connection = pool().lease(by_auto_setup(options_), stop);
    Statements statements{*connection, options_, stop};
    if (rows.size() == 1) {
        return statements.insert(rows.front());
    }
    return again_after_deadlock([&] {
        RowId id = 0;
        connection->begin(stop);
        for (const NewRow& row : rows) {
            id = statements.insert(row);
        }
        connection->commit(stop);
        return id;
    });
}

Consumer& Queue::consumer(const std::string& suffix) {
    bind_to_process();
    const std::scoped_lock lock{mutex_};
    if (!consumers_.contains(suffix)) {
        Options options = options_;
        options.queue_name += suffix;
        check_queue_name(options.queue_name);
        consumers_.emplace(suffix, std::make_unique<Consumer>(std::move(options)));
    }
    return *consumers_.at(suffix);
}

std::vector<Consumer*> Queue::consumers() const {
    refuse_if_inherited();
    const std::scoped_lock lock{mutex_};
    std::vector<Consumer*> all;
    for (const auto& [suffix, each] : consumers_) {
        all.push_back(each.get());
    }
    return all;
}

void Queue::start_consuming(consoomer::detail::Subscription subscription) {
    Consumer& chosen = consumer(subscription.suffix);
    {
        const std::scoped_lock lock{mutex_};
        subscribed_ = &chosen;
    }
    const std::size_t wanted = subscription.prefetch != 0 ? subscription.prefetch : subscription.threads;
    const std::size_t prefetch = subscription.suffix.empty() ? options_.prefetch.value_or(wanted) : 1;
    chosen.start({std::move(subscription.types), prefetch}, std::move(subscription.notify));
}

std::optional<Envelope> Queue::poll() {
    refuse_if_inherited();
    std::unique_lock lock{mutex_};
    Consumer* const subscribed = subscribed_;
    lock.unlock();
    return subscribed != nullptr ? subscribed->poll() : std::nullopt;
}

void Queue::stop_consuming(const std::stop_token& stop) {
    if (inherited()) {
        return;
    }
    for (Consumer* each : consumers()) {
        each->stop(stop);
    }
}

bool Queue::holds(const Envelope& envelope) {
    return std::ranges::any_of(consumers(), [&envelope](const Consumer* each) { return each->holds(envelope); });
}

bool Queue::settle(const Envelope& envelope, Settlement settlement, std::uint64_t Metrics::* counter) {
    for (Consumer* each : consumers()) {
        if (const auto settled = each->settle(envelope, settlement, counter)) {
            return *settled;
        }
    }
    throw InvalidArgument{
        "the transport of queue " + in_quotes(options_.queue_name) +
        " did not deliver this envelope; call ack(), reject() or requeue() on the transport that did"};
}

void Queue::close(const std::stop_token& stop) {
    if (inherited()) {
        return;
    }
    for (Consumer* each : consumers()) {
        each->close(stop);
    }
    pool_->disconnect();
}

Metrics Queue::metrics() const {
    refuse_if_inherited();
    std::unique_lock lock{mutex_};
    Metrics metrics = sending_;
    lock.unlock();
    metrics.unconfirmed = metrics.sent - metrics.confirmed - metrics.failed;
    std::optional<bool> connected;
    pool_->report(metrics, connected);
    for (const Consumer* each : consumers()) {
        each->report(metrics, connected);
    }
    metrics.health.connected = connected.value_or(false);
    return metrics;
}

} // namespace consoomer::sql::detail
