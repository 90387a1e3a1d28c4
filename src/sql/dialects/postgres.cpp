#include "dialect.hpp"

#include "amqp/config/dsn_text.hpp"

#include <fmt/format.h>

namespace consoomer::sql::detail {

namespace {

/// Symfony does not quote the name, so PostgreSQL folds it to lower case; we must reach the same table.
std::string postgres_name(const std::string& name) {
    namespace dsn = consoomer::detail::dsn;
    return enclose(dsn::is_word(name, "_") ? dsn::lower_case(name) : name);
}

/// An object in the table's schema, named after the table.
std::string postgres_identifier(const std::string& table_name, const std::string& prefix) {
    const std::size_t dot = table_name.find('.');
    if (dot == std::string::npos) {
        return postgres_name(prefix + table_name);
    }
    return postgres_name(table_name.substr(0, dot)) + '.' + postgres_name(prefix + table_name.substr(dot + 1));
}

/// It means the same whatever `standard_conforming_strings` says.
std::string postgres_literal(std::string_view text) {
    std::string escaped;
    for (const char c : text) {
        escaped.append(c == '\\' ? 2 : 1, c);
    }
    return 'E' + enclose(escaped, '\'');
}

bool exists_on_postgres(Connection& connection, const Options& options, const std::stop_token& stop) {
    return !connection.run("SELECT 1 WHERE to_regclass($1) IS NOT NULL", {table_identifier(options)}, stop).empty();
}

// Older Symfony senders rely on the trigger to wake workers, and install it only with a table that they create.
// Statements that are sent together form one transaction.
void create_on_postgres(Connection& connection, const Options& options, const std::stop_token& stop) try {
    const std::string notify = fmt::format("BEGIN PERFORM pg_notify({}, NEW.queue_name::text); RETURN NEW; END;",
                                           postgres_literal(options.table_name));
    connection.run(
        fmt::format("CREATE TABLE {0} (id BIGSERIAL PRIMARY KEY, body TEXT NOT NULL, headers TEXT NOT NULL,"
                    " queue_name VARCHAR(190) NOT NULL, created_at TIMESTAMP(0) NOT NULL,"
                    " available_at TIMESTAMP(0) NOT NULL, delivered_at TIMESTAMP(0) DEFAULT NULL);"
                    "CREATE INDEX {1};"
                    "CREATE OR REPLACE FUNCTION {2}() RETURNS TRIGGER LANGUAGE plpgsql AS {3};"
                    "CREATE TRIGGER notify_trigger AFTER INSERT OR UPDATE ON {0} FOR EACH ROW EXECUTE FUNCTION {2}()",
                    table_identifier(options), index_definition(options),
                    postgres_identifier(options.table_name, "notify_"), postgres_literal(notify)),
        {}, stop);
} catch (const DatabaseError&) {
    if (!exists_on_postgres(connection, options, stop)) { // or else another process was quicker
        throw;
    }
}

} // namespace

constinit const Dialect postgres_dialect{
    .table_identifier = [](const std::string& table_name) { return postgres_identifier(table_name, ""); },
    .table_exists = exists_on_postgres,
    .create_table = create_on_postgres,
    .time_as_text = "to_char({}, 'YYYY-MM-DD HH24:MI:SS.US')", // its own text would follow the session's DateStyle
    .before_comma = "split_part({0}, ',', 1)",
    .contains = "strpos({0}, {1}) > 0",
    .notify = ", pg_notify({0}, {1})", // the table may have no trigger; if it has, the two notifications are merged
    .for_update = " FOR UPDATE",
    .for_update_skip_locked = " FOR UPDATE SKIP LOCKED",
    .sorts_null_last = true,
};

} // namespace consoomer::sql::detail
