#pragma once

#include "amqp/protocol/error_value.hpp"

#include <consoomer/callback.hpp>
#include <consoomer/circuit_breaker.hpp>
#include <consoomer/detail/publish/outgoing.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace consoomer::detail {

/// One send, from its acceptance to its outcome.
struct Publish {
    enum class Stage : std::uint8_t { unwritten, written, withdrawn };

    explicit Publish(Outgoing outgoing) : message{std::move(outgoing)} {}

    /// The loop's, until it is done.
    Outgoing message;
    /// Set if it is a request.
    std::optional<Clock::time_point> reply_deadline;
    /// If set, it is called with the outcome.
    Callback on_done;
    std::atomic<Stage> stage{Stage::unwritten};

    // Under the send queue's lock.
    /// Rises with each send of the transport.
    std::uint64_t id = 0;
    std::uint64_t thread = 0;
    bool done = false;
    /// A caller or a `Confirmation` can still ask for the outcome.
    bool watched = true;
    /// Its caller has the outcome or is sure to get it, so nobody else need be told.
    bool seen = false;
    /// A `flush()` has thrown for it.
    bool flushed = false;
    /// Another thread's `flush_all()` has thrown for it.
    bool told_to_others = false;

    // The loop's.
    /// Anyone's to read once it is done.
    std::unique_ptr<ErrorValue> failure;
    CircuitBreaker::Ticket ticket;
    std::size_t failed_attempts = 0;
    bool may_have_arrived = false;
    /// It must be the only one in flight, to show whether it is what closes the channel.
    bool alone = false;
    bool delay_redeclared = false;
    /// When it began to wait for room, or was last queued or written.
    Clock::time_point since;
};

using Publishes = std::vector<std::shared_ptr<Publish>>;

} // namespace consoomer::detail
