#pragma once

#include <consoomer/detail/topology/topology_plan.hpp>
#include <consoomer/export.hpp>
#include <consoomer/transport.hpp>

#include <functional>
#include <optional>

namespace consoomer::detail {

/// What a worker needs to wait on several transports at once, and what the adapters for event loops need.
struct CONSOOMER_API TransportAccess {
    static const std::shared_ptr<TransportState>& state(Transport& transport);

    /// Like `try_send`, but a message that finds no room waits in line, for up to `write_timeout`. Unless it is `told`
    /// by the callback, the program hears of a failure as of one that nobody waited for. With a `request`, the
    /// envelope is the reply to it.
    static Canceller begin_send(Transport& transport, Envelope envelope, const Envelope* request, bool told,
                                Callback done);
    static Canceller begin_setup(Transport& transport, Callback done);

    /// The next message if one is buffered. Never blocks: if the transport is not consuming it starts to in the
    /// background, with backoff after failures. Throws, once, the failure of such an attempt.
    static std::optional<Envelope> poll(Transport& transport);

    /// `notify` is called whenever `poll` may have something new to do or say. It runs on any thread, under no lock. An
    /// empty function removes it, but a call may still be on its way then, so it must own what it touches.
    /// With `serves_io`, the watcher promises to sleep only in the transport's `io_wait`.
    static void watch(Transport& transport, std::function<void()> notify, bool serves_io = false);

    /// A function that sleeps until it is stopped, and meanwhile does the transport's socket work if it can, so
    /// that a message needs no thread switch to reach its caller. It may outlive the transport.
    static std::function<void(const std::stop_token&)> io_wait(Transport& transport);

    /// Whether a delivery of this transport can still be settled, as it cannot once its channel is lost.
    static bool holds(Transport& transport, const Envelope& envelope);

    /// From now on, a delivery that is too large or nests too deep is handed out as `Delivery::unreadable`, and not
    /// rejected. A large body waits in a temporary file.
    static void keep_unreadable(Transport& transport);

    /// Makes these requests in order, as `setup()` would, and gives the counts of the last one's queue.
    static QueueStats declare(Transport& transport, const Declarations& steps, const std::stop_token& stop);
};

} // namespace consoomer::detail
