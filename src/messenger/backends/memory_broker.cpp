#include "memory_broker.hpp"

#include "messenger/formats/resending.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/messenger/in_memory.hpp>
#include <consoomer/messenger/retry_strategy.hpp>

#include <deque>
#include <map>
#include <mutex>
#include <utility>

namespace consoomer::detail::messaging {

using std::chrono::milliseconds;

/// Everything is guarded by `mutex`. No stored envelope holds a delivery, whose destructor would take the mutex.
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
            queue.delayed.emplace(now + std::min(delay->delay, messenger::RetryStrategy::longest_delay),
                                  Message{envelope});
        } else {
            make_ready(queue, Message{envelope});
            notify();
        }
        return envelope;
    }

    void advance_to(milliseconds time) {
        now = time;
        for (auto& [name, queue] : queues) {
            while (!queue.delayed.empty() && queue.delayed.begin()->first <= now) {
                make_ready(queue, std::move(queue.delayed.extract(queue.delayed.begin()).mapped()));
            }
        }
        notify();
    }

    void notify() const {
        for (const auto& [backend, wake] : subscribers) {
            wake();
        }
    }

    std::mutex mutex;
    milliseconds now{0};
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

/// What a backend's deliveries share with it, since they may outlive it.
struct Consumer {
    std::shared_ptr<MemoryBroker> broker{};
    std::string transport{};
    Metrics metrics{};
};

class MemoryDelivery final : public Delivery {
public:
    /// Takes the queue's first message. It keeps the node, so that giving it back cannot fail for want of memory.
    MemoryDelivery(std::shared_ptr<Consumer> consumer, MemoryBroker::Queue& queue, ReceivedStamp received)
        : consumer_{std::move(consumer)}, queue_{queue}, node_{queue.ready.extract(queue.ready.begin())} {
        stamp = std::move(received);
    }
    MemoryDelivery(const MemoryDelivery&) = delete;
    MemoryDelivery& operator=(const MemoryDelivery&) = delete;
    ~MemoryDelivery() override { settle(Settlement::requeue); }

    bool settle(Settlement how) {
        MemoryBroker& broker = *consumer_->broker;
        const std::lock_guard lock{broker.mutex};
        if (std::exchange(settled_, true)) {
            return false;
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
        if (how == Settlement::requeue || stamp.queue != consumer_->transport) {
            broker.notify();
        }
        return true;
    }

private:
    std::shared_ptr<Consumer> consumer_;
    MemoryBroker::Queue& queue_;
    decltype(MemoryBroker::Queue::ready)::node_type node_;
    bool settled_ = false;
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
    void close(const std::stop_token& stop) override { stop_consuming(stop); }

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

    void start_consuming(Subscription subscription) override {
        const std::lock_guard lock{broker_.mutex};
        queue_ = consumer_->transport + subscription.suffix;
        one_at_a_time_ = !subscription.suffix.empty();
        broker_.subscribers[this] = std::move(subscription.ring);
    }

    std::optional<Envelope> poll() override {
        const std::lock_guard lock{broker_.mutex};
        Metrics& metrics = consumer_->metrics;
        if (queue_.empty() || (one_at_a_time_ && metrics.unacked > 0)) {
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
    bool one_at_a_time_ = false;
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

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

using detail::messaging::MemoryBroker;
using detail::messaging::recorded;

void TestClock::advance(std::chrono::milliseconds time) const {
    if (time.count() < 0) {
        throw InvalidArgument{"the test clock cannot go back"};
    }
    const std::lock_guard lock{broker_->mutex};
    // No delay is longer, so more would change nothing, and might overflow.
    broker_->advance_to(broker_->now + std::min(time, RetryStrategy::longest_delay));
}

bool TestClock::advance_to_next() const {
    const std::lock_guard lock{broker_->mutex};
    std::optional<std::chrono::milliseconds> next;
    for (const auto& [name, queue] : broker_->queues) {
        if (!queue.delayed.empty() && (!next || queue.delayed.begin()->first < *next)) {
            next = queue.delayed.begin()->first;
        }
    }
    if (next) {
        broker_->advance_to(*next);
    }
    return next.has_value();
}

std::chrono::milliseconds TestClock::elapsed() const {
    const std::lock_guard lock{broker_->mutex};
    return broker_->now;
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
