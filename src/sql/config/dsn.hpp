#pragma once

#include <consoomer/field.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::sql::detail {

std::vector<std::string> schemes();

/// The DSN of the database itself, with all options in its query: those of `dsn` over `options` over those of
/// `DATABASE_URL`, which is read from the environment if it is not given.
std::string resolve_dsn(std::string_view dsn, const Table& options, const std::optional<std::string>& database_url);

/// Throws `InvalidArgument` unless the column can hold it.
void check_queue_name(std::string_view name);

/// Throws `InvalidArgument` in a build without CONSOOMER_WITH_POSTGRESQL.
void require_postgres_driver();

} // namespace consoomer::sql::detail
