#pragma once

#include "amqp/protocol/error_value.hpp"

#include <consoomer/callback.hpp>
#include <consoomer/circuit_breaker.hpp>
#include <consoomer/detail/publish/outgoing.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace consoomer::detail {

/// One send, from its acceptance to its outcome.
struct Publish {
    enum class Stage : std::uint8_t { unwritten, written, withdrawn };

    /// From this size on, a blocking caller that is ahead of the socket waits a little for it.
    static constexpr std::size_t least_paced_size = std::size_t{128} << 10U;

    explicit Publish(Outgoing&& outgoing) noexcept
        : paced{outgoing.size >= least_paced_size && outgoing.body == Outgoing::Body::in_message},
          message{std::move(outgoing)} {}

    void drop_content() noexcept {
        if (std::exchange(has_content, false)) {
            message.drop_content();
        }
    }

    // What a confirm touches comes first, since by then the whole has left the cache.
    std::atomic<Stage> stage{Stage::unwritten};
    /// Never changes.
    bool paced;

    // Under the send queue's lock.
    bool done = false;
    /// A caller or a `Confirmation` can still ask for the outcome.
    bool watched = true;
    /// Its caller has the outcome or is sure to get it, so nobody else need be told.
    bool seen = false;
    /// A `flush()` has thrown for it.
    bool flushed = false;
    /// Another thread's `flush_all()` has thrown for it.
    bool told_to_others = false;
    /// No caller has ever held it, so it can serve another send once it is confirmed.
    bool reusable = false;
    /// Rises with each send of the transport.
    std::uint64_t id = 0;
    std::uint64_t thread = 0;

    // The loop's.
    /// Anyone's to read once it is done.
    std::unique_ptr<ErrorValue> failure;
    /// When it began to wait for room, or was last queued or written.
    Clock::time_point since;
    CircuitBreaker::Ticket ticket;
    bool has_content = true;
    bool may_have_arrived = false;
    /// It must be the only one in flight, to show whether it is what closes the channel.
    bool alone = false;
    bool delay_redeclared = false;
    /// The loop's until it is done.
    Outgoing message;
    std::size_t failed_attempts = 0;

    // Set before it is queued.
    /// Set if it is a request.
    std::optional<Clock::time_point> reply_deadline;
    /// If set, it is called with the outcome.
    Callback on_done;
};

using Publishes = std::vector<std::shared_ptr<Publish>>;

} // namespace consoomer::detail
