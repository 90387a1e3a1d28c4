#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace consoomer {

/// Where one send goes.
struct AmqpStamp {
    /// Overrides the key that a received envelope came with, and `default_publish_routing_key`.
    std::optional<std::string> routing_key{};
    /// Overrides the `mandatory` option.
    std::optional<bool> mandatory{};
    /// Sends to this queue alone instead of the exchange, as a retry needs.
    std::optional<std::string> queue{};
};

/// Holds one send back at the broker, for at most ten years. Zero or less is no delay.
struct DelayStamp {
    std::chrono::milliseconds delay{0};
};

/// The priority of one send, from 0 to 255. A classic queue needs `x-max-priority` to honour it.
struct PriorityStamp {
    int priority = 0;
};

/// Where a received envelope came from.
struct ReceivedStamp {
    std::string queue{};
    /// As first published, after a delay or a retry too.
    std::string exchange{};
    std::string routing_key{};
    /// The broker has handed it out before. That alone does not mean that a handler has seen it.
    bool redelivered = false;
    /// Earlier deliveries, as a quorum queue counts them. Other queues do not count: 1 if `redelivered`, else 0.
    std::uint64_t delivery_count = 0;
    /// Unique within one `generation`.
    std::uint64_t delivery_tag = 0;
    /// Counts the transport's consuming channels. An envelope of an earlier one can no longer be settled.
    std::uint64_t generation = 0;
    /// Its place in a stream.
    std::optional<std::uint64_t> stream_offset{};
};

} // namespace consoomer
