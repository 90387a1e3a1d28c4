#pragma once

#include <consoomer/export.hpp>
#include <consoomer/sql/options.hpp>

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

// libpq's PGconn, SQLite's handle and MariaDB Connector/C's MYSQL, so that no program needs the headers of all three.
struct pg_conn;
struct sqlite3;
struct st_mysql;

namespace consoomer::sql {

namespace detail {
class CallersConnection;
}

/// A function that runs one statement in your transaction, and returns the number of rows that it inserted. It must
/// throw if the statement fails. All parameters are text, and come in the order of their placeholders, which are `$1`,
/// `$2` and so on for PostgreSQL, and `?` for the other databases.
template <class Function>
concept StatementRunner = std::integral<
    std::remove_cvref_t<std::invoke_result_t<Function&, const std::string&, const std::vector<std::string>&>>>;

/// Passes your own database connection to `Outbox::add` or `Inbox::first_time`. It does not own the connection, so use
/// it only as an argument and do not store it. A statement on it blocks for as long as the connection's own timeouts
/// allow.
class CONSOOMER_API ConnectionRef {
public:
    /// Takes libpq's `PGconn`. This and the next two throw `InvalidArgument` for a null pointer.
    ConnectionRef(pg_conn* connection);
    /// Takes SQLite's handle.
    ConnectionRef(sqlite3* connection);
    /// Takes the `MYSQL` of MariaDB Connector/C.
    ConnectionRef(st_mysql* connection);

    /// Takes a function that runs the statement, for libpqxx and other wrappers.
    template <StatementRunner Function>
    ConnectionRef(Function&& run) // NOLINT(bugprone-forwarding-reference-overload): a ConnectionRef is not callable
        : run_{[&run](const std::string& statement, const std::vector<std::string>& parameters) {
              return static_cast<std::int64_t>(std::invoke(run, statement, parameters));
          }} {}

private:
    friend class detail::CallersConnection;

    std::function<std::int64_t(const std::string&, const std::vector<std::string>&)> run_;
    /// These two are empty for a `StatementRunner`, whose database and transaction cannot be seen.
    std::optional<Driver> driver_;
    std::function<bool()> commits_each_statement_;
};

} // namespace consoomer::sql
