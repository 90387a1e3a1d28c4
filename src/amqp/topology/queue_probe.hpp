#pragma once

#include "amqp/io/transport_core.hpp"

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

namespace consoomer::detail {

/// How a queue was declared. Policies do not show here.
struct QueueSettings {
    /// Nothing if the broker would not say; the other fields then mean nothing.
    std::optional<QueueType> type{};
    bool auto_delete = false;
    std::optional<std::int64_t> delivery_limit{};
};

/// AMQP cannot ask for a queue's settings, but the refusal of a declaration names one that differs. So this declares a
/// queue that exists until they agree, which changes nothing. It blocks.
QueueSettings probe_queue(TransportCore& core, const std::string& queue, const std::stop_token& stop);

} // namespace consoomer::detail
