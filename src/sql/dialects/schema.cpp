#include "schema.hpp"

#include "amqp/config/dsn_text.hpp"

#include <fmt/format.h>

#include <cstdint>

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

std::uint32_t crc32(std::string_view text) {
    std::uint32_t crc = ~0U;
    for (const char c : text) {
        crc ^= static_cast<unsigned char>(c);
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320U);
        }
    }
    return ~crc;
}

/// Under the name that Doctrine would give it, so that its migrations find nothing to rename.
std::string index_definition(const Options& options) {
    return fmt::format("IDX_{:X}{:X}{:X}{:X}{:X} ON {} (queue_name, available_at, delivered_at, id)",
                       crc32(options.table_name), crc32("queue_name"), crc32("available_at"), crc32("delivered_at"),
                       crc32("id"), table_identifier(options));
}

// Older Symfony senders rely on the trigger to wake workers, and install it only with a table that they create.
// Statements that are sent together form one transaction.
void create_on_postgres(Connection& connection, const Options& options, const std::stop_token& stop) {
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
}

void create_on_sqlite(Connection& connection, const Options& options, const std::stop_token& stop) {
    connection.begin(stop);
    if (!table_exists(connection, options, stop)) {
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

std::string table_identifier(const Options& options) {
    return options.database.driver == Driver::sqlite ? enclose(options.table_name)
                                                     : postgres_identifier(options.table_name, "");
}

bool table_exists(Connection& connection, const Options& options, const std::stop_token& stop) {
    Parameters parameters;
    const std::string sql =
        options.database.driver == Driver::sqlite
            ? "SELECT 1 FROM sqlite_master WHERE name = " + parameters.bind(options.table_name) + " COLLATE NOCASE"
            : "SELECT 1 WHERE to_regclass(" + parameters.bind(table_identifier(options)) + ") IS NOT NULL";
    return !connection.run(sql, parameters, stop).empty();
}

void create_table_if_missing(Connection& connection, const Options& options, const std::stop_token& stop) {
    if (table_exists(connection, options, stop)) {
        return;
    }
    if (options.database.driver == Driver::sqlite) {
        create_on_sqlite(connection, options, stop);
        return;
    }
    try {
        create_on_postgres(connection, options, stop);
    } catch (const DatabaseError&) {
        if (!table_exists(connection, options, stop)) { // or else another process was quicker
            throw;
        }
    }
}

} // namespace consoomer::sql::detail
