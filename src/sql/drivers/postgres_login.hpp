#pragma once

#include "connection.hpp"

#include <libpq-fe.h>

namespace consoomer::sql::detail {

using Session = std::unique_ptr<PGconn, void (*)(PGconn*)>;

/// Ends within `connect_timeout` for each host, the name lookup included.
Session log_in(const Options& options, const std::stop_token& stop);

/// libpq's last complaint, as one line.
std::string last_error(const PGconn* session);

/// A rollback, a lack of resources, a lock, an operator, an I/O error, or a standby that may yet be promoted.
bool is_transient_sqlstate(std::string_view sqlstate);

} // namespace consoomer::sql::detail
