#pragma once

#include "dialect.hpp"

namespace consoomer::sql::detail {

/// All that differs between databases in the statements of the outbox and the inbox. The pieces are in fmt's syntax.
struct OutboxDialect {
    // Column definitions, and what follows a table's.
    /// A primary key that grows, and never repeats.
    std::string_view id_column;
    std::string_view text_type;
    /// Up to 350 ASCII characters, compared byte for byte.
    std::string_view key_type;
    std::string_view time_type;
    std::string_view table_options{};

    /// The database's clock, in milliseconds since 1970.
    std::string_view now_ms;
    std::string_view new_message_id;
    /// That column as an integer.
    std::string_view created_ms = "created_ms";
    /// The bytes in the text {}.
    std::string_view byte_length;
    /// The text whose UTF-8 is the base64 {}. Empty if every connection speaks UTF-8.
    std::string_view from_base64{};
    /// Inserts into {}, which is a table with its columns and values, unless that key is there.
    std::string_view insert_if_new;
    /// Begins a DELETE from table {0} that touches no row but those whose ids it names.
    std::string_view delete_by_id = "DELETE FROM {0}";

    /// Selects the number of the oldest transaction that is still writing, and a number above all that are. Empty
    /// where deleted rows cost a reader little, so that the relay can always read from the start of the table.
    std::string_view transaction_numbers{};
    /// Selects from table {0} up to {3} ids in the ranges that have the first ids {1} and the last ids {2}.
    std::string_view ids_in_ranges{};
    /// Statements that make each insert into the table wake the relay. Null if the database cannot.
    std::vector<std::string> (*announce_inserts)(const Options&) = nullptr;
};

const OutboxDialect& outbox_dialect_of(const Options& options);

} // namespace consoomer::sql::detail
