#pragma once

#include "amqp/io/transport_core.hpp"

#include <consoomer/transport.hpp>

#include <cstddef>
#include <stop_token>
#include <vector>

// The calls about topology, which block the calling thread. transport.hpp has their contracts.
namespace consoomer::detail::admin {

void connect(Context& context, const std::stop_token& stop);
void setup(Context& context, const std::stop_token& stop);
void setup_delays(Context& context, const std::vector<PlannedDelay>& delays, const std::stop_token& stop);
std::vector<TopologyFinding> check_topology(Context& context, const std::stop_token& stop);
std::vector<QueueStats> queue_stats(Context& context, const std::stop_token& stop);
std::size_t purge(Context& context, const std::stop_token& stop);

} // namespace consoomer::detail::admin
