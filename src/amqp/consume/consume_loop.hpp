#pragma once

#include "amqp/publish/send_queue.hpp"
#include "receiver.hpp"

namespace consoomer::detail {

/// After a stop, how long the last message's confirms and the cancelling of the consumers may each take.
inline constexpr Duration parting_grace = std::chrono::seconds{2};

/// Whether a handler that throws this has its message rejected, and not requeued.
[[nodiscard]] bool rejects_message(const Error& thrown);

/// `Transport::consume`. The sends are those that a handler's message waits for.
void run_consume_loop(TransportCore& core, Receiver& receiver, SendQueue& sends,
                      const std::function<void(const Envelope&)>& handler, const std::stop_token& stop);

} // namespace consoomer::detail
