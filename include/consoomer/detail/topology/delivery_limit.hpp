#pragma once

#include <consoomer/field.hpp>

#include <cstdint>

namespace consoomer::detail {

/// The `x-delivery-limit` of the quorum queues that a worker makes. RabbitMQ 3 takes -1 for a limit, and not for none.
inline constexpr std::int32_t side_queue_delivery_limit = 1'000'000'000;

/// The arguments of a failure queue that takes the vhost's default type. If the broker refuses them, as it does for a
/// new classic queue, the declarer makes the queue without them.
inline Table limit_if_quorum() {
    return {{"x-delivery-limit", side_queue_delivery_limit}};
}

/// Whether a quorum queue with that limit can be looked at as often as anyone will.
constexpr bool bears_looks(std::int64_t delivery_limit, int broker_major_version) {
    constexpr std::int64_t out_of_reach = 1'000'000;
    return delivery_limit >= out_of_reach || (delivery_limit < 0 && broker_major_version >= 4);
}

} // namespace consoomer::detail
