#pragma once

#include "bell.hpp"
#include "failure_road.hpp"
#include "lane.hpp"
#include "worker_state.hpp"

#include <cstddef>
#include <list>
#include <mutex>
#include <stop_token>

namespace consoomer::detail::messaging {

/// A message on its way to its next step.
struct Hop {
    Lane* lane = nullptr;
    Traveller message{};
    Failure failure{};
    Step step{};
    std::size_t failed_attempts = 0;
};

/// Takes messages to their next step, and acks each only once it has arrived. What does not arrive is held, unacked,
/// so that handlers can go on with other messages. Thread-safe.
class Courier {
public:
    /// `released` rings when a held message has gone. `abandon` cuts sends short.
    Courier(WorkerState& worker, Bell& released, std::stop_token abandon)
        : worker_{worker}, released_{released}, abandon_{std::move(abandon)} {}

    /// One attempt on the calling thread. False if the message is held.
    bool take(Hop hop);

    /// Tries the held messages again and again, with backoff, until `stop`.
    void keep_trying(const std::stop_token& stop);

    /// Tries the held messages once more, and gives back those that still do not arrive, as it will any later ones.
    void finish();

private:
    bool attempt(Hop& hop);
    void arrived(const Hop& hop);
    void give_back(const Hop& hop);
    /// Whether none is left.
    bool try_held();

    WorkerState& worker_;
    Bell& released_;
    std::stop_token abandon_;
    Bell added_;
    std::mutex mutex_;
    std::list<Hop> held_;
    bool finished_ = false;
};

} // namespace consoomer::detail::messaging
