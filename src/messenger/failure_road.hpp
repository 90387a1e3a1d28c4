#pragma once

#include "wire.hpp"

#include <consoomer/envelope.hpp>
#include <consoomer/messenger/retry_strategy.hpp>
#include <consoomer/messenger/stamps.hpp>

#include <chrono>
#include <cstddef>
#include <exception>
#include <optional>
#include <string>

// Where a message that was not handled goes next, and with what headers. No I/O.
namespace consoomer::detail::messaging {

/// What the road needs to know of the transport that a message came from.
struct Station {
    std::string name{};
    messenger::RetryStrategy retry_strategy{};
    /// Empty if a message that gives up is rejected.
    std::string failure_transport{};
    /// Both empty if an undecodable message is rejected.
    std::string undecodable_transport{};
    std::string undecodable_queue{};
};

struct Failure {
    enum class Kind { ordinary, unrecoverable, recoverable, undecodable, cancelled };

    Kind kind = Kind::ordinary;
    messenger::ErrorDetails details{};
    std::optional<std::chrono::milliseconds> delay{};
    std::exception_ptr exception{};
};

Failure classify_failure(const std::exception_ptr& exception);

/// A message as the road sees it.
struct Traveller {
    Envelope envelope{};
    /// The transport's own queue that it belongs to, which a suspect was not taken from.
    std::string queue{};
    std::size_t retry_count = 0;
};

struct Step {
    enum class Kind { retry, park, reject, forward, suspect };

    Kind kind = Kind::reject;
    /// What to send there before the original is acked. Both are empty for `reject`.
    std::string transport{};
    Envelope envelope{};
    std::chrono::milliseconds delay{0};
    bool undecodable = false;
};

/// A retry while the strategy allows one, and otherwise `give_up`. `random` is uniform in [0, 1).
Step after_failure(const Station& from, const Traveller& message, const Failure& failure, WallTime now, double random);
Step give_up(const Station& from, const Traveller& message, const Failure& failure, WallTime now);
Step forward_to(const std::string& transport, const Traveller& message);

/// The deaths of a process that a message from a suspect queue has seen, its latest delivery included.
std::size_t crashes_of(const Envelope& suspect);
Step to_suspect_queue(const Station& from, const Traveller& message, std::size_t crashes);

} // namespace consoomer::detail::messaging
