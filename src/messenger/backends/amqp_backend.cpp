#include "amqp_backend.hpp"

#include "amqp/transport_access.hpp"
#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/detail/topology/delivery_limit.hpp>
#include <consoomer/transport.hpp>

#include <spdlog/logger.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

/// Options for the queues that have the transport's names plus `suffix`. They take none of the limits that could make a
/// queue drop messages. They are ours, so one that is missing is declared whatever `auto_setup` says.
Options side_queue_options(Options options, std::string_view suffix) {
    TopologyOptions topology{.exchange = std::string{default_exchange_alias}};
    topology.auto_setup = options.topology.auto_setup;
    topology.redeclare_on_reconnect = topology.auto_setup;
    for (const QueueOptions& queue : queues_of(options.topology)) {
        QueueOptions& side = topology.queues.emplace_back(QueueOptions{.name = queue.name + std::string{suffix}});
        if (queue.arguments.text("x-queue-type") == "quorum") {
            side.arguments = {{"x-queue-type", "quorum"}, {"x-delivery-limit", side_queue_delivery_limit}};
        } else if (queue.arguments == limit_if_quorum()) {
            side.arguments = queue.arguments;
        }
    }
    options.consume = {.max_unacked_messages = std::max<std::size_t>(topology.queues.size(), 1),
                       .max_body_bytes = options.consume.max_body_bytes};
    options.topology = std::move(topology);
    return options;
}

constexpr int access_refused = 403;
constexpr int not_found = 404;

/// A send that does not wait. Like one that does, it declares the queues and tries again if it finds none.
class OpenSend : public std::enable_shared_from_this<OpenSend> {
public:
    OpenSend(Transport& transport, Envelope envelope, Callback done)
        : transport_{&transport}, envelope_{std::move(envelope)}, done_{std::move(done)} {}

    void send(bool first) {
        const std::lock_guard lock{mutex_};
        require_wanted();
        cancel_step_ = TransportAccess::begin_send(*transport_, envelope_, nullptr, true,
                                                   [self = shared_from_this(), first](std::exception_ptr failure) {
                                                       self->on_sent(std::move(failure), first);
                                                   });
    }

    void cancel() {
        const std::lock_guard lock{mutex_};
        cancelled_ = true;
        if (cancel_step_) {
            cancel_step_();
        }
    }

private:
    void require_wanted() const {
        if (cancelled_) {
            throw Cancelled{"the call was stopped"};
        }
    }

    void on_sent(std::exception_ptr failure, bool first) {
        try {
            if (failure && first && transport_->options().topology.auto_setup) {
                declare_if_unroutable(failure);
                return;
            }
        } catch (...) {
            failure = std::current_exception();
        }
        done_(std::move(failure));
    }

    void declare_if_unroutable(const std::exception_ptr& failure) {
        try {
            std::rethrow_exception(failure);
        } catch (const Unroutable&) {
            const std::lock_guard lock{mutex_};
            require_wanted();
            cancel_step_ =
                TransportAccess::begin_setup(*transport_, [self = shared_from_this()](std::exception_ptr refusal) {
                    self->on_declared(std::move(refusal));
                });
        }
    }

    void on_declared(std::exception_ptr failure) {
        try {
            if (!failure) {
                send(false);
                return;
            }
        } catch (...) {
            failure = std::current_exception();
        }
        done_(std::move(failure));
    }

    Transport* transport_;
    Envelope envelope_;
    Callback done_;
    std::mutex mutex_;
    Canceller cancel_step_;
    bool cancelled_ = false;
};

class AmqpBackend final : public Backend {
public:
    AmqpBackend(Options options, bool of_side_queues)
        : transport_{std::move(options)}, of_side_queues_{of_side_queues} {
        for (const QueueOptions& queue : queues_of(transport_.options().topology)) {
            queues_.push_back(queue.name);
        }
    }

    [[nodiscard]] std::vector<std::string> queues() const override { return queues_; }

    void setup(const std::stop_token& stop) override { transport_.setup(stop); }

    void setup_side_queues(std::string_view suffix, const std::stop_token& stop) override {
        if (queues_.empty()) {
            return;
        }
        Transport side{side_queue_options(transport_.options(), suffix)};
        side.setup(stop);
        side.close(stop);
        const std::lock_guard lock{mutex_};
        declared_.emplace(suffix);
    }

    void setup_retries(const std::vector<std::chrono::milliseconds>& delays, const std::stop_token& stop) override {
        std::vector<PlannedDelay> planned;
        for (const std::string& queue : queues_) {
            for (const std::chrono::milliseconds delay : delays) {
                planned.push_back({.delay = delay, .queue = queue});
            }
        }
        transport_.setup_delays(planned, stop);
    }

    /// AMQP cannot ask about a right, so this sends an empty message to a queue that does not exist. It has a transport
    /// of its own to stay out of the metrics, the events and the log.
    void check_right_to_send_to_queues(const std::stop_token& stop) override {
        Options options = side_queue_options(transport_.options(), {});
        options.topology.auto_setup = options.topology.redeclare_on_reconnect = false;
        options.events = {};
        options.tracer = nullptr;
        options.logger = std::make_shared<spdlog::logger>("consoomer");
        Transport probe{std::move(options)};
        std::string refusal;
        try {
            probe.send(Envelope{}.with(AmqpStamp{.mandatory = false, .queue = "amq.consoomer-rights-check"}), stop);
        } catch (const Error& error) {
            const auto* answer = dynamic_cast<const BrokerError*>(&error);
            refusal = answer != nullptr && answer->reply_code() == access_refused ? error.what() : "";
        }
        try {
            probe.close(stop);
        } catch (const Error&) { // NOLINT(bugprone-empty-catch): the send has said all that matters
        }
        if (!refusal.empty()) {
            throw BrokerError{"a worker retries and parks messages through the exchange 'amq.default', so give user " +
                                  in_quotes(transport_.options().connection.user) +
                                  " the write right on it: " + refusal,
                              access_refused};
        }
    }

    void send(Envelope envelope, const std::stop_token& stop) override {
        envelope = addressed(std::move(envelope));
        const auto* address = envelope.stamp<AmqpStamp>();
        const std::string_view suffix = address != nullptr && address->queue ? suffix_of(*address->queue) : "";
        if (!suffix.empty() && transport_.options().topology.auto_setup && !declared(suffix)) {
            setup_side_queues(suffix, stop);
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
            setup_side_queues(suffix, stop);
        }
        transport_.send(std::move(envelope), stop);
    }

    std::optional<Canceller> begin_send(const Envelope& envelope, const Callback& done) override {
        const auto open = std::make_shared<OpenSend>(transport_, addressed(envelope), done);
        open->send(true);
        return [alive = std::weak_ptr{open}] {
            if (const auto sending = alive.lock()) {
                sending->cancel();
            }
        };
    }

    void start_consuming(Subscription subscription) override {
        TransportAccess::keep_unreadable(transport_);
        TransportAccess::watch(transport_, std::move(subscription.notify), subscription.serves_io);
        const std::lock_guard lock{mutex_};
        consuming_ = true;
    }

    std::optional<Envelope> poll() override {
        try {
            // A poll that came after `stop_consuming` would start the consumers again.
            const std::lock_guard lock{mutex_};
            return consuming_ ? TransportAccess::poll(transport_) : std::nullopt;
        } catch (const BrokerError& error) {
            if (!of_side_queues_ || error.reply_code() != not_found) {
                throw;
            }
        }
        // Without auto_setup the user may lack the right to declare, so this rare wait comes only once it is needed.
        transport_.setup();
        throw Error{"its suspect queue was missing, and has been declared", {.retryable = true}};
    }

    [[nodiscard]] IoWait io_wait() override { return TransportAccess::io_wait(transport_); }

    void stop_consuming(const std::stop_token& stop) override {
        {
            const std::lock_guard lock{mutex_};
            consuming_ = false;
        }
        TransportAccess::watch(transport_, {});
        transport_.stop_consuming(stop);
    }

    [[nodiscard]] bool holds(const Envelope& envelope) override { return TransportAccess::holds(transport_, envelope); }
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

    /// Empty unless `queue` is one of our side queues.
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

    Transport transport_;
    bool of_side_queues_;
    std::vector<std::string> queues_;
    std::mutex mutex_;
    bool consuming_ = false;
    std::set<std::string, std::less<>> declared_;
};

} // namespace

Options failure_queue_options(const Options& options, std::string_view suffix) {
    Options failed = side_queue_options(options, suffix);
    std::vector<QueueOptions>& queues = failed.topology.queues;
    if (queues.empty()) {
        throw InvalidArgument{"a failure queue needs a queue to take its name from; add queue= to the DSN"};
    }
    queues.resize(1);
    // Other side queues go without, since older workers declare them too, with no arguments.
    if (queues.front().arguments.empty()) {
        queues.front().arguments = limit_if_quorum();
    }
    if (options.topology.partitions) {
        queues.front().name = options.topology.queue + std::string{suffix};
    }
    failed.topology.declare_queues_on_send = true;
    failed.consume.max_unacked_messages = options.consume.max_unacked_messages;
    failed.publish.default_publish_routing_key = queues.front().name;
    failed.publish.mandatory = true;
    failed.delay.exchange_name = delay_exchange_of(options);
    return failed;
}

std::unique_ptr<Backend> open_amqp_backend(Options options, std::string_view suffix) {
    options.publish.publisher_confirms = true;
    return std::make_unique<AmqpBackend>(
        suffix.empty() ? std::move(options) : side_queue_options(std::move(options), suffix), !suffix.empty());
}

} // namespace consoomer::detail::messaging
