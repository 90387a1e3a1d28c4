#pragma once

#include "sql/drivers/connection.hpp"

namespace consoomer::sql::detail {

/// `table_name` as it stands in a statement.
std::string table_identifier(const Options& options);

bool table_exists(Connection& connection, const Options& options, const std::stop_token& stop);

/// Any number of processes may do this at once.
void create_table_if_missing(Connection& connection, const Options& options, const std::stop_token& stop);

} // namespace consoomer::sql::detail
