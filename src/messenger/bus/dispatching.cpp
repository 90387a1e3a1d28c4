#include "dispatching.hpp"

#include "handling_scope.hpp"

#include "common/trace_scope.hpp"
#include "messenger/formats/formats.hpp"
#include <consoomer/blob_store.hpp>
#include <consoomer/detail/text.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace consoomer::detail::messaging {

namespace {

/// The same limits on every kind of transport, so that a test in memory finds what a broker would refuse.
void check_limits(const Envelope& envelope) {
    if (const auto* delay = envelope.stamp<DelayStamp>();
        delay != nullptr && delay->delay > messenger::RetryStrategy::longest_delay) {
        throw InvalidArgument{"a DelayStamp may be ten years at most"};
    }
    if (const auto* priority = envelope.stamp<PriorityStamp>();
        priority != nullptr && !std::in_range<std::uint8_t>(priority->priority)) {
        throw InvalidArgument{"a PriorityStamp must be from 0 to 255"};
    }
}

Envelope stamped(Content content, const DispatchStamps& stamps, std::time_t now) {
    content.properties.timestamp = Timestamp{static_cast<std::uint64_t>(now)};
    Envelope envelope{std::move(content.body), std::move(content.headers), std::move(content.properties)};
    if (stamps.delay) {
        envelope = envelope.with(*stamps.delay);
    }
    if (stamps.priority) {
        envelope = envelope.with(*stamps.priority);
    }
    return stamps.amqp ? envelope.with(*stamps.amqp) : envelope;
}

/// One copy of a message, and where it goes: to a backend, or else to a handler.
struct Destination {
    std::string_view transport{};
    Envelope envelope{};
    Backend* backend = nullptr;
    std::shared_ptr<const Handler> handler{};
    /// The routing key, if that is the message's type.
    std::string_view type_as_key{};
    /// Neither the dispatch nor the format chose a routing key.
    bool has_default_key = false;
};

/// An empty `transport` stands for a message with no route.
Destination destination_for(BusState& bus, std::string_view transport, std::string_view type, Envelope envelope) {
    check_limits(envelope);
    Destination destination{transport, std::move(envelope),
                            transport.empty() ? nullptr : bus.transports().message_sender(transport)};
    if (destination.backend == nullptr) {
        destination.handler = bus.synchronous_handler(type);
        if (!destination.handler) {
            throw messenger::NoHandler{in_quotes(type) + " has no handler in this program, and " +
                                       (transport.empty()
                                            ? "no route; add it to the routing, or call route_to()"
                                            : in_quotes(transport) + " is synchronous; add one with bus.on()")};
        }
    }
    return destination;
}

/// Its span is the one that its handlers continue.
messenger::EncodedMessage::Copy unsent_copy(BusState& bus, const Destination& to, std::string_view type) {
    if (to.backend == nullptr) {
        throw InvalidArgument{
            in_quotes(type) +
            " has no queue on its route and is handled at once, so it cannot be sent later; route it to a queue"};
    }
    return {std::string{to.transport},
            traced_send(bus.tracer(), to.transport, to.envelope, [](Envelope traced) { return traced; })};
}

/// What to do about an `Unroutable`.
std::string advice_for(const Destination& to) {
    if (to.has_default_key) {
        return ". Its routing key is the DSN's default_publish_routing_key, since Symfony's formats do not route by "
               "type; set that, or give the transport the format 'plain'";
    }
    return to.type_as_key.empty() || to.backend == nullptr
               ? ""
               : ". Its routing key is its type, so add binding_keys[]=" + printable(to.type_as_key) +
                     " to the worker's DSN and start the worker first";
}

void deliver(BusState& bus, const Destination& to, const std::stop_token& stop, OpenDispatch* open = nullptr) {
    traced_send(bus.tracer(), to.transport, to.envelope, [&](Envelope traced) {
        if (to.backend != nullptr) {
            open != nullptr ? open->send(*to.backend, std::move(traced), advice_for(to))
                            : to.backend->send(std::move(traced), stop);
            return;
        }
        const MessageFormat& format = bus.transports().format(to.transport);
        try {
            MessageInfo info = format.read(traced);
            messenger::Context context{.envelope = traced,
                                       .type = info.type,
                                       .transport = to.transport,
                                       .stopping = stop,
                                       .cloud_event = std::move(info.cloud_event)};
            traced_handle(bus.tracer(), to.transport, traced, [&] {
                const std::shared_ptr<const void> message = format.decode(traced, *to.handler);
                context.decoded = {message.get(), to.handler->type};
                to.handler->call(message.get(), context);
            });
        } catch (...) {
            HandlingScope::blame_another();
            throw;
        }
    });
}

} // namespace

void dispatch_message(BusState& bus, const DeclaredType& declared, const ErasedMessage& message,
                      const DispatchStamps& stamps, messenger::EncodedMessage* unsent, OpenDispatch* open) {
    Dispatch dispatch{
        .type = declared.name, .message = nullptr, .stamps = &stamps, .php_type = declared.php_type.get()};
    nlohmann::json json;
    std::string encoded;
    if (declared.codec) {
        encoded = declared.codec->encode(message.value);
        dispatch.encoded = encoded;
        dispatch.content_type = declared.codec->content_type;
    } else if (message.to_json != nullptr) {
        message.to_json(message.value, json);
        dispatch.message = &json;
    } else {
        throw InvalidArgument{"cannot encode " + in_quotes(declared.name) +
                              ": give its type a to_json and include nlohmann/json.hpp, or declare it with a codec"};
    }
    const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());

    // All copies are made first, so that a wrong one sends nothing.
    std::vector<Destination> destinations;
    const auto add = [&](std::string_view transport) {
        Envelope envelope = stamped(bus.transports().format(transport).encode(dispatch), stamps, now);
        AmqpStamp address = stamps.amqp.value_or(AmqpStamp{});
        const bool addressed = address.routing_key || address.queue || transport.empty();
        address.routing_key = addressed ? std::nullopt : bus.transports().routing_key_for(transport, declared.name);
        if (address.routing_key) {
            envelope = envelope.with(address);
        }
        destinations.push_back(destination_for(bus, transport, declared.name, std::move(envelope)));
        destinations.back().type_as_key = address.routing_key == declared.name ? std::string_view{declared.name} : "";
        destinations.back().has_default_key = !addressed && !address.routing_key;
    };
    for (const std::string& name : stamps.transports ? stamps.transports->names : declared.transports) {
        if (std::ranges::find(destinations, name, &Destination::transport) == destinations.end()) {
            add(bus.transports().find(name).name);
        }
    }
    if (destinations.empty()) {
        add({});
    }
    for (const Destination& destination : destinations) {
        if (unsent != nullptr) {
            unsent->copies.push_back(unsent_copy(bus, destination, declared.name));
            continue;
        }
        try {
            deliver(bus, destination, stamps.stop, open);
        } catch (const Unroutable&) {
            throw_with_advice(std::current_exception(), advice_for(destination));
        }
    }
}

void send_envelope(BusState& bus, const std::string& transport, const Envelope& envelope, const std::stop_token& stop) {
    const MessageFormat& format = bus.transports().format(transport);
    if (!has_claim_check(envelope)) { // its body was checked when it was first sent
        format.check_sendable(envelope, transport);
    } else if (bus.transports().sender(transport) == nullptr) {
        throw InvalidArgument{"the message's body is in a store, so a synchronous handler cannot take it; call "
                              "load_body() first"};
    }
    deliver(bus, destination_for(bus, transport, format.type_of(envelope), envelope), stop);
}

} // namespace consoomer::detail::messaging
