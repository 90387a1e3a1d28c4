#include "memory_broker.hpp"

#include "messenger/formats/resending.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/messenger/in_memory.hpp>
#include <consoomer/messenger/retry_strategy.hpp>

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <utility>

namespace consoomer::detail::messaging {

using std::chrono::milliseconds;

/// All but the listeners is guarded by `mutex`. No stored envelope holds a delivery, whose destructor would take the
/// mutex.
class MemoryBroker {
public:
    /// The highest priority first, and then in order of arrival.
    using Place = std::pair<int, std::uint64_t>;

    struct Message {
        Envelope envelope{};
        Place place{};
        std::uint64_t deliveries = 0;
    };

    struct Queue {
        std::map<Place, Message> ready{};
        std::multimap<milliseconds, Message> delayed{};
    };

    struct Record {
        std::deque<Envelope> sent{};
        std::deque<Envelope> acked{};
        std::deque<Envelope> rejected{};
        bool down = false;
    };

    static void remember(std::deque<Envelope>& list, Envelope envelope) {
        constexpr std::size_t most = 10'000;
        if (list.size() == most) {
            list.pop_front();
        }
        list.push_back(std::move(envelope));
    }

    /// Returns the envelope as it is stored.
    Envelope put(const std::string& transport, Envelope envelope) {
        if (auto key = first_routing_key(envelope)) {
            const auto* given = envelope.stamp<AmqpStamp>();
            AmqpStamp keyed = given != nullptr ? *given : AmqpStamp{};
            keyed.routing_key = std::move(key);
            envelope = envelope.with(std::move(keyed));
        }
        EnvelopeAccess::release_delivery(envelope);
        const auto* address = envelope.stamp<AmqpStamp>();
        const auto* delay = envelope.stamp<DelayStamp>();
        if (const auto* priority = envelope.stamp<PriorityStamp>()) {
            Properties properties = envelope.properties();
            properties.priority = static_cast<std::uint8_t>(priority->priority);
            envelope = envelope.with_properties(std::move(properties));
            delay = envelope.stamp<DelayStamp>();
        }
        Queue& queue = queues[address != nullptr ? address->queue.value_or(transport) : transport];
        if (delay != nullptr && delay->delay.count() > 0) {
            queue.delayed.emplace(now.load() + std::min(delay->delay, messenger::RetryStrategy::longest_delay),
                                  Message{envelope});
        } else {
            make_ready(queue, Message{envelope});
            notify();
        }
        return envelope;
    }

    /// Call it with `clock_mutex` held, and not `mutex`.
    void advance_to(milliseconds time) {
        {
            const std::lock_guard lock{mutex};
            now = time;
            for (auto& [name, queue] : queues) {
                while (!queue.delayed.empty() && queue.delayed.begin()->first <= time) {
                    make_ready(queue, std::move(queue.delayed.extract(queue.delayed.begin()).mapped()));
                }
            }
            notify();
        }
        for (const TestClockListener* listener : listeners) {
            listener->advanced();
        }
    }

    void notify() const {
        for (const auto& [backend, wake] : subscribers) {
            wake();
        }
    }

    /// Held for a whole advance, and taken before `mutex`. A handler's stop callback may advance the clock again.
    std::recursive_mutex clock_mutex;
    std::list<const TestClockListener*> listeners;
    std::mutex mutex;
    std::atomic<milliseconds> now{milliseconds{0}};
    std::map<std::string, Queue, std::less<>> queues;
    std::map<std::string, Record, std::less<>> records;
    std::map<const Backend*, std::function<void()>> subscribers;

private:
    void make_ready(Queue& queue, Message message) {
        message.place = {-message.envelope.properties().priority.value_or(0), ++arrivals_};
        const Place place = message.place;
        queue.ready.emplace(place, std::move(message));
    }

    std::uint64_t arrivals_ = 0;
};

namespace {

enum class Settlement { ack, reject, requeue };

class MemoryDelivery;

/// What a backend's deliveries share with it, since they may outlive it.
struct Consumer {
    std::shared_ptr<MemoryBroker> broker{};
    std::string transport{};
    Metrics metrics{};
    /// Zero is no limit.
    std::size_t prefetch = 0;
    /// The first of a list, which runs through the deliveries themselves so that keeping it never allocates.
    MemoryDelivery* unsettled = nullptr;
};

class MemoryDelivery final : public Delivery {
public:
    /// Takes the queue's first message. It keeps the node, so that giving it back cannot fail for want of memory.
    MemoryDelivery(std::shared_ptr<Consumer> consumer, MemoryBroker::Queue& queue, ReceivedStamp received)
        : consumer_{std::move(consumer)}, queue_{queue}, node_{queue.ready.extract(queue.ready.begin())} {
        stamp = std::move(received);
        next_ = std::exchange(consumer_->unsettled, this);
        if (next_ != nullptr) {
            next_->previous_ = this;
        }
    }
    MemoryDelivery(const MemoryDelivery&) = delete;
    MemoryDelivery& operator=(const MemoryDelivery&) = delete;
    ~MemoryDelivery() override { settle(Settlement::requeue); }

    bool settle(Settlement how) {
        const std::lock_guard lock{consumer_->broker->mutex};
        return settle_locked(how);
    }

    bool settle_locked(Settlement how) {
        MemoryBroker& broker = *consumer_->broker;
        if (std::exchange(settled_, true)) {
            return false;
        }
        (previous_ != nullptr ? previous_->next_ : consumer_->unsettled) = next_;
        if (next_ != nullptr) {
            next_->previous_ = previous_;
        }
        Metrics& metrics = consumer_->metrics;
        --metrics.unacked;
        if (how == Settlement::requeue) {
            ++metrics.requeued;
            ++node_.mapped().deliveries;
            queue_.ready.insert(std::move(node_));
        } else {
            MemoryBroker::Record& record = broker.records[consumer_->transport];
            ++(how == Settlement::ack ? metrics.acked : metrics.rejected);
            MemoryBroker::remember(how == Settlement::ack ? record.acked : record.rejected, node_.mapped().envelope);
        }
        if (how == Settlement::requeue || consumer_->prefetch > 0) {
            broker.notify();
        }
        return true;
    }

private:
    std::shared_ptr<Consumer> consumer_;
    MemoryBroker::Queue& queue_;
    decltype(MemoryBroker::Queue::ready)::node_type node_;
    bool settled_ = false;
    MemoryDelivery* previous_ = nullptr;
    MemoryDelivery* next_ = nullptr;
};

class MemoryBackend final : public Backend {
public:
    MemoryBackend(std::shared_ptr<MemoryBroker> broker, std::string transport)
        : broker_{*broker}, consumer_{std::make_shared<Consumer>(Consumer{std::move(broker), std::move(transport)})} {}
    MemoryBackend(const MemoryBackend&) = delete;
    MemoryBackend& operator=(const MemoryBackend&) = delete;
    ~MemoryBackend() override { stop_consuming({}); }

    [[nodiscard]] std::vector<std::string> queues() const override { return {consumer_->transport}; }

    void setup(const std::stop_token& /*stop*/) override {}

    void close(const std::stop_token& stop) override {
        stop_consuming(stop);
        const std::lock_guard lock{broker_.mutex};
        while (consumer_->unsettled != nullptr) {
            consumer_->unsettled->settle_locked(Settlement::requeue);
        }
    }

    void send(Envelope envelope, const std::stop_token& /*stop*/) override {
        const std::lock_guard lock{broker_.mutex};
        MemoryBroker::Record& record = broker_.records[consumer_->transport];
        Metrics& metrics = consumer_->metrics;
        ++metrics.sent;
        if (record.down) {
            ++metrics.failed;
            throw ConnectionError{"the in-memory transport " + in_quotes(consumer_->transport) + " is set down"};
        }
        MemoryBroker::remember(record.sent, broker_.put(consumer_->transport, envelope));
        ++metrics.confirmed;
        metrics.health.last_activity = std::chrono::system_clock::now();
    }

    std::optional<Canceller> begin_send(const Envelope& envelope, const Callback& done) override {
        send(envelope, {});
        done(nullptr);
        return [] {};
    }

    void start_consuming(Subscription subscription) override {
        const std::lock_guard lock{broker_.mutex};
        queue_ = consumer_->transport + subscription.suffix;
        consumer_->prefetch = subscription.suffix.empty() ? subscription.prefetch : 1;
        broker_.subscribers[this] = std::move(subscription.notify);
    }

    std::optional<Envelope> poll() override {
        const std::lock_guard lock{broker_.mutex};
        Metrics& metrics = consumer_->metrics;
        if (queue_.empty() || (consumer_->prefetch > 0 && metrics.unacked >= consumer_->prefetch)) {
            return std::nullopt;
        }
        MemoryBroker::Queue& queue = broker_.queues[queue_];
        if (queue.ready.empty()) {
            return std::nullopt;
        }
        const MemoryBroker::Message message = queue.ready.begin()->second;
        auto delivery = std::make_shared<MemoryDelivery>(
            consumer_, queue,
            ReceivedStamp{.queue = queue_,
                          .routing_key = first_routing_key(message.envelope).value_or(""),
                          .redelivered = message.deliveries > 0,
                          .delivery_count = message.deliveries,
                          .delivery_tag = ++metrics.received});
        ++metrics.unacked;
        metrics.health.last_activity = std::chrono::system_clock::now();
        return EnvelopeAccess::received(EnvelopeAccess::content(message.envelope), std::move(delivery));
    }

    void stop_consuming(const std::stop_token& /*stop*/) override {
        const std::lock_guard lock{broker_.mutex};
        queue_.clear();
        broker_.subscribers.erase(this);
    }

    bool ack(const Envelope& envelope) override { return settle(envelope, Settlement::ack); }
    bool reject(const Envelope& envelope) override { return settle(envelope, Settlement::reject); }
    bool requeue(const Envelope& envelope) override { return settle(envelope, Settlement::requeue); }

    [[nodiscard]] Metrics metrics() const override {
        const std::lock_guard lock{broker_.mutex};
        Metrics metrics = consumer_->metrics;
        metrics.health.connected = !broker_.records[consumer_->transport].down;
        return metrics;
    }

private:
    static bool settle(const Envelope& envelope, Settlement how) {
        return dynamic_cast<MemoryDelivery&>(*EnvelopeAccess::delivery(envelope)).settle(how);
    }

    MemoryBroker& broker_;
    std::shared_ptr<Consumer> consumer_;
    /// Empty while not consuming.
    std::string queue_;
};

std::vector<Envelope> recorded(MemoryBroker& broker, const std::string& transport,
                               std::deque<Envelope> MemoryBroker::Record::* list) {
    const std::lock_guard lock{broker.mutex};
    const auto& envelopes = broker.records[transport].*list;
    return {envelopes.begin(), envelopes.end()};
}

} // namespace

std::shared_ptr<MemoryBroker> make_memory_broker() {
    return std::make_shared<MemoryBroker>();
}

std::unique_ptr<Backend> open_memory_backend(std::shared_ptr<MemoryBroker> broker, std::string transport) {
    return std::make_unique<MemoryBackend>(std::move(broker), std::move(transport));
}

Clock::time_point test_time(const MemoryBroker& broker) {
    return deadline_after(broker.now.load(), Clock::time_point{});
}

TestClockListener::TestClockListener(std::shared_ptr<MemoryBroker> broker, std::function<void()> advanced,
                                     NextDue next_due)
    : broker_{std::move(broker)}, advanced_{std::move(advanced)}, next_due_{std::move(next_due)} {
    const std::lock_guard lock{broker_->clock_mutex};
    broker_->listeners.push_back(this);
}

TestClockListener::~TestClockListener() {
    const std::lock_guard lock{broker_->clock_mutex};
    broker_->listeners.remove(this);
}

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

using detail::messaging::MemoryBroker;
using detail::messaging::recorded;

void TestClock::advance(std::chrono::milliseconds time) const {
    if (time.count() < 0) {
        throw InvalidArgument{"the test clock cannot go back"};
    }
    const std::lock_guard lock{broker_->clock_mutex};
    // No delay is longer, so more would change nothing, and might overflow.
    broker_->advance_to(broker_->now.load() + std::min(time, RetryStrategy::longest_delay));
}

bool TestClock::advance_to_next() const {
    const std::lock_guard advancing{broker_->clock_mutex};
    std::optional<std::chrono::milliseconds> next;
    const auto consider = [&next](std::chrono::milliseconds time) { next = std::min(time, next.value_or(time)); };
    for (const auto* listener : broker_->listeners) {
        if (const auto due = listener->next_due()) {
            consider(std::chrono::ceil<std::chrono::milliseconds>(due->time_since_epoch()));
        }
    }
    {
        const std::lock_guard lock{broker_->mutex};
        for (const auto& [name, queue] : broker_->queues) {
            if (!queue.delayed.empty()) {
                consider(queue.delayed.begin()->first);
            }
        }
    }
    if (next) {
        broker_->advance_to(*next);
    }
    return next.has_value();
}

std::chrono::milliseconds TestClock::elapsed() const {
    return broker_->now.load();
}

std::vector<Envelope> InMemoryTransport::waiting(std::string_view suffix) const {
    const std::lock_guard lock{broker_->mutex};
    const MemoryBroker::Queue& queue = broker_->queues[name_ + std::string{suffix}];
    std::vector<Envelope> envelopes;
    envelopes.reserve(queue.ready.size() + queue.delayed.size());
    for (const auto& [place, message] : queue.ready) {
        envelopes.push_back(message.envelope);
    }
    for (const auto& [due, message] : queue.delayed) {
        envelopes.push_back(message.envelope);
    }
    return envelopes;
}

std::vector<Envelope> InMemoryTransport::sent() const {
    return recorded(*broker_, name_, &MemoryBroker::Record::sent);
}

std::vector<Envelope> InMemoryTransport::acked() const {
    return recorded(*broker_, name_, &MemoryBroker::Record::acked);
}

std::vector<Envelope> InMemoryTransport::rejected() const {
    return recorded(*broker_, name_, &MemoryBroker::Record::rejected);
}

void InMemoryTransport::inject(const Envelope& envelope) const {
    const std::lock_guard lock{broker_->mutex};
    broker_->put(name_, envelope);
}

void InMemoryTransport::set_down(bool down) const {
    const std::lock_guard lock{broker_->mutex};
    broker_->records[name_].down = down;
}

} // namespace consoomer::messenger
