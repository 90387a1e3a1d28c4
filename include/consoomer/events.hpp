#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>

#include <cstdint>
#include <functional>
#include <string>

namespace consoomer {

/// A transport has two connections: one for sending and one for receiving.
enum class Direction { publishing, consuming };

/// Says which connection an event is about.
struct ConnectionEvent {
    Direction direction = Direction::publishing;
    std::string host{};
    std::uint16_t port = 0;
    /// Why the connection was lost or blocked. It is empty for the other events.
    std::string reason{};
};

/// Callbacks that tell you what happens in the background. They run in order on a thread of their own, and may call the
/// transport. If one throws, the exception is logged. If 10,000 events are waiting, further ones are dropped with a
/// warning.
struct Events {
    /// A connection was opened.
    std::function<void(const ConnectionEvent&)> connected{};
    /// An open connection was lost.
    std::function<void(const ConnectionEvent&)> lost{};
    /// The broker has stopped taking messages, for example because it is short of memory or disk space.
    std::function<void(const ConnectionEvent&)> blocked{};
    /// The broker takes messages again.
    std::function<void(const ConnectionEvent&)> unblocked{};
    /// A send that nobody waited for has failed. The envelope can be sent again, and keeps its `message_id`.
    std::function<void(const Envelope&, const Error&)> send_failed{};
};

} // namespace consoomer
