#pragma once

#include "event_count.hpp"
#include "failure_routing.hpp"
#include "message_source.hpp"
#include "worker_state.hpp"

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>

namespace consoomer::detail::messaging {

/// For the log.
std::string message_name(std::string_view type, std::string_view transport);

/// A message on its way to its next step.
struct PendingRedelivery {
    MessageSource* source = nullptr;
    FailedMessage message{};
    HandlerFailure failure{};
    Step step{};
    std::size_t failed_attempts = 0;
    /// One of its steps has been refused for good, so it does not wait for the next to be put right.
    bool refused = false;
};

/// Takes messages to their next step, and acks each only once it has arrived. What does not arrive is held, unacked,
/// so that handlers can go on with other messages. A step that is refused for good is replaced by another. Thread-safe.
class Redeliverer {
public:
    /// `released` is notified when a held message has gone. `abandon` cuts sends short. `fail` ends the run, once a
    /// message that no place will take has been given back.
    Redeliverer(WorkerState& worker, EventCount& released, std::stop_token abandon,
                std::function<void(std::exception_ptr)> fail)
        : worker_{worker}, released_{released}, abandon_{std::move(abandon)}, fail_{std::move(fail)} {}

    /// One attempt on the calling thread.
    void take(PendingRedelivery pending);

    /// For a thread that must not wait: the attempt is left to `keep_trying`, `finish` or `take_handed_over`.
    void hand_over(PendingRedelivery pending);
    void take_handed_over();

    /// Tries the held messages once. Whether none is left.
    bool try_held();

    /// Tries the held messages again and again, with backoff, until `stop`.
    void keep_trying(const std::stop_token& stop);

    /// Tries the held messages once more, and gives back those that still do not arrive, as it will any later ones.
    void finish();

private:
    /// Whether the message is settled.
    bool attempt(PendingRedelivery& pending);
    void send(PendingRedelivery& pending);
    /// Whether the step's destination has refused everything for so long that nobody seems to be putting it right.
    bool keeps_refusing(const Step& step);
    void arrived(const PendingRedelivery& pending);
    void give_back(const PendingRedelivery& pending, const std::string& reason);
    void give_back_at_stop(const PendingRedelivery& pending);

    WorkerState& worker_;
    EventCount& released_;
    std::stop_token abandon_;
    std::function<void(std::exception_ptr)> fail_;
    std::condition_variable added_;
    /// Lets one body at a time out of its temporary file.
    std::mutex large_body_mutex_;
    std::mutex mutex_;
    std::list<PendingRedelivery> held_;
    std::list<PendingRedelivery> handed_over_;
    std::map<std::string, Clock::time_point> refusing_since_;
    bool finished_ = false;
};

} // namespace consoomer::detail::messaging
