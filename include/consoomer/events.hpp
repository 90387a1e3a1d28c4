#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>

#include <cstdint>
#include <functional>
#include <string>

namespace consoomer {

/// A transport has one connection for each.
enum class Direction { publishing, consuming };

struct ConnectionEvent {
    Direction direction = Direction::publishing;
    std::string host{};
    std::uint16_t port = 0;
    /// Why it was lost or blocked; otherwise empty.
    std::string reason{};
};

/// Callbacks for what happens in the background. They run in order on a thread of their own, and may call the
/// transport. An exception from one is logged. While 10,000 events wait, further ones are dropped with a warning.
struct Events {
    std::function<void(const ConnectionEvent&)> connected{};
    std::function<void(const ConnectionEvent&)> lost{};
    /// The broker has stopped taking messages, as under a memory or disk alarm.
    std::function<void(const ConnectionEvent&)> blocked{};
    std::function<void(const ConnectionEvent&)> unblocked{};
    /// A send that nobody waited for has failed. The envelope can be sent again, and keeps its `message_id`.
    std::function<void(const Envelope&, const Error&)> send_failed{};
};

} // namespace consoomer
