#pragma once

#include "amqp/io/transport_core.hpp"

#include <consoomer/detail/topology/delay_plan.hpp>
#include <consoomer/transport.hpp>

#include <cstddef>
#include <stop_token>
#include <vector>

// The calls about topology. All but the `begin_` ones block the calling thread. transport.hpp has their contracts.
namespace consoomer::detail::admin {

void connect(TransportCore& core, const std::stop_token& stop);
void setup(TransportCore& core, const std::stop_token& stop);
Canceller begin_connect(TransportCore& core, Callback done);
Canceller begin_setup(TransportCore& core, Callback done);
void setup_delays(TransportCore& core, const std::vector<DelayRoute>& routes, const std::stop_token& stop);
std::vector<TopologyFinding> check_topology(TransportCore& core, const std::stop_token& stop);
std::vector<QueueStats> queue_stats(TransportCore& core, const std::stop_token& stop);
std::size_t purge(TransportCore& core, const std::stop_token& stop);
/// See `TransportAccess::declare`.
QueueStats declare(TransportCore& core, const Declarations& steps, const std::stop_token& stop);

} // namespace consoomer::detail::admin
