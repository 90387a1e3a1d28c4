#pragma once

#include "context.hpp"
#include "receiver.hpp"
#include "sender.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <stop_token>

namespace consoomer::detail {

struct TransportState {
    explicit TransportState(Options validated)
        : context{std::make_shared<Context>(std::move(validated))}, sender{std::make_shared<Sender>(context)},
          receiver{std::make_shared<Receiver>(context)} {}

    std::shared_ptr<Context> context;
    std::shared_ptr<Sender> sender;
    std::shared_ptr<Receiver> receiver;
    /// Running `consume()` calls.
    std::atomic<std::size_t> consume_loops{0};
};

/// `Transport::consume`.
void run_consume_loop(TransportState& state, const std::function<void(const Envelope&)>& handler,
                      const std::stop_token& stop);

/// Rejects it with a log line. False if it can no longer be settled.
bool reject_because(TransportState& state, const Envelope& envelope, const Error& reason);

} // namespace consoomer::detail
