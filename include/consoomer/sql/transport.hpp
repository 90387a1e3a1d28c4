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

/// The database refused a statement. The text quotes the database's reason.
class CONSOOMER_API DatabaseError : public Error {
public:
    using Error::Error;
};

/// A queue in a table on PostgreSQL, MySQL, MariaDB or SQLite. The table has Symfony Messenger's layout.
///
/// You may call every method from any thread. A call connects if it needs to, within `connect_timeout`, and each
/// statement may take `query_timeout`. A failure is thrown as `ConnectionError`, `Timeout` or `DatabaseError`, or as
/// `Cancelled` if the stop token ended a wait. The transport can still be used afterwards.
///
/// In the child of a `fork()`, a transport that the parent had used throws `Closed`. Destroying it there does not harm
/// the parent's connections.
class CONSOOMER_API Transport {
public:
    /// Checks the DSN, and throws `InvalidArgument` if it is wrong. It does not connect or start a thread yet.
    explicit Transport(std::string_view dsn);
    explicit Transport(Options options);

    /// A transport that was moved from can only be assigned to or destroyed.
    Transport(Transport&& other) noexcept;
    Transport& operator=(Transport&& other) noexcept;

    /// Gives back the messages that were not settled, and writes the acks that are still open. It waits up to five
    /// seconds, and logs what it could not write.
    ~Transport();

    /// Creates the table if it is missing, whatever `auto_setup` says. An existing one is left as it is.
    void setup(const std::stop_token& stop = {});
    /// Connects, and says whether the table exists. It creates nothing.
    [[nodiscard]] bool table_exists(const std::stop_token& stop = {});

    /// Stores a message, and returns the id of its row once that is committed. After a failure,
    /// `Error::may_have_arrived()` says whether the row may exist anyway.
    ///
    /// The end of a `DelayStamp` is rounded up to a whole second. `AmqpStamp::queue` stores the message under another
    /// `queue_name`. The row keeps the routing key, and a message without a `message_id` gets a UUID.
    RowId send(const Envelope& envelope, const std::stop_token& stop = {});
    /// Stores several messages in one transaction, so either all are stored or none.
    void send_all(std::span<const Envelope> envelopes, const std::stop_token& stop = {});

    /// Waits for messages, claims up to `prefetch` of them, and returns those. The result is empty if `timeout` passes
    /// or `stop` is requested first. If the database cannot be reached it throws, so an outage never looks like an
    /// empty queue. The claims are renewed until you settle the messages. `ReceivedStamp::delivery_tag` is the row's
    /// id.
    [[nodiscard]] std::vector<Envelope> get(Duration timeout, const std::stop_token& stop = {});

    /// Deletes the message's row in the background, after an outage if there is one. It returns false if the message
    /// was already settled, or if another worker has claimed it since. Throws `InvalidArgument` if this transport did
    /// not deliver it.
    ///
    /// It does not block, except after `stop_consuming()`. Then it waits up to five seconds for the row to be deleted.
    bool ack(const Envelope& envelope);
    /// Deletes the row just as `ack()` does. A table has no dead-letter exchange, and Symfony does the same.
    bool reject(const Envelope& envelope);
    /// Releases the row, to be delivered again at once. The result and the errors are those of `ack()`.
    bool requeue(const Envelope& envelope);
    /// Waits up to `query_timeout` until earlier acks, rejects and requeues are committed, and throws if they are not.
    void flush(const std::stop_token& stop = {});
    /// Releases the rows that were claimed ahead and not yet handed to you. Waiting `get()` calls return, and a later
    /// one starts receiving again. It waits up to five seconds and does not throw.
    void stop_consuming(const std::stop_token& stop = {});

    /// Returns up to `limit` rows (1 to 10,000) whose ids are above `after`, in any state. A late page is as quick to
    /// get as the first.
    [[nodiscard]] Page list(const Selection& selection = {}, RowId after = 0, std::size_t limit = 50,
                            const std::stop_token& stop = {});
    /// Like `list()`, but every body is empty, so such rows are for showing and must not be sent. Only bodies in PHP's
    /// own format are read, to find their type and history, which are returned as headers.
    [[nodiscard]] Page list_without_bodies(const Selection& selection = {}, RowId after = 0, std::size_t limit = 50,
                                           const std::stop_token& stop = {});
    /// Returns the row with that id, or nothing if the queue has none.
    [[nodiscard]] std::optional<Row> find(RowId id, const std::stop_token& stop = {});
    /// Counts the selected rows by their state.
    [[nodiscard]] Counts count(const Selection& selection = {}, const std::stop_token& stop = {});
    /// Counts the selected rows by their type and last error. It has to read the headers of each.
    [[nodiscard]] Groups group(const Selection& selection = {}, const Progress& progress = {},
                               const std::stop_token& stop = {});
    /// The name of every queue that has rows in the table, sorted. It returns at most 10,000.
    [[nodiscard]] std::vector<std::string> queue_names(const std::stop_token& stop = {});

    /// Lets you move rows somewhere else. It claims each selected row that existed when the call began, including
    /// delayed ones, and calls `send` with it.
    ///
    /// `send` should return true once its copy is confirmed, and only then is the row deleted. If it returns false, the
    /// row stays. If it throws, that row and all later ones stay, and the exception passes through.
    BulkResult send_back(const Selection& selection, const std::function<bool(const Row&)>& send,
                         const BulkOptions& bulk = {}, const std::stop_token& stop = {});
    /// Deletes the selected rows that existed when the call began, a page at a time.
    BulkResult remove(const Selection& selection, const BulkOptions& bulk = {}, const std::stop_token& stop = {});
    /// Deletes the queue's ready and delayed rows, and returns their number.
    std::size_t purge(const std::stop_token& stop = {});

    /// This and `health()` never connect or wait for the database.
    [[nodiscard]] Metrics metrics() const;
    [[nodiscard]] Health health() const;
    [[nodiscard]] const Options& options() const;

private:
    [[nodiscard]] detail::Queue& queue() const;

    std::unique_ptr<detail::Queue> queue_;
};

} // namespace consoomer::sql
