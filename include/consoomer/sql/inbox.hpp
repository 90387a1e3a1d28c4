#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/envelope.hpp>
#include <consoomer/export.hpp>
#include <consoomer/sql/connection_ref.hpp>
#include <consoomer/sql/options.hpp>
#include <consoomer/sql/transport.hpp>

#include <cstddef>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::sql {

/// A table in your own database that records which messages a consumer has handled. With it, a message that arrives
/// twice takes effect only once.
///
/// You may call every method from any thread. Only `first_time` uses your connection. The other calls open their own,
/// and wait and throw as those of `sql::Transport` do.
class CONSOOMER_API Inbox {
public:
    /// `consumer` is a name of 1 to 190 bytes, which all processes that do the same job must share. The table is
    /// `consoomer_inbox`, unless the option `table_name` is set. It does not connect yet. Throws `InvalidArgument` for
    /// a wrong DSN or name.
    Inbox(std::string_view dsn, std::string_view consumer);
    Inbox(Options options, std::string_view consumer);

    /// Creates the table if it is missing, which `first_time` never does. Any number of processes may do so at once.
    void setup(const std::stop_token& stop = {}) const;
    /// The statements that `setup()` runs, for your own migrations. It does no I/O.
    [[nodiscard]] std::vector<std::string> setup_statements() const;

    /// Records the message's `message_id` in the transaction that is open on `connection`. It returns true if the
    /// message is new, and false if a committed transaction has already recorded it. If another transaction is
    /// recording it right now, the call waits for that one to end. If you roll back, the id is forgotten.
    ///
    /// Before it runs a statement, it throws `InvalidArgument` if the message has no id, if no transaction is open, or
    /// if the connection is to another kind of database. If the statement fails, it throws `DatabaseError` and you
    /// should roll back. The exceptions of a `StatementRunner` pass through.
    [[nodiscard]] bool first_time(const ConnectionRef& connection, const Envelope& envelope) const;

    /// Deletes this consumer's ids that are older than `age`, in many short statements, and returns their number. If
    /// such a message arrives again, it counts as new. Throws `InvalidArgument` if `age` is negative.
    std::size_t prune(Duration age, const std::stop_token& stop = {}) const;

    [[nodiscard]] const Options& options() const noexcept { return options_; }

private:
    Options options_;
    /// As the table holds it.
    std::string consumer_;
};

} // namespace consoomer::sql
