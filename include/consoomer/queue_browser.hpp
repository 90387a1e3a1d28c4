#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>
#include <consoomer/transport.hpp>

#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace consoomer {

/// Nothing was read, because reading this queue could destroy messages.
class CONSOOMER_API UnsafeToBrowse : public Error {
public:
    UnsafeToBrowse(const std::string& message, bool can_force) : Error{message}, can_force_{can_force} {}

    /// Whether `BrowseOptions::force` would allow it.
    [[nodiscard]] bool can_force() const noexcept { return can_force_; }

private:
    bool can_force_;
};

/// How a `QueueBrowser` reads.
struct BrowseOptions {
    /// Reads the queue even if it has, or may have, a delivery limit. The broker drops a message that has been
    /// delivered more often than that limit, and each look counts as a delivery.
    bool force = false;
    /// Set this if you mean to remove every message that you read, so that a delivery limit does not matter. If you
    /// leave a message after all, and the queue may have a limit, the message is sent to the end of the queue with its
    /// delivery count reset.
    bool draining = false;
    /// The most messages that are fetched at once, from 1 to 500. If you take long over each message, lower it to stay
    /// within the broker's consumer timeout.
    std::size_t page_size = 500;
};

/// Reads the ready messages of one RabbitMQ queue, oldest first. They stay in the queue, in their order, unless you
/// remove them. It uses at most about 100 MiB, however long the queue is. It is for one thread at a time.
///
/// In AMQP, the only way to look at a message is to take it. So no consumer gets the messages that you have read until
/// `close()`, and after that they are marked as redelivered. If the process dies, the broker gives them all back.
///
/// Each step may take up to `rpc_timeout`. The calls throw what `Transport::get` throws, and `Cancelled` if `stop` is
/// requested.
class CONSOOMER_API QueueBrowser {
public:
    /// Looks the queue up, and creates nothing. `transport` must outlive the browser.
    ///
    /// Throws `UnsafeToBrowse` for an auto-delete queue and for a stream. It does so for a quorum queue too, unless
    /// that was declared with a delivery limit of a million or more, or with the limit turned off on RabbitMQ 4. To
    /// find this out, the user needs the permission to configure the queue.
    QueueBrowser(Transport& transport, std::string queue, const BrowseOptions& options = {},
                 const std::stop_token& stop = {});
    QueueBrowser(const QueueBrowser&) = delete;
    QueueBrowser& operator=(const QueueBrowser&) = delete;
    /// Closes the browser as `close()` does, but logs a failure instead of throwing it.
    ~QueueBrowser();

    /// How many messages were ready at the start. It reads no more than that, so it comes to an end even while new
    /// messages keep arriving.
    [[nodiscard]] std::size_t size() const noexcept;

    /// Returns up to `most` further messages, or none at the end. They have a `ReceivedStamp`, but do not pass them to
    /// `Transport::ack`.
    [[nodiscard]] std::vector<Envelope> next(std::size_t most, const std::stop_token& stop = {});

    /// Marks a message for deletion, which happens in the following `next()` or in `close()`. Throws `InvalidArgument`
    /// unless the message came from the latest `next()`.
    void remove(const Envelope& envelope);

    /// Gives back the messages that were not removed. A quorum queue would put them behind messages that were given
    /// back earlier, so to keep the order this first reads on past those. `stop` cuts that short, and the order may
    /// then change.
    void close(const std::stop_token& stop = {});

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

} // namespace consoomer
