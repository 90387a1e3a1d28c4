#pragma once

#include "amqp/publish/send_queue.hpp"
#include "receiver.hpp"

namespace consoomer::detail {

/// `Transport::consume`. The sends are those that a handler's message waits for.
void run_consume_loop(TransportCore& core, Receiver& receiver, SendQueue& sends,
                      const std::function<void(const Envelope&)>& handler, const std::stop_token& stop);

} // namespace consoomer::detail
