#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/errors.hpp>
#include <consoomer/export.hpp>
#include <consoomer/metrics.hpp>
#include <consoomer/sql/options.hpp>
#include <consoomer/sql/row.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::sql {

namespace detail {
class Queue;
}

/// The database refused a statement. The text quotes its reason.
class CONSOOMER_API DatabaseError : public Error {
public:
    using Error::Error;
};

/// One queue in Symfony Messenger's table, on PostgreSQL, MySQL, MariaDB or SQLite.
///
/// Every method may be called from any thread. A call connects if need be, within `connect_timeout`, and gives each
/// statement `query_timeout`. It throws `ConnectionError`, `Timeout` or `DatabaseError`, and `Cancelled` if its stop
/// token ends a wait; the transport stays usable. In the child of a `fork()`, a transport that the parent had used
/// throws `Closed`, and destroying it leaves the parent's connections alone.
class CONSOOMER_API Transport {
public:
    /// Validates, or throws `InvalidArgument`. No I/O and no thread yet.
    explicit Transport(std::string_view dsn);
    explicit Transport(Options options);

    /// A transport that was moved from can only be assigned to or destroyed.
    Transport(Transport&& other) noexcept;
    Transport& operator=(Transport&& other) noexcept;

    /// Gives back unsettled messages and writes pending acks, for up to five seconds. It logs what it could not write.
    ~Transport();

    /// Creates the table if it is missing, whatever `auto_setup` says. An existing one is left as it is.
    void setup(const std::stop_token& stop = {});
    /// Connects, and says whether the table exists. It creates nothing.
    [[nodiscard]] bool table_exists(const std::stop_token& stop = {});

    /// Returns once the row is committed. A `DelayStamp` ends on the next whole second, and `AmqpStamp::queue` names
    /// another `queue_name`. After a failure, `Error::may_have_arrived()` says whether the row may be there.
    /// The row keeps the routing key, and a message with no `message_id` gets a UUID.
    RowId send(const Envelope& envelope, const std::stop_token& stop = {});
    /// Like `send()`, in one transaction: all or none.
    void send_all(std::span<const Envelope> envelopes, const std::stop_token& stop = {});

    /// The claimed messages at hand, at most `prefetch`; none if `timeout` passes or `stop` comes first. It throws if
    /// the database cannot be asked: an outage never looks like an empty queue. Claims are renewed until they are
    /// settled. `ReceivedStamp::delivery_tag` is the row's id.
    [[nodiscard]] std::vector<Envelope> get(Duration timeout, const std::stop_token& stop = {});

    /// Has the row deleted in the background, after an outage if need be. False if the message is settled already or
    /// its claim has passed to another worker. Throws `InvalidArgument` if this transport did not deliver it.
    /// It does not block, except after `stop_consuming()`, when it waits up to five seconds for the write.
    bool ack(const Envelope& envelope);
    /// The same as `ack()`, as in Symfony: a table has no dead letters.
    bool reject(const Envelope& envelope);
    /// Like `ack()`, but the row is released, to be delivered again at once.
    bool requeue(const Envelope& envelope);
    /// Waits up to `query_timeout` until earlier settlements are committed, or throws why they are not.
    void flush(const std::stop_token& stop = {});
    /// Releases what was claimed and not handed out, and ends waiting `get()` calls; a later one starts again. Waits up
    /// to five seconds and does not throw.
    void stop_consuming(const std::stop_token& stop = {});

    /// Up to `limit` rows (1 to 10,000) with ids above `after`, in any state. Late pages are as quick as the first.
    [[nodiscard]] Page list(const Selection& selection = {}, RowId after = 0, std::size_t limit = 50,
                            const std::stop_token& stop = {});
    /// Like `list()`, but every body is empty. Only those in PHP's own format are read, for their type and history,
    /// which come as headers. Such a row is for showing: do not send it.
    [[nodiscard]] Page list_without_bodies(const Selection& selection = {}, RowId after = 0, std::size_t limit = 50,
                                           const std::stop_token& stop = {});
    [[nodiscard]] std::optional<Row> find(RowId id, const std::stop_token& stop = {});
    [[nodiscard]] Counts count(const Selection& selection = {}, const std::stop_token& stop = {});
    /// Reads the headers of every selected row.
    [[nodiscard]] Groups group(const Selection& selection = {}, const Progress& progress = {},
                               const std::stop_token& stop = {});
    /// Every `queue_name` that has rows in the table, sorted; at most 10,000.
    [[nodiscard]] std::vector<std::string> queue_names(const std::stop_token& stop = {});

    /// Claims each selected row that existed when the call began, delayed ones too, and calls `send` with it. The row
    /// is removed only after `send` has returned true, which it should once its copy is confirmed. False leaves the
    /// row. An exception leaves it and all later rows, and passes through.
    BulkResult send_back(const Selection& selection, const std::function<bool(const Row&)>& send,
                         const BulkOptions& bulk = {}, const std::stop_token& stop = {});
    /// Deletes the selected rows that existed when the call began, a page at a time.
    BulkResult remove(const Selection& selection, const BulkOptions& bulk = {}, const std::stop_token& stop = {});
    /// Deletes the queue's ready and delayed rows, and says how many.
    std::size_t purge(const std::stop_token& stop = {});

    /// These never block on the database or connect.
    [[nodiscard]] Metrics metrics() const;
    [[nodiscard]] Health health() const;
    [[nodiscard]] const Options& options() const;

private:
    [[nodiscard]] detail::Queue& queue() const;

    std::unique_ptr<detail::Queue> queue_;
};

} // namespace consoomer::sql
