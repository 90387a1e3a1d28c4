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

/// Reading the queue could destroy messages, so none was read.
class CONSOOMER_API UnsafeToBrowse : public Error {
public:
    UnsafeToBrowse(const std::string& message, bool can_force) : Error{message}, can_force_{can_force} {}

    /// Whether `BrowseOptions::force` would read it.
    [[nodiscard]] bool can_force() const noexcept { return can_force_; }

private:
    bool can_force_;
};

struct BrowseOptions {
    /// Reads a queue that has a delivery limit, or may have one. Each look then counts toward that limit.
    bool force = false;
    /// The caller means to remove all that it reads, which a delivery limit does not endanger. On a queue that may have
    /// one, a message that it leaves after all is sent to the end of the queue, with a fresh count.
    bool draining = false;
    /// The most messages that are fetched at once, from 1 to 500. A slow caller lowers it, to stay within the broker's
    /// consumer timeout.
    std::size_t page_size = 500;
};

/// Reads the ready messages of one RabbitMQ queue from its head, and leaves them there in their order unless it is told
/// to remove them. It needs about 100 MiB at most, however long the queue is. For one thread at a time.
///
/// AMQP can only look at a message by taking it, so until `close()` no consumer gets what has been read, and afterwards
/// those messages count as redelivered. If the process dies, the broker gives them all back.
///
/// Each step may take `rpc_timeout`. Calls throw what `Transport::get` does, and `Cancelled` on `stop`.
class CONSOOMER_API QueueBrowser {
public:
    /// Looks the queue up, and creates nothing. Throws `UnsafeToBrowse` for an auto-delete queue, for a stream, and for
    /// a quorum queue unless it was declared with a delivery limit of a million or more, or with none on RabbitMQ 4.
    /// To tell, it needs the right to configure the queue. `transport` must outlive it.
    QueueBrowser(Transport& transport, std::string queue, const BrowseOptions& options = {},
                 const std::stop_token& stop = {});
    QueueBrowser(const QueueBrowser&) = delete;
    QueueBrowser& operator=(const QueueBrowser&) = delete;
    /// Does what `close()` does, but only logs.
    ~QueueBrowser();

    /// The messages that were ready at the start. It reads no more than that, so it ends while others keep coming.
    [[nodiscard]] std::size_t size() const noexcept;

    /// The next messages, at most `most`; none at the end. They have a `ReceivedStamp`, and are not for
    /// `Transport::ack`.
    [[nodiscard]] std::vector<Envelope> next(std::size_t most, const std::stop_token& stop = {});

    /// Has a message of the latest `next()` deleted, by the following `next()` or by `close()`. Throws
    /// `InvalidArgument` for any other.
    void remove(const Envelope& envelope);

    /// Gives back what was not removed. A quorum queue puts that behind what it was given back before, so to keep the
    /// order this first reads on past those messages. `stop` cuts that short, which can change the order.
    void close(const std::stop_token& stop = {});

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

} // namespace consoomer
