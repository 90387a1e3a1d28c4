#include <consoomer/messenger/bus.hpp>

#include "bus_state.hpp"
#include "wire.hpp"

#include <consoomer/detail/text.hpp>
#include <consoomer/detail/trace_scope.hpp>

#include <algorithm>

namespace consoomer::messenger {

using namespace detail::messaging;
using detail::in_quotes;

namespace {

/// The same limits on every kind of transport, so that a test in memory finds what a broker would refuse.
void check_limits(const Envelope& envelope) {
    if (const auto* delay = envelope.stamp<DelayStamp>();
        delay != nullptr && delay->delay > RetryStrategy::longest_delay) {
        throw InvalidArgument{"a DelayStamp may be ten years at most"};
    }
    if (const auto* priority = envelope.stamp<PriorityStamp>();
        priority != nullptr && !std::in_range<std::uint8_t>(priority->priority)) {
        throw InvalidArgument{"a PriorityStamp must be from 0 to 255"};
    }
}

Headers headers_for(const std::string& type, const DispatchStamps& stamps, const std::string& bus_name) {
    Headers headers = stamps.headers;
    if (headers.contains("type")) {
        throw InvalidArgument{"a HeaderStamp cannot set 'type', which holds the declared class name"};
    }
    headers.set("type", type);
    if (!stamps.headers.empty()) {
        try {
            read_label(headers);
        } catch (const DecodeError& error) {
            throw InvalidArgument{std::string{"Symfony could not decode a HeaderStamp: "} + error.what()};
        }
    }
    if (!bus_name.empty()) {
        stamp_bus_name(headers, bus_name);
    }
    if (stamps.delay && stamps.delay->delay.count() > 0) {
        stamp_delay(headers, stamps.delay->delay);
    }
    return headers;
}

Envelope stamped(std::string body, Headers headers, const DispatchStamps& stamps) {
    const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
    Envelope envelope{std::move(body),
                      std::move(headers),
                      {.content_type = "application/json", .timestamp = Timestamp{static_cast<std::uint64_t>(now)}}};
    if (stamps.delay) {
        envelope = envelope.with(*stamps.delay);
    }
    if (stamps.priority) {
        envelope = envelope.with(*stamps.priority);
    }
    return stamps.amqp ? envelope.with(*stamps.amqp) : envelope;
}

/// Where one copy goes: to a backend, or else to a handler.
struct Destination {
    std::string_view transport{};
    detail::Backend* backend = nullptr;
    std::shared_ptr<const Handler> handler{};
};

/// An empty `transport` stands for a message with no route.
Destination destination_for(BusState& bus, std::string_view transport, std::string_view type) {
    Destination destination{transport, transport.empty() ? nullptr : bus.transports().json_sender(transport)};
    if (destination.backend == nullptr) {
        destination.handler = bus.synchronous_handler(type);
        if (!destination.handler) {
            throw NoHandler{in_quotes(type) + " has no handler in this program, and " +
                            (transport.empty() ? "no route; add it to the routing, or call route_to()"
                                               : in_quotes(transport) + " is synchronous; add one with bus.on()")};
        }
    }
    return destination;
}

void deliver(const BusState& bus, const Destination& to, const Envelope& envelope, const std::stop_token& stop) {
    detail::traced_send(bus.tracer(), to.transport, envelope, [&](Envelope traced) {
        if (to.backend != nullptr) {
            to.backend->send(std::move(traced), stop);
            return;
        }
        const Context context{.envelope = traced,
                              .type = traced.headers().text("type").value_or(""),
                              .transport = to.transport,
                              .stopping = stop};
        detail::traced_handle(bus.tracer(), to.transport, traced,
                              [&] { to.handler->call(decode_body(traced.body(), *to.handler).get(), context); });
    });
}

} // namespace

void Declaration::route(std::vector<std::string> transports) const {
    bus_->route(type_, std::move(transports));
}

Bus::Bus(Config config, TransportFactory sql) : state_{std::make_shared<BusState>(std::move(config), std::move(sql))} {}

Declaration Bus::declare_type(std::type_index type, std::string_view php_class,
                              const std::vector<std::string>& interfaces) {
    state_->declare(type, php_class, interfaces);
    return {state_, type};
}

void Bus::add_handler(std::type_index type, Handler handler) {
    state_->add_handler(nullptr, type, std::move(handler));
}

void Bus::dispatch_json(std::type_index type, const nlohmann::json& message, const DispatchStamps& stamps) {
    const DeclaredType declared = state_->declared(type);
    const Envelope envelope =
        stamped(encode_body(message, declared.php_class),
                headers_for(declared.php_class, stamps, state_->transports().config().bus_name), stamps);
    check_limits(envelope);

    // All are looked up first, so that a wrong one sends nothing.
    std::vector<Destination> destinations;
    for (const std::string& name : stamps.transports ? stamps.transports->names : declared.transports) {
        if (std::ranges::find(destinations, name, &Destination::transport) == destinations.end()) {
            destinations.push_back(destination_for(*state_, state_->transports().find(name).name, declared.php_class));
        }
    }
    if (destinations.empty()) {
        destinations.push_back(destination_for(*state_, {}, declared.php_class));
    }
    for (const Destination& destination : destinations) {
        deliver(*state_, destination, envelope, stamps.stop);
    }
}

std::shared_ptr<const void> Bus::decode_as(std::type_index type, const Handler& handler,
                                           const Envelope& envelope) const {
    const std::string wanted = state_->declared(type).php_class;
    if (const Label label = read_label(envelope.headers()); label.type != wanted) {
        throw DecodeError{"the envelope holds a " + in_quotes(label.type) + ", not a " + in_quotes(wanted)};
    }
    return decode_body(envelope.body(), handler);
}

void Bus::send(std::string_view transport, const Envelope& envelope, const std::stop_token& stop) {
    const std::string& name = state_->transports().find(transport).name;
    if (const std::string reason = why_undecodable(envelope); !reason.empty()) {
        throw InvalidArgument{"not sent to " + in_quotes(name) + ", where Symfony would delete it: " + reason};
    }
    check_limits(envelope);
    deliver(*state_, destination_for(*state_, name, envelope.headers().text("type").value_or("")), envelope, stop);
}

std::string Bus::send_back(const Envelope& failed, const std::stop_token& stop) {
    History history = history_of(failed);
    if (history.original_transport.empty()) {
        throw InvalidArgument{"the message does not say which transport it failed on; name one to send it to"};
    }
    const detail::Backend* backend = state_->transports().json_sender(history.original_transport);
    const std::vector<std::string> queues = backend != nullptr ? backend->queues() : std::vector<std::string>{};
    AmqpStamp address{.mandatory = true};
    if (queues.size() == 1) {
        address.queue = queues.front();
    } else if (std::ranges::find(queues, history.original_queue) != queues.end()) {
        address.queue = history.original_queue;
    } else if (!history.original_queue.empty()) {
        throw InvalidArgument{"the message failed on queue " + in_quotes(history.original_queue) + ", which " +
                              in_quotes(history.original_transport) + " no longer has; name a transport to send it to"};
    }
    send(history.original_transport, with_fresh_count(failed).with(std::move(address)), stop);
    return std::move(history.original_transport);
}

void Bus::setup(std::string_view transport, const std::stop_token& stop) {
    if (detail::Backend* backend = state_->transports().sender(transport)) {
        backend->setup(stop);
    }
}

std::vector<std::string> Bus::setup_all(const std::stop_token& stop) {
    std::vector<std::string> done;
    for (const std::string& name : transport_names()) {
        if (state_->transports().has_foreign_scheme(name)) {
            state_->log().warn("transport " + in_quotes(name) + " is not set up, since its scheme is not one of ours");
        } else {
            setup(name, stop);
            done.push_back(name);
        }
    }
    return done;
}

std::vector<std::string> Bus::transport_names() const {
    std::vector<std::string> names;
    std::ranges::transform(state_->transports().config().transports, std::back_inserter(names), &TransportConfig::name);
    return names;
}

TransportInfo Bus::describe(std::string_view transport) const {
    return state_->transports().describe(transport);
}

std::map<std::string, Metrics> Bus::metrics() const {
    return state_->transports().sender_metrics();
}

InMemoryTransport Bus::in_memory(std::string_view transport) const {
    if (describe(transport).kind != TransportKind::in_memory) {
        throw InvalidArgument{"transport " + in_quotes(transport) + " is not in-memory://"};
    }
    return {state_->transports().memory(), std::string{transport}};
}

TestClock Bus::clock() const {
    return TestClock{state_->transports().memory()};
}

} // namespace consoomer::messenger
