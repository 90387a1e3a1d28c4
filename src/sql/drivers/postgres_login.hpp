#pragma once

#include "connection.hpp"

#include <libpq-fe.h>

namespace consoomer::sql::detail {

using Session = std::unique_ptr<PGconn, void (*)(PGconn*)>;

/// Ends within `connect_timeout` for each host, the name lookup included.
Session log_in(const Options& options, const std::stop_token& stop);

/// libpq's last complaint, as one line.
std::string last_error(const PGconn* session);

} // namespace consoomer::sql::detail
