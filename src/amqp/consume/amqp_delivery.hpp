#pragma once

#include "object_pool.hpp"

#include <consoomer/envelope.hpp>

#include <typeinfo>

namespace consoomer::detail {

class Receiver;

struct AmqpDelivery final : Delivery {
    ~AmqpDelivery() override;

    std::size_t queue = 0;
    /// Set when it is handed out.
    std::shared_ptr<Receiver> owner;
    /// Under the delivery buffer's lock.
    bool settled = false;
    /// A stream cannot take a message back, so we keep what it takes to hand it out again.
    std::shared_ptr<const Content> stream_content;
    /// The content that it came with, if that is small enough for its memory to be kept. Only for comparing.
    const Content* reusable = nullptr;
    /// It came with a claim check, and is not handed out until its body has been loaded.
    bool awaits_body = false;
    /// If that proves impossible, it is handed out as unreadable, and not rejected.
    bool kept_if_unreadable = false;
};

struct SpareMessages {
    /// A reusable message's size on the wire, and the most that its body may have room for.
    static constexpr std::size_t largest = std::size_t{8} << 10U;

    ObjectPool<Content> contents;
    /// They hold their receiver, so they must be cleared when it closes.
    ObjectPool<AmqpDelivery> deliveries;
};

/// Null unless an AMQP transport made the envelope.
inline AmqpDelivery* amqp_delivery_of(const Envelope& envelope) noexcept {
    Delivery* delivery = EnvelopeAccess::delivery(envelope);
    return delivery != nullptr && typeid(*delivery) == typeid(AmqpDelivery) ? static_cast<AmqpDelivery*>(delivery)
                                                                            : nullptr;
}

/// For an envelope that is known to be ours.
inline AmqpDelivery& own_delivery_of(const Envelope& envelope) noexcept {
    return *static_cast<AmqpDelivery*>(EnvelopeAccess::delivery(envelope)); // NOLINT(*-static-cast-downcast)
}

} // namespace consoomer::detail
