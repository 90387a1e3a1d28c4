#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/messenger/encoded_message.hpp>
#include <consoomer/sql/connection_ref.hpp>
#include <consoomer/sql/options.hpp>
#include <consoomer/sql/transport.hpp>

#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::sql {

namespace detail {
struct OutboxState;
}

/// Counts the committed rows of an outbox that no relay has sent yet.
struct OutboxBacklog {
    std::size_t waiting = 0;
    /// How long ago the first waiting row was added. It is zero if none is waiting.
    Duration oldest_age{0};
    /// The rows that the broker refused for good. They stay until a person retries or removes them.
    std::size_t set_aside = 0;
};

/// A table in your own database for messages that must be sent if, and only if, your transaction commits. A `Relay`
/// reads the table and sends them.
///
/// You may call every method from any thread, and copies are cheap. Only `add` uses your connection. The other calls
/// open their own, and wait and throw as those of `sql::Transport` do.
class CONSOOMER_API Outbox {
public:
    /// The table is `consoomer_outbox`, unless the option `table_name` is set. It does not connect yet. Throws
    /// `InvalidArgument` for a wrong DSN.
    explicit Outbox(std::string_view dsn);
    explicit Outbox(Options options);
    /// Moving an outbox copies it, so an outbox is never left empty.
    Outbox(const Outbox&) = default;
    Outbox& operator=(const Outbox&) = default;
    ~Outbox() = default;

    /// Creates the tables that are missing, which `add` never does. Any number of processes may do so at once.
    void setup(const std::stop_token& stop = {}) const;
    /// The statements that `setup()` runs, for your own migrations. It does no I/O.
    [[nodiscard]] std::vector<std::string> setup_statements() const;
    [[nodiscard]] bool table_exists(const std::stop_token& stop = {}) const;

    /// Adds a message in the transaction that is open on `connection`. If none is open, the row is committed at once.
    /// It returns the `message_id`, which is a new UUID if the message had none.
    ///
    /// Before it runs a statement, it throws `InvalidArgument` if no broker could take the message, or if the
    /// connection is to another kind of database. If the statement fails, it throws `DatabaseError` and you should roll
    /// back. The exceptions of a `StatementRunner` pass through.
    std::string add(const ConnectionRef& connection, const Envelope& envelope) const;
    /// The same for the result of `Bus::encode`. It adds a row, and returns an id, for each transport of the route.
    std::vector<std::string> add(const ConnectionRef& connection, const messenger::EncodedMessage& message) const;

    /// Counts the rows that are waiting. That takes longer the more there are.
    [[nodiscard]] OutboxBacklog backlog(const std::stop_token& stop = {}) const;

    /// The options of the queue that holds the rows that were set aside. Use `sql::Transport{outbox.failed_options()}`
    /// to list and remove them.
    [[nodiscard]] const Options& failed_options() const noexcept;
    /// Gives a row that was set aside another try: adds its envelope to the outbox, with the same `message_id` and
    /// route, and commits. It does not delete the old row. To do both, call it from the function that you pass to
    /// `sql::Transport::send_back`. Throws `InvalidArgument` as `add` does.
    void put_back(const Envelope& set_aside, const std::stop_token& stop = {}) const;

    [[nodiscard]] const Options& options() const noexcept;

private:
    std::shared_ptr<detail::OutboxState> state_;
};

} // namespace consoomer::sql
