#pragma once

#include <consoomer/envelope.hpp>

#include <cstddef>
#include <functional>
#include <stop_token>
#include <string_view>

namespace consoomer::messenger {

/// What a handler may want to know beyond its message. The views live until the handler returns.
struct Context {
    /// As received, with its `ReceivedStamp`, which a synchronous dispatch lacks. The worker settles it.
    Envelope envelope{};
    /// The PHP class name.
    std::string_view type{};
    std::string_view transport{};
    /// Earlier retries on this transport.
    std::size_t retry_count = 0;
    /// Requested when the worker begins to stop. Finish if you can, or throw `Cancelled`: that gives the message back
    /// at no cost in retries.
    std::stop_token stopping{};
    /// Requested when the `shutdown_timeout` has passed too. End at once: a second later the message is given back.
    std::stop_token abandoned{};
};

/// Runs around each handler, and calls `next` to go on. Returning without calling it counts as handled; what it
/// throws counts as the handler's failure.
using Middleware = std::function<void(const Context& context, const std::function<void()>& next)>;

} // namespace consoomer::messenger
