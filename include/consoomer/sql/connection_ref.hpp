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

/// Runs one statement in the caller's transaction, and returns the number of rows that it inserted. Every parameter is
/// text, and they come in the order of their placeholders: `$1`, `$2` and so on for PostgreSQL, and `?` for the others.
/// It must throw if the statement fails.
template <class Function>
concept StatementRunner = std::integral<
    std::remove_cvref_t<std::invoke_result_t<Function&, const std::string&, const std::vector<std::string>&>>>;

/// The caller's own connection, as an argument of `Outbox::add` or `Inbox::first_time`. It owns nothing, so do not keep
/// it. A statement on it blocks for as long as that connection's own timeouts allow.
class CONSOOMER_API ConnectionRef {
public:
    /// These throw `InvalidArgument` for a null pointer.
    ConnectionRef(pg_conn* connection);
    ConnectionRef(sqlite3* connection);
    ConnectionRef(st_mysql* connection);

    /// For libpqxx and other wrappers.
    template <StatementRunner Function>
    ConnectionRef(Function&& run) // NOLINT(bugprone-forwarding-reference-overload): a ConnectionRef is not callable
        : run_{[&run](const std::string& statement, const std::vector<std::string>& parameters) {
              return static_cast<std::int64_t>(std::invoke(run, statement, parameters));
          }} {}

private:
    friend class detail::CallersConnection;

    std::function<std::int64_t(const std::string&, const std::vector<std::string>&)> run_;
    /// A callable tells neither.
    std::optional<Driver> driver_;
    std::function<bool()> commits_each_statement_;
};

} // namespace consoomer::sql
