#pragma once

#include "amqp/consume/consume_loop.hpp"
#include "amqp/io/transport_core.hpp"
#include "amqp/publish/sender.hpp"

namespace consoomer::detail {

struct TransportState {
    explicit TransportState(Options validated)
        : core{std::make_shared<TransportCore>(std::move(validated))}, sender{std::make_shared<Sender>(core)},
          receiver{std::make_shared<Receiver>(core)} {}

    /// Each call that never waits comes here first. Throws `Closed` once closing has begun.
    void prepare_to_call_back();

    /// `Transport::close`.
    void close(const std::stop_token& stop);
    /// Refuses further calls at once, and does the waiting of `close` on a thread of its own, since the I/O thread
    /// cannot wait for its own end. `done` is called there.
    static void begin_close(const std::shared_ptr<TransportState>& state, const std::stop_token& stop, Callback done);
    /// The rest of `close`, for the caller that `TransportCore::begin_closing` has answered with `first`.
    void finish_closing(bool first, const std::stop_token& stop);

    std::shared_ptr<TransportCore> core;
    std::shared_ptr<Sender> sender;
    std::shared_ptr<Receiver> receiver;
    Waiter closed{core->loop()};
    /// Set before `closed` completes.
    std::optional<ErrorValue> failure_at_close;

    /// Callbacks wait where the loop cannot see them, so the first one reserves it for the I/O thread.
    enum class Reservation : std::uint8_t { none, held, ended };
    std::atomic<Reservation> reservation{Reservation::none};
};

/// The callback of a close that a destructor has begun.
[[nodiscard]] Callback log_failure_of_destructor(Log log);

} // namespace consoomer::detail
