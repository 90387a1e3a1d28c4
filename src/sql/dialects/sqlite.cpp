#include "dialect.hpp"

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

bool exists_on_sqlite(Connection& connection, const Options& options, const std::stop_token& stop) {
    const std::string sql = "SELECT 1 FROM sqlite_master WHERE name = $1 COLLATE NOCASE";
    return !connection.run(sql, {options.table_name}, stop).empty();
}

void create_on_sqlite(Connection& connection, const Options& options, const std::stop_token& stop) {
    connection.begin(stop);
    if (!exists_on_sqlite(connection, options, stop)) {
        connection.run(fmt::format("CREATE TABLE {} (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, body CLOB NOT NULL,"
                                   " headers CLOB NOT NULL, queue_name VARCHAR(190) NOT NULL, created_at DATETIME NOT"
                                   " NULL, available_at DATETIME NOT NULL, delivered_at DATETIME DEFAULT NULL)",
                                   table_identifier(options)),
                       {}, stop);
        connection.run("CREATE INDEX " + index_definition(options), {}, stop);
    }
    connection.commit(stop);
}

} // namespace

constinit const Dialect sqlite_dialect{
    .table_identifier = [](const std::string& table_name) { return enclose(table_name); },
    .table_exists = exists_on_sqlite,
    .create_table = create_on_sqlite,
    .time_as_text = "{}",
    .before_comma = "substr({0}, 1, instr({0} || ',', ',') - 1)",
    .contains = "instr({0}, {1}) > 0",
};

} // namespace consoomer::sql::detail
