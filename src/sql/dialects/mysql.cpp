#include "dialect.hpp"

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

/// Symfony does not quote the name, so a dot in it ends the name of a database.
std::string mysql_identifier(const std::string& table_name) {
    const std::size_t dot = table_name.find('.');
    if (dot == std::string::npos) {
        return enclose(table_name, '`');
    }
    return enclose(table_name.substr(0, dot), '`') + '.' + enclose(table_name.substr(dot + 1), '`');
}

bool exists_on_mysql(Connection& connection, const Options& options, const std::stop_token& stop) {
    const std::string& name = options.table_name;
    const std::size_t dot = name.find('.');
    const Parameters place = dot == std::string::npos ? Parameters{options.database.name, name}
                                                      : Parameters{name.substr(0, dot), name.substr(dot + 1)};
    const std::string sql = "SELECT 1 FROM information_schema.tables WHERE table_schema = $1 AND table_name = $2";
    return !connection.run(sql, place, stop).empty();
}

void create_on_mysql(Connection& connection, const Options& options, const std::stop_token& stop) {
    connection.run(fmt::format("CREATE TABLE IF NOT EXISTS {} (id BIGINT AUTO_INCREMENT NOT NULL, body LONGTEXT NOT"
                               " NULL, headers LONGTEXT NOT NULL, queue_name VARCHAR(190) NOT NULL, created_at DATETIME"
                               " NOT NULL, available_at DATETIME NOT NULL, delivered_at DATETIME DEFAULT NULL,"
                               " INDEX {} (queue_name, available_at, delivered_at, id), PRIMARY KEY (id))"
                               " DEFAULT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci ENGINE = InnoDB",
                               table_identifier(options), index_name(options)),
                   {}, stop);
}

} // namespace

constinit const Dialect mysql_dialect{
    .table_identifier = mysql_identifier,
    .table_exists = exists_on_mysql,
    .create_table = create_on_mysql,
    .time_as_text = "{}",
    .before_comma = "CAST(substring_index({0}, ',', 1) AS BINARY)", // the column's collation ignores case
    .contains = "instr({0}, {1}) > 0",
    .for_update = " FOR UPDATE",
    .for_update_skip_locked = " FOR UPDATE SKIP LOCKED",
    .without_index = "concat({0}, '')",
    .is_null = "<=> NULL",
    // Some versions write the end of that day, and some its start.
    .not_acked = " AND (delivered_at IS NULL OR delivered_at < '9999-12-31')",
    .has_returning = false,
    .locks_all_that_it_sorts = true,
};

} // namespace consoomer::sql::detail
