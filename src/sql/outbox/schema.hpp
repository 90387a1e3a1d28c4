#pragma once

#include "sql/dialects/outbox_dialect.hpp"

#include <cstdint>
#include <span>

// The tables of the outbox and the inbox. docs/outbox.md promises their names and columns.
namespace consoomer::sql::detail {

inline constexpr std::string_view lease_suffix = "_lease";
inline constexpr std::string_view failed_suffix = "_failed";

struct Schema {
    std::vector<std::string> tables{};
    /// They can be repeated.
    std::vector<std::string> statements{};
};

Schema outbox_schema(const Options& options);
Schema inbox_schema(const Options& options);

/// Runs the statements unless every table is there. Any number of processes may do this at once.
void create_if_missing(const Schema& schema, const Options& options, const std::stop_token& stop);
bool tables_exist(std::span<const std::string> tables, const Options& options, const std::stop_token& stop);

/// Validated, and with `table` in place of the SQL transport's default. Throws `InvalidArgument`.
Options with_own_table(Options options, std::string_view table);
/// The options of a table that is named after the outbox.
Options with_table_suffix(Options options, std::string_view suffix);
/// Those of the rows that are set aside, as a queue of the SQL transport.
Options failed_queue_of(const Options& outbox);

/// NULL is 0. Throws `DatabaseError` for any other text that is not an integer.
std::int64_t integer_in(const std::string& cell);

} // namespace consoomer::sql::detail
