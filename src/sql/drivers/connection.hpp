#pragma once

#include "common/log.hpp"
#include "common/thread.hpp"
#include "platform/wakeup.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/duration.hpp>
#include <consoomer/sql/options.hpp>
#include <consoomer/sql/transport.hpp>

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace consoomer::sql::detail {

using consoomer::detail::deadline_after;
using consoomer::detail::in_quotes;
using consoomer::detail::is_utf8;
using consoomer::detail::Log;
using consoomer::detail::printable;
using consoomer::detail::start_thread;
using consoomer::detail::platform::Wakeup;

/// The table is not there, or not even SQLite's file.
class MissingTable : public DatabaseError {
public:
    MissingTable(const Options& options, const std::string& reason)
        : DatabaseError{"table " + in_quotes(options.table_name) + " is missing from " + to_string(options.database) +
                            " (" + reason + "); check the DSN, or create the table with setup",
                        {.retryable = options.auto_setup}} {}
};

/// The database has rolled the whole transaction back to let another go on. The connection is as good as before.
class Deadlock : public DatabaseError {
public:
    explicit Deadlock(const std::string& what) : DatabaseError{what, {.retryable = true}} {}
};

/// Runs `transaction`, which begins its own, and again if it loses a deadlock.
template <class Transaction>
auto again_after_deadlock(Transaction transaction) {
    constexpr int most_attempts = 10;
    for (int attempt = 1;; ++attempt) {
        try {
            return transaction();
        } catch (const Deadlock&) {
            if (attempt == most_attempts) {
                throw;
            }
        }
    }
}

/// The values of the placeholders `$1`, `$2` and so on. The database converts text to the column's type.
using Parameters = std::vector<std::string>;

/// NULL is empty.
using Cells = std::vector<std::string>;
using Result = std::vector<Cells>;

/// One session, for one thread at a time. Destroying it rolls back an open transaction.
class Connection {
public:
    Connection() = default;
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    virtual ~Connection() = default;

    /// Ends within `query_timeout`.
    virtual Result run(const std::string& sql, const Parameters& parameters, const std::stop_token& stop) = 0;

    /// Opens a transaction that will write.
    virtual void begin(const std::stop_token& stop) = 0;
    virtual void commit(const std::stop_token& stop) { run("COMMIT", {}, stop); }

    /// How many rows the last statement inserted, deleted or matched for an update.
    [[nodiscard]] virtual std::size_t rows_changed() const = 0;
    /// The id of the row that the last statement inserted. Only a database without RETURNING tells it this way.
    [[nodiscard]] virtual std::int64_t inserted_id() const { return 0; }

    /// Whether it is outside any statement or transaction, and alive as far as can be told without asking.
    [[nodiscard]] virtual bool reusable() const = 0;

    /// Makes `wait` notice what other sessions do to the queue from now on.
    virtual void watch(const std::stop_token& stop) = 0;
    /// Ends on `wakeup`, at the deadline, or sooner. True if the queue may have changed since the last call.
    virtual bool wait(const Wakeup& wakeup, Clock::time_point deadline, const std::stop_token& stop) = 0;
};

/// Only a call that may create the table may create SQLite's file.
enum class IfMissing { fail, create };

/// `options` must outlive the connection.
std::unique_ptr<Connection> connect_postgres(const Options& options, const std::stop_token& stop);
std::unique_ptr<Connection> connect_sqlite(const Options& options, IfMissing if_missing, const std::stop_token& stop);
std::unique_ptr<Connection> connect_mysql(const Options& options, const std::stop_token& stop);

/// Throws unless a server of that name and `mysql_get_server_version()` can run our statements.
void check_mysql_version(std::string_view name, std::uint64_t version);
/// Throws unless SQLite of that `sqlite3_libversion_number()` can run our statements.
void check_sqlite_version(int version);

inline std::unique_ptr<Connection> connect(const Options& options, IfMissing if_missing, const std::stop_token& stop) {
    switch (options.database.driver) {
#ifdef CONSOOMER_WITH_POSTGRESQL
    case Driver::postgresql:
        return connect_postgres(options, stop);
#endif
#ifdef CONSOOMER_WITH_MYSQL
    case Driver::mysql:
        return connect_mysql(options, stop);
#endif
    case Driver::sqlite:
    default: // `validate` has refused a driver that the build lacks
        return connect_sqlite(options, if_missing, stop);
    }
}

inline IfMissing by_auto_setup(const Options& options) {
    return options.auto_setup ? IfMissing::create : IfMissing::fail;
}

inline void throw_if_stopped(const Options& options, const std::stop_token& stop) {
    if (stop.stop_requested()) {
        throw Cancelled{"stopped while waiting for " + to_string(options.database)};
    }
}

} // namespace consoomer::sql::detail
