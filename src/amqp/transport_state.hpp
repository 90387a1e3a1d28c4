#pragma once

#include "amqp/consume/receiver.hpp"
#include "amqp/io/transport_core.hpp"
#include "amqp/publish/sender.hpp"

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

namespace consoomer::detail {

struct TransportState {
    explicit TransportState(Options validated)
        : core{std::make_shared<TransportCore>(std::move(validated))}, sender{std::make_shared<Sender>(core)},
          receiver{std::make_shared<Receiver>(core)} {}

    std::shared_ptr<TransportCore> core;
    std::shared_ptr<Sender> sender;
    std::shared_ptr<Receiver> receiver;
    /// Running `consume()` calls. The last to end stops the consumers under the lock, so that no new one is hit by
    /// that.
    std::size_t consume_loops = 0;
    std::mutex consume_loops_mutex;
    Latch closed;
    /// Set before `closed` opens.
    std::optional<ErrorValue> failure_at_close;
};

/// `Transport::consume`.
void run_consume_loop(TransportState& state, const std::function<void(const Envelope&)>& handler,
                      const std::stop_token& stop);

/// Rejects it with a log line. False if it can no longer be settled.
bool reject_because(TransportState& state, const Envelope& envelope, const Error& reason);

} // namespace consoomer::detail
