#pragma once

#include "connection.hpp"

struct st_mysql;

namespace consoomer::sql::detail {

/// `sql` with a literal of UTF-8 text in place of each `$1`, `$2` and so on that stands outside quotes. That saves the
/// round trips of a prepared statement. It suits any character set and `sql_mode` of the connected `session`.
std::string with_literals(st_mysql* session, std::string_view sql, const Parameters& parameters);

} // namespace consoomer::sql::detail
