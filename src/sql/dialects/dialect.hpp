#pragma once

#include "sql/drivers/connection.hpp"

namespace consoomer::sql::detail {

/// All that differs between databases in the table's definition and in the statements on its rows. Each is one file in
/// this folder. What belongs to a session, such as BEGIN or LISTEN, is the driver's.
struct Dialect {
    /// `table_name` as it stands in a statement.
    std::string (*table_identifier)(const std::string& table_name);
    bool (*table_exists)(Connection&, const Options&, const std::stop_token&);
    /// Another process may create it at the same time.
    void (*create_table)(Connection&, const Options&, const std::stop_token&);

    // Pieces of statements, in fmt's syntax.
    /// The time {} as text that starts with `YYYY-MM-DD HH:MM:SS`.
    std::string_view time_as_text;
    /// The text {0} up to its first comma.
    std::string_view before_comma;
    /// Whether the text {0} contains {1}.
    std::string_view contains;
    /// Follows a RETURNING list, and wakes the consumers of table {0} and queue {1}. Empty if the database cannot.
    std::string_view notify{};
    /// These end a SELECT that locks its rows. Empty where a transaction locks the whole database.
    std::string_view for_update{};
    std::string_view for_update_skip_locked{};
    /// The text column {0}, in a form that keeps the planner from using an index on it.
    std::string_view without_index = "{0} || ''";
    /// Follows a column, in the form from which the planner sees that the column then needs no sorting.
    std::string_view is_null = "IS NULL";
    /// Ends a WHERE, to leave out rows that Symfony has acked by marking them. It deletes those later.
    std::string_view not_acked{};

    bool sorts_null_last = false;
    bool has_returning = true;
    /// Whether a SELECT that no index serves in its order reads and locks every row that matches, despite its LIMIT.
    bool locks_all_that_it_sorts = false;
};

extern const Dialect mysql_dialect;
extern const Dialect postgres_dialect;
extern const Dialect sqlite_dialect;

inline const Dialect& dialect_of(const Options& options) {
    switch (options.database.driver) {
    case Driver::sqlite:
        return sqlite_dialect;
    case Driver::mysql:
        return mysql_dialect;
    case Driver::postgresql:
        break;
    }
    return postgres_dialect;
}

inline std::string table_identifier(const Options& options) {
    return dialect_of(options).table_identifier(options.table_name);
}

/// Any number of processes may do this at once.
void create_table_if_missing(Connection& connection, const Options& options, const std::stop_token& stop);

/// The name that Doctrine would give the table's index, so that its migrations find nothing to rename.
std::string index_name(const Options& options);
/// What follows CREATE INDEX.
std::string index_definition(const Options& options);

/// Quotes a name; with `'` as the mark, a text.
inline std::string enclose(std::string_view text, char mark = '"') {
    std::string result{mark};
    for (const char c : text) {
        result.append(c == mark ? 2 : 1, c);
    }
    return result + mark;
}

} // namespace consoomer::sql::detail
