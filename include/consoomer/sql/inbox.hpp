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

/// A table in the caller's own database that records which messages a consumer has handled, so that a message that
/// arrives twice takes effect once.
///
/// Every method may be called from any thread. Only `first_time` uses the caller's connection. The other calls connect
/// by the DSN, and wait and throw as those of `sql::Transport` do.
class CONSOOMER_API Inbox {
public:
    /// All processes that do one job share a `consumer` name, of 1 to 190 bytes. The table is `consoomer_inbox`, unless
    /// `table_name` is given. No I/O. Throws `InvalidArgument`.
    Inbox(std::string_view dsn, std::string_view consumer);
    Inbox(Options options, std::string_view consumer);

    /// Creates the table if it is missing. Any number of processes may do so at once.
    void setup(const std::stop_token& stop = {}) const;
    /// What `setup()` runs, for a migration. No I/O.
    [[nodiscard]] std::vector<std::string> setup_statements() const;

    /// Records the `message_id` in the transaction that is open on `connection`. False if a committed transaction has
    /// recorded it already. If another is doing so now, it waits for that one's outcome. A rollback forgets the id.
    ///
    /// Throws `InvalidArgument`, before any statement, if the message has no id, or the connection has no open
    /// transaction or leads to another kind of database. Throws `DatabaseError` if the statement fails; roll back then.
    /// What a callable throws passes through.
    [[nodiscard]] bool first_time(const ConnectionRef& connection, const Envelope& envelope) const;

    /// Forgets this consumer's ids that are older than `age`, in many short statements, and says how many. A repeat
    /// that comes later counts as new. Throws `InvalidArgument` for a negative age.
    std::size_t prune(Duration age, const std::stop_token& stop = {}) const;

    [[nodiscard]] const Options& options() const noexcept { return options_; }

private:
    Options options_;
    /// As the table holds it.
    std::string consumer_;
};

} // namespace consoomer::sql
