#pragma once

#include "messenger/formats/resending.hpp"

#include <consoomer/envelope.hpp>
#include <consoomer/messenger/retry_strategy.hpp>
#include <consoomer/messenger/stamps.hpp>

#include <chrono>
#include <cstddef>
#include <exception>
#include <optional>
#include <string>

// Where a message that was not handled goes next, and in what form. No I/O.
namespace consoomer::detail::messaging {

/// What failure routing needs to know of the transport that a message came from.
struct FailurePolicy {
    std::string name{};
    messenger::RetryStrategy retry_strategy{};
    /// Empty if a message that gives up is rejected.
    std::string failure_transport{};
    /// Both empty if an undecodable message is rejected.
    std::string undecodable_transport{};
    std::string undecodable_queue{};
    /// Its own, and its failure transport's. They live as long as the bus.
    const MessageFormat* format = nullptr;
    const MessageFormat* failure_format = nullptr;
};

struct HandlerFailure {
    enum class Kind { ordinary, unrecoverable, recoverable, undecodable, cancelled, deferred };

    Kind kind = Kind::ordinary;
    messenger::ErrorDetails details{};
    std::optional<std::chrono::milliseconds> delay{};
    std::exception_ptr exception{};
};

HandlerFailure classify_failure(const std::exception_ptr& exception);

/// Null unless the transport found the message too large or deep for a handler.
inline const Unreadable* unreadable_of(const Envelope& received) {
    return EnvelopeAccess::delivery(received)->unreadable.get();
}

/// A message that was not handled.
struct FailedMessage {
    Envelope envelope{};
    /// The transport's own queue that it belongs to, which a suspect was not taken from.
    std::string queue{};
    std::size_t retry_count = 0;
};

struct Step {
    enum class Kind { retry, park, reject, forward, suspect, defer };

    Kind kind = Kind::reject;
    /// What to send there before the original is acked. Both are empty for `reject`. A body that waits in a file is
    /// still to be appended.
    std::string transport{};
    Envelope envelope{};
    std::chrono::milliseconds delay{0};
    bool undecodable = false;
    /// For `park`: the `.undecodable` queue that it goes to, if not to the transport's own.
    std::string side_queue{};
    /// Its headers and properties travel in its body.
    bool packed = false;
};

/// How long until the next attempt; nothing if there is to be none. `random` is uniform in [0, 1).
std::optional<std::chrono::milliseconds> retry_delay(const messenger::RetryStrategy& strategy, std::size_t retry_count,
                                                     const HandlerFailure& failure, double random);
/// A deferral, a retry while the strategy allows one, and otherwise `give_up`.
Step after_failure(const FailurePolicy& from, const messenger::RetryStrategy& strategy, const FailedMessage& message,
                   const HandlerFailure& failure, WallTime now, double random);
/// With the transport's own strategy.
inline Step after_failure(const FailurePolicy& from, const FailedMessage& message, const HandlerFailure& failure,
                          WallTime now, double random) {
    return after_failure(from, from.retry_strategy, message, failure, now, random);
}
Step give_up(const FailurePolicy& from, const FailedMessage& message, const HandlerFailure& failure, WallTime now);
/// Where a message goes whose step was refused for good. It is never a reject, and nothing if no place is left.
/// `for_its_content` is whether the refusal was about the message rather than the place.
std::optional<Step> after_refusal(const FailurePolicy& from, const FailedMessage& message,
                                  const HandlerFailure& failure, const Step& refused, const std::string& refusal,
                                  bool for_its_content, WallTime now);
Step forward_to(const FailurePolicy& from, const std::string& transport, const MessageFormat& format,
                const FailedMessage& message);

/// The deaths of a process that a message from a suspect queue has seen, its latest delivery included.
std::size_t crashes_of(const Envelope& suspect);
Step to_suspect_queue(const FailurePolicy& from, const FailedMessage& message, std::size_t crashes);

} // namespace consoomer::detail::messaging
