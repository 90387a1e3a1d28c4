#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace consoomer {

/// Says where one message goes. A stamp is a setting for a single message, which you add with `Envelope::with`.
struct AmqpStamp {
    /// Replaces `default_publish_routing_key`, and the key that a received envelope came with.
    std::optional<std::string> routing_key{};
    /// Replaces the option `mandatory` for this message.
    std::optional<bool> mandatory{};
    /// Sends the message to this queue only, instead of through the exchange. A retry needs that.
    std::optional<std::string> queue{};
};

/// Makes the broker hold a message back for that long, up to ten years. Zero or less means no delay.
struct DelayStamp {
    std::chrono::milliseconds delay{0};
};

/// The priority of a message, from 0 to 255. A classic queue ignores it unless it has the argument `x-max-priority`.
struct PriorityStamp {
    int priority = 0;
};

/// Says where a received message came from. Get it with `Envelope::stamp`.
struct ReceivedStamp {
    std::string queue{};
    /// The exchange that the message was first sent to, even if it has been delayed or retried since.
    std::string exchange{};
    /// The routing key that it was first sent with.
    std::string routing_key{};
    /// The broker has delivered the message before. It may only have been fetched ahead, without any handler seeing it.
    bool redelivered = false;
    /// How often the message was delivered before. Only quorum queues count this. For other queues it is 1 if
    /// `redelivered` is set, and otherwise 0.
    std::uint64_t delivery_count = 0;
    /// The broker's number for this delivery, which is unique within one `generation`.
    std::uint64_t delivery_tag = 0;
    /// Rises each time the transport opens a new channel to receive on. A message from an earlier generation can no
    /// longer be settled.
    std::uint64_t generation = 0;
    /// The message's position, if it came from a stream.
    std::optional<std::uint64_t> stream_offset{};
};

} // namespace consoomer
