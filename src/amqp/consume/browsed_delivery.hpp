#pragma once

#include <consoomer/envelope.hpp>

#include <string>

namespace consoomer::detail {

/// The delivery of every envelope that a `QueueBrowser` gives. Dropping it does nothing.
struct BrowsedDelivery final : Delivery {
    /// The key with which it reached this queue.
    std::string last_routing_key;
    /// Whether the stamp has the first route from our own headers.
    bool has_first_route = false;
};

} // namespace consoomer::detail
