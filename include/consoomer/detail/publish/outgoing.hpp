#pragma once

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/protocol/claim_check.hpp>
#include <consoomer/detail/protocol/route_headers.hpp>
#include <consoomer/detail/topology/delay_plan.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/options.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail {

/// A message that has been checked and routed.
struct Outgoing {
    /// Where its body travels.
    enum class Body : std::uint8_t { in_message, to_store, stored };

    /// What it counts against the publish window.
    std::size_t size = 0;
    /// As the program gave it, less its delivery.
    Envelope envelope{};
    /// These view the plan's text, or this message's own.
    std::string_view exchange{};
    std::string_view routing_key{};
    std::unique_ptr<const std::string> own_key{};
    /// Headers and properties in place of the envelope's, if they differ. It has no body.
    std::unique_ptr<Content> rewritten{};
    std::unique_ptr<DelayRoute> delay{};
    bool mandatory = true;
    Body body = Body::in_message;
    /// For a body to store: where that of a received envelope came from.
    std::shared_ptr<const BodyOrigin> body_origin{};

    [[nodiscard]] const Headers& headers() const { return rewritten ? rewritten->headers : envelope.headers(); }
    [[nodiscard]] const Properties& properties() const {
        return rewritten ? rewritten->properties : envelope.properties();
    }

    /// That whose body is written; null for none.
    [[nodiscard]] const std::shared_ptr<const Content>& written_content() const noexcept {
        static const std::shared_ptr<const Content> none;
        return body == Body::stored ? none : EnvelopeAccess::content(envelope);
    }
    [[nodiscard]] std::string_view written_body() const noexcept {
        return body == Body::stored ? std::string_view{} : envelope.body();
    }

    /// The envelope keeps its body, for a report of its failure.
    void refer_to(const BodyReference& reference) {
        reference.write_to(rewrite().headers);
        body = Body::stored;
    }

    void set_routing_key(std::string key) {
        own_key = std::make_unique<const std::string>(std::move(key));
        routing_key = *own_key;
    }

    void drop_content() noexcept {
        envelope = {};
        rewritten.reset();
        body_origin.reset();
    }

    Content& rewrite() {
        if (!rewritten) {
            rewritten = std::make_unique<Content>(Content{{}, envelope.headers(), envelope.properties()});
        }
        return *rewritten;
    }
};

/// Decides where messages go and what they carry. Immutable.
class SendPlan {
public:
    /// `options` must be valid and outlive it, and it the messages that it plans.
    explicit SendPlan(const Options& options)
        : options_{&options}, delays_{options},
          exchange_{uses_default_exchange(options.topology) ? "" : options.topology.exchange} {}

    [[nodiscard]] const DelayPlan& delays() const noexcept { return delays_; }

    /// Throws `InvalidArgument`.
    [[nodiscard]] Outgoing message(Envelope envelope) const {
        Outgoing out = checked(std::move(envelope));
        const auto* amqp = out.envelope.stamp<AmqpStamp>();
        const auto* delay = out.envelope.stamp<DelayStamp>();
        out.exchange = exchange_;
        out.routing_key = options_->publish.default_publish_routing_key;
        if (const std::string* key = own_key_of(out.envelope)) {
            check_name("the routing key", *key);
            out.set_routing_key(*key);
        }
        out.mandatory =
            amqp != nullptr ? amqp->mandatory.value_or(options_->publish.mandatory) : options_->publish.mandatory;

        std::string queue;
        if (amqp != nullptr && amqp->queue) {
            queue = *amqp->queue;
            check_queue(queue);
            record_first_route(out);
        }
        if (delay != nullptr && delay->delay.count() > 0) {
            add_delay(out, delay->delay, std::move(queue));
        } else if (!queue.empty()) {
            out.exchange = {};
            out.set_routing_key(std::move(queue));
        }
        EnvelopeAccess::release_delivery(out.envelope);
        return out;
    }

    /// The answer to `request`. Throws `InvalidArgument`.
    [[nodiscard]] Outgoing reply(const Envelope& request, Envelope response) const {
        const Properties& asked = request.properties();
        if (!asked.reply_to || asked.reply_to->empty()) {
            throw InvalidArgument{"cannot reply: the message has no reply_to property, so it is not a request"};
        }
        check_name("property reply_to", *asked.reply_to);
        const auto* delay = response.stamp<DelayStamp>();
        if (response.stamp<AmqpStamp>() != nullptr || (delay != nullptr && delay->delay.count() > 0)) {
            throw InvalidArgument{
                "a reply goes straight to its caller, so it cannot have an AmqpStamp or DelayStamp; remove the stamp"};
        }
        Outgoing out = checked(std::move(response));
        out.set_routing_key(*asked.reply_to);
        out.mandatory = false; // the broker returns even a reply that it delivered
        Properties& properties = out.rewrite().properties;
        properties.correlation_id = asked.correlation_id ? asked.correlation_id : asked.message_id;
        properties.reply_to.reset();
        EnvelopeAccess::release_delivery(out.envelope);
        return out;
    }

private:
    [[nodiscard]] Outgoing checked(Envelope&& envelope) const {
        Outgoing out{.envelope = std::move(envelope)};
        if (out.envelope.stamp<ReceivedStamp>() != nullptr && !PassedOn::marks_verbatim(out.envelope)) {
            strip_received(out);
        }
        const std::size_t body_size = out.envelope.body().size();
        if (const std::size_t limit = options_->consume.max_body_bytes;
            limit != 0 && body_size > limit && !PassedOn::marks(out.envelope)) {
            throw InvalidArgument{"a body of " + std::to_string(body_size) +
                                  " bytes is above max_body_bytes=" + std::to_string(limit) +
                                  "; send a smaller body, or raise that option for both senders and consumers"};
        }
        if (const auto* stamp = out.envelope.stamp<PriorityStamp>();
            stamp && !std::in_range<std::uint8_t>(stamp->priority)) {
            throw InvalidArgument{"priority " + std::to_string(stamp->priority) + " is not between 0 and 255"};
        }
        for (const TableEntry& header : out.headers()) {
            if (header.name.starts_with(route_header::prefix)) {
                throw InvalidArgument{"header " + in_quotes(header.name) +
                                      " has a name that is reserved for routing; rename it"};
            }
        }
        check_properties(out.properties());
        out.size = body_size + checked_size(out.headers(), headers_limit_for(out.envelope));
        if (body_size > options_->claim_check.above && is_enabled(options_->claim_check)) {
            out.body = Outgoing::Body::to_store;
            const Delivery* delivery = EnvelopeAccess::delivery(out.envelope);
            out.body_origin = delivery != nullptr ? delivery->body_origin : nullptr;
        }
        return out;
    }

    void strip_received(Outgoing& out) const {
        Content& content = out.rewrite();
        content.headers = route_header::filtered(content.headers, [](std::string_view name) {
            return !is_added_by_broker(name) && name != "CC" && !name.starts_with(route_header::prefix);
        });
        if (EnvelopeAccess::properties_as_received(out.envelope)) {
            content.properties.expiration.reset();
            // The broker refuses another user's id, and only the callback knows ours.
            if (options_->connection.credentials || content.properties.user_id != options_->connection.user) {
                content.properties.user_id.reset();
            }
        }
    }

    /// Null too for a message from a transport that has no exchanges and keys.
    static const ReceivedStamp* first_route_of(const Envelope& envelope) {
        const auto* received = envelope.stamp<ReceivedStamp>();
        return received != nullptr && !(received->exchange.empty() && received->routing_key.empty()) ? received
                                                                                                     : nullptr;
    }

    static const std::string* own_key_of(const Envelope& envelope) {
        if (const auto* amqp = envelope.stamp<AmqpStamp>(); amqp != nullptr && amqp->routing_key) {
            return &*amqp->routing_key;
        }
        const ReceivedStamp* first = first_route_of(envelope);
        return first != nullptr ? &first->routing_key : nullptr;
    }

    static void check_queue(const std::string& queue) {
        if (queue.empty()) {
            throw InvalidArgument{"the queue to send to has an empty name; give one in the AmqpStamp"};
        }
        check_name("the queue name", queue);
    }

    /// A message for one queue travels under that queue's name.
    void record_first_route(Outgoing& out) const {
        const ReceivedStamp* first = first_route_of(out.envelope);
        if (first == nullptr && PassedOn::marks_verbatim(out.envelope)) {
            return;
        }
        Headers& headers = out.rewrite().headers;
        headers.set(std::string{route_header::first_exchange}, first != nullptr ? first->exchange : exchange_);
        headers.set(std::string{route_header::first_key}, out.routing_key);
    }

    void add_delay(Outgoing& out, std::chrono::milliseconds delay, std::string queue) const {
        if (out.properties().expiration) {
            throw InvalidArgument{
                "a message cannot have both a delay and an expiration, which would cut the delay short"};
        }
        Headers& headers = out.rewrite().headers;
        headers = route_header::filtered(headers, [](std::string_view name) { return !is_added_by_broker(name); });
        if (queue.empty()) {
            headers.set(std::string{route_header::first_exchange}, exchange_);
            headers.set(std::string{route_header::first_key}, out.routing_key);
        }
        if (queue.empty() && exchange_.empty()) { // the nameless exchange routes by queue name
            queue = out.routing_key;
            check_queue(queue);
        }
        const auto* stamp = out.envelope.stamp<PriorityStamp>();
        const int priority = stamp != nullptr ? stamp->priority : out.properties().priority.value_or(0);
        out.delay =
            std::make_unique<DelayRoute>(delays_.route(delay, out.routing_key, std::move(queue), priority, headers));
        out.exchange = out.delay->exchange;
        out.mandatory = true; // a return then means that the delay queue has been deleted
    }

    const Options* options_;
    DelayPlan delays_;
    /// As the broker names it.
    std::string exchange_;
};

} // namespace consoomer::detail
