#pragma once

#include "amqp/consume/consume_loop.hpp"
#include "amqp/io/transport_core.hpp"
#include "amqp/publish/sender.hpp"

namespace consoomer::detail {

struct TransportState {
    explicit TransportState(Options validated)
        : core{std::make_shared<TransportCore>(std::move(validated))}, sender{std::make_shared<Sender>(core)},
          receiver{std::make_shared<Receiver>(core)} {}

    std::shared_ptr<TransportCore> core;
    std::shared_ptr<Sender> sender;
    std::shared_ptr<Receiver> receiver;
    Waiter closed{core->loop()};
    /// Set before `closed` completes.
    std::optional<ErrorValue> failure_at_close;
};

} // namespace consoomer::detail
