#pragma once

#include "common/callback_thread.hpp"
#include "common/log.hpp"
#include "connection.hpp"

#include <atomic>

namespace consoomer::detail {

/// Tells the program what happens in the background, by a log line and one of `Options::events`. Thread-safe.
class EventDispatcher {
public:
    EventDispatcher(const Options& options, Log log);

    void connection_changed(ConnectionChange change, const ConnectionEvent& event, bool reconnected);
    void send_failed(Envelope envelope, const ErrorValue& failure);

    /// Lets the waiting callbacks run until the deadline, and drops the rest and any later ones.
    void close(Clock::time_point deadline, const std::stop_token& stop);

private:
    void post(std::function<void(const Events&)> callback);

    std::string exchange_;
    Log log_;
    /// A callback can outlive the transport.
    std::shared_ptr<const Events> events_;
    CallbackThread thread_{"consoomer-event"};
    /// It has been said that events are dropped, or they are because of `close`.
    std::atomic<bool> dropping_{false};
};

} // namespace consoomer::detail
