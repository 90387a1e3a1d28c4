#include "event_dispatcher.hpp"

#include <system_error>

namespace consoomer::detail {

EventDispatcher::EventDispatcher(const Options& options, Log log)
    : exchange_{options.topology.exchange}, log_{std::move(log)}, events_{std::make_shared<Events>(options.events)} {}

void EventDispatcher::connection_changed(ConnectionChange change, const ConnectionEvent& event, bool reconnected) {
    const std::string subject =
        (event.direction == Direction::publishing ? "publishing to " : "consuming from ") + in_quotes(exchange_) + ": ";
    auto callback = &Events::lost;
    if (change == ConnectionChange::connected) {
        log_.info(subject + (reconnected ? "reconnected to " : "connected to ") + event.host + ":" +
                  std::to_string(event.port));
        callback = &Events::connected;
    } else if (change == ConnectionChange::blocked) {
        log_.warn(subject + "the broker is blocking publishers: " + event.reason);
        callback = &Events::blocked;
    } else if (change == ConnectionChange::unblocked) {
        log_.info(subject + "the broker takes messages again");
        callback = &Events::unblocked;
    } else {
        log_.warn(subject + event.reason);
    }
    if (change != ConnectionChange::refused && (*events_).*callback) {
        post([callback, event](const Events& events) { (events.*callback)(event); });
    }
}

void EventDispatcher::send_failed(Envelope envelope, const ErrorValue& failure) {
    log_.error("message " + in_quotes(envelope.properties().message_id.value_or("")) +
               " has failed: " + failure.message);
    if (events_->send_failed) {
        post([envelope = std::move(envelope), failure](const Events& events) {
            try {
                failure.raise();
            } catch (const Error& error) {
                events.send_failed(envelope, error);
            }
        });
    }
}

void EventDispatcher::post(std::function<void(const Events&)> callback) {
    try {
        const bool taken = thread_.post([events = events_, log = log_, callback = std::move(callback)] {
            try {
                callback(*events);
            } catch (...) {
                log.current_exception("an event callback threw");
            }
        });
        if (!dropping_.exchange(!taken) && !taken) {
            log_.warn("events are being dropped because their callbacks do not keep up");
        }
    } catch (const std::system_error&) {
        log_.current_exception("event callbacks are delayed, because their thread cannot start");
    }
}

void EventDispatcher::close(Clock::time_point deadline, const std::stop_token& stop) {
    // Even when the broker has used up the time, the callbacks should hear of the sends that failed for it.
    thread_.await_idle(std::max(deadline, deadline_after(std::chrono::seconds{1})), stop);
    dropping_ = true;
    thread_.close();
    log_.flush();
}

} // namespace consoomer::detail
