#pragma once

#include "connection.hpp"

#include <consoomer/sql/connection_ref.hpp>

namespace consoomer::sql::detail {

/// The caller's connection, for the statements of one call on one table. A short-lived view of its arguments.
class CallersConnection {
public:
    /// Throws `InvalidArgument` if the connection leads to another kind of database than `options` do.
    CallersConnection(const ConnectionRef& connection, const Options& options);

    /// False if that cannot be told.
    [[nodiscard]] bool commits_each_statement() const;

    /// Returns the number of new rows. `sql` has the placeholders `$1`, `$2` and so on, each once and in that order,
    /// and no other `$`.
    std::int64_t insert(const std::string& sql, const Parameters& parameters) const;

private:
    const ConnectionRef& connection_;
    const Options& options_;
};

} // namespace consoomer::sql::detail
