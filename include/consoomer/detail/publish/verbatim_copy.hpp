#pragma once

#include <consoomer/detail/config/message_limits.hpp>
#include <consoomer/detail/protocol/route_headers.hpp>
#include <consoomer/envelope.hpp>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace consoomer::detail {

/// What a queue writes anew for each delivery.
constexpr bool is_per_delivery(std::string_view header) {
    return header == "x-delivery-count" || header == "x-acquired-count" || header == "x-stream-offset";
}

/// Where a received or stored message was first published. Both parts are empty if that is unknown, or if its key only
/// named its queue.
inline ReceivedStamp first_route(const Envelope& envelope) {
    const auto* received = envelope.stamp<ReceivedStamp>();
    ReceivedStamp route = received != nullptr ? *received : ReceivedStamp{};
    if (const auto* address = envelope.stamp<AmqpStamp>(); address != nullptr && address->routing_key) {
        route.routing_key = *address->routing_key;
    }
    if (route.exchange.empty() && route.routing_key == route.queue) {
        route.routing_key.clear();
    }
    return route;
}

/// A copy that a send leaves as it is, with its `x-death` and its `expiration`, whatever `max_body_bytes` says. For a
/// broker, give the `login`: the copy then lacks a `user_id` that would be refused, and a `CC` that would route again.
inline Envelope verbatim_copy(const Envelope& envelope, ReceivedStamp route, std::optional<std::string_view> login) {
    Headers headers = route_header::filtered(envelope.headers(), [&login](std::string_view name) {
        return !is_per_delivery(name) && !(login && name == "CC");
    });
    Properties properties = envelope.properties();
    if (login && properties.user_id != *login) {
        properties.user_id.reset();
    }
    auto mark = std::make_shared<PassedOn>();
    mark->stamp = std::move(route);
    mark->verbatim = true;
    auto content = std::make_shared<Content>(Content{envelope.body(), std::move(headers), {}});
    return EnvelopeAccess::received(std::move(content), std::move(mark)).with_properties(std::move(properties));
}

} // namespace consoomer::detail
