#include "amqp_backend.hpp"

#include <consoomer/detail/effective_options.hpp>
#include <consoomer/detail/transport_access.hpp>
#include <consoomer/transport.hpp>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// Options for the queues that have the transport's names plus `suffix`. They are ours, so they are declared whatever
/// `auto_setup` says, and take none of the limits that could make a queue drop messages.
Options beside(Options options, std::string_view suffix) {
    TopologyOptions topology{.exchange = std::string{default_exchange_alias}, .redeclare_on_reconnect = true};
    for (const QueueOptions& queue : queues_of(options.topology)) {
        QueueOptions& side = topology.queues.emplace_back(QueueOptions{.name = queue.name + std::string{suffix}});
        if (queue.arguments.text("x-queue-type") == "quorum") {
            side.arguments = {{"x-queue-type", "quorum"}, {"x-delivery-limit", std::int32_t{1'000'000'000}}};
        }
    }
    options.consume = {.max_unacked_messages = std::max<std::size_t>(topology.queues.size(), 1),
                       .max_body_bytes = options.consume.max_body_bytes};
    options.topology = std::move(topology);
    return options;
}

class AmqpBackend final : public Backend {
public:
    explicit AmqpBackend(Options options) : transport_{std::move(options)} {
        for (const QueueOptions& queue : queues_of(transport_.options().topology)) {
            queues_.push_back(queue.name);
        }
    }

    [[nodiscard]] std::vector<std::string> queues() const override { return queues_; }

    void setup(const std::stop_token& stop) override { transport_.setup(stop); }

    void send(Envelope envelope, const std::stop_token& stop) override {
        envelope = addressed(std::move(envelope));
        const auto* address = envelope.stamp<AmqpStamp>();
        const std::string_view suffix = address != nullptr && address->queue ? suffix_of(*address->queue) : "";
        if (!suffix.empty() && !declared(suffix)) {
            declare_beside(suffix, stop);
        }
        try {
            transport_.send(envelope, stop);
            return;
        } catch (const Unroutable&) {
            if (suffix.empty() && !transport_.options().topology.auto_setup) {
                throw;
            }
        }
        // Someone may have deleted the queue since we declared it.
        if (suffix.empty()) {
            transport_.setup(stop);
        } else {
            declare_beside(suffix, stop);
        }
        transport_.send(std::move(envelope), stop);
    }

    void start_consuming(Subscription subscription) override {
        TransportAccess::watch(transport_, std::move(subscription.ring));
        const std::lock_guard lock{mutex_};
        consuming_ = true;
    }

    std::optional<Envelope> poll() override {
        // A poll that came after `stop_consuming` would start the consumers again.
        const std::lock_guard lock{mutex_};
        return consuming_ ? TransportAccess::poll(transport_) : std::nullopt;
    }

    void stop_consuming(const std::stop_token& stop) override {
        {
            const std::lock_guard lock{mutex_};
            consuming_ = false;
        }
        TransportAccess::watch(transport_, {});
        transport_.stop_consuming(stop);
    }

    bool ack(const Envelope& envelope) override { return transport_.ack(envelope); }
    bool reject(const Envelope& envelope) override { return transport_.reject(envelope); }
    bool requeue(const Envelope& envelope) override { return transport_.requeue(envelope); }
    void close(const std::stop_token& stop) override { transport_.close(stop); }
    [[nodiscard]] Metrics metrics() const override { return transport_.metrics(); }

private:
    /// A message on its next step must find a queue, whatever the DSN says. The key that it came with belongs to
    /// another transport's exchange.
    [[nodiscard]] Envelope addressed(Envelope envelope) const {
        const auto* given = envelope.stamp<AmqpStamp>();
        if (envelope.stamp<ReceivedStamp>() == nullptr && (given == nullptr || !given->queue)) {
            return envelope;
        }
        AmqpStamp address = given != nullptr ? *given : AmqpStamp{};
        address.mandatory = true;
        if (!address.queue && !address.routing_key) {
            if (queues_.size() == 1) {
                address.queue = queues_.front();
            } else {
                address.routing_key = transport_.options().publish.default_publish_routing_key;
            }
        }
        return envelope.with(std::move(address));
    }

    /// Empty unless `queue` is one of ours beside the transport's own.
    [[nodiscard]] std::string_view suffix_of(std::string_view queue) const {
        for (const std::string_view suffix : {suspect_suffix, undecodable_suffix}) {
            if (queue.ends_with(suffix) &&
                std::ranges::find(queues_, queue.substr(0, queue.size() - suffix.size())) != queues_.end()) {
                return suffix;
            }
        }
        return {};
    }

    bool declared(std::string_view suffix) {
        const std::lock_guard lock{mutex_};
        return declared_.contains(suffix);
    }

    void declare_beside(std::string_view suffix, const std::stop_token& stop) {
        Transport side{beside(transport_.options(), suffix)};
        side.setup(stop);
        side.close(stop);
        const std::lock_guard lock{mutex_};
        declared_.insert(suffix);
    }

    Transport transport_;
    std::vector<std::string> queues_;
    std::mutex mutex_;
    bool consuming_ = false;
    std::set<std::string_view> declared_;
};

} // namespace

std::unique_ptr<Backend> open_amqp_backend(Options options, std::string_view suffix) {
    options.publish.publisher_confirms = true;
    return std::make_unique<AmqpBackend>(suffix.empty() ? std::move(options) : beside(std::move(options), suffix));
}

} // namespace consoomer::detail::messaging
