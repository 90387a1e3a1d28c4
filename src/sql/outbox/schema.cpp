#include "schema.hpp"

#include "amqp/config/dsn_text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace consoomer::sql::detail {

namespace {

std::string create_statement(const Options& options, std::string_view columns) {
    const OutboxDialect& dialect = outbox_dialect_of(options);
    return fmt::format("CREATE TABLE IF NOT EXISTS {} (\n{}\n){}", table_identifier(options),
                       fmt::format(fmt::runtime(columns), fmt::arg("id", dialect.id_column),
                                   fmt::arg("text", dialect.text_type), fmt::arg("key", dialect.key_type),
                                   fmt::arg("time", dialect.time_type), fmt::arg("now", dialect.now_ms),
                                   fmt::arg("new_id", dialect.new_message_id)),
                       dialect.table_options);
}

constexpr std::string_view outbox_columns = R"(    id {id},
    message_id VARCHAR(255) NOT NULL DEFAULT ({new_id}),
    body {text} NOT NULL,
    headers {text} NOT NULL DEFAULT ('{{}}'),
    routing_key VARCHAR(255) NOT NULL DEFAULT '',
    transport VARCHAR(255) NOT NULL DEFAULT '',
    queue VARCHAR(255) NOT NULL DEFAULT '',
    mandatory BOOLEAN,
    delay_ms BIGINT NOT NULL DEFAULT 0,
    created_ms BIGINT NOT NULL DEFAULT ({now}))";

constexpr std::string_view lease_columns = R"(    id INTEGER PRIMARY KEY,
    holder VARCHAR(64) NOT NULL,
    renewed_ms BIGINT NOT NULL)";

// Those of the SQL transport, which reads this table. With one queue in it and no consumer, it needs no further index.
constexpr std::string_view failed_columns = R"(    id {id},
    body {text} NOT NULL,
    headers {text} NOT NULL,
    queue_name VARCHAR(190) NOT NULL,
    created_at {time} NOT NULL,
    available_at {time} NOT NULL,
    delivered_at {time})";

// The second key is the index for pruning, in the one form that all three databases take within CREATE TABLE.
constexpr std::string_view inbox_columns = R"(    consumer {key} NOT NULL,
    message_id {key} NOT NULL,
    received_ms BIGINT NOT NULL DEFAULT ({now}),
    PRIMARY KEY (consumer, message_id),
    UNIQUE (consumer, received_ms, message_id))";

} // namespace

Schema outbox_schema(const Options& options) {
    const Options lease = with_table_suffix(options, lease_suffix);
    const Options failed = with_table_suffix(options, failed_suffix);
    Schema schema{.tables = {options.table_name, lease.table_name, failed.table_name},
                  .statements = {create_statement(options, outbox_columns), create_statement(lease, lease_columns),
                                 create_statement(failed, failed_columns)}};
    if (const auto announce = outbox_dialect_of(options).announce_inserts) {
        std::ranges::move(announce(options), std::back_inserter(schema.statements));
    }
    return schema;
}

Schema inbox_schema(const Options& options) {
    return {.tables = {options.table_name}, .statements = {create_statement(options, inbox_columns)}};
}

bool tables_exist(std::span<const std::string> tables, const Options& options, const std::stop_token& stop) try {
    const auto connection = connect(options, IfMissing::fail, stop);
    Options each = options;
    return std::ranges::all_of(tables, [&](const std::string& table) {
        each.table_name = table;
        return dialect_of(options).table_exists(*connection, each, stop);
    });
} catch (const MissingTable&) { // SQLite's file
    return false;
}

void create_if_missing(const Schema& schema, const Options& options, const std::stop_token& stop) {
    if (tables_exist(schema.tables, options, stop)) {
        return;
    }
    try {
        const auto connection = connect(options, IfMissing::create, stop);
        connection->begin(stop);
        for (const std::string& statement : schema.statements) {
            connection->run(statement, {}, stop);
        }
        connection->commit(stop);
    } catch (const DatabaseError&) {
        if (!tables_exist(schema.tables, options, stop)) { // or else another process was quicker
            throw;
        }
    }
}

Options with_own_table(Options options, std::string_view table) {
    if (options.table_name == Options{}.table_name) {
        options.table_name = table;
    }
    options.queue_name = "outbox"; // what a notification says
    validate(options);
    // The name stands in statements that the caller's wrapper searches for placeholders, and it gets suffixes.
    if (options.table_name.size() > 50 || !consoomer::detail::dsn::is_word(options.table_name, "_.")) {
        throw InvalidArgument{
            "option table_name of an outbox or inbox takes up to 50 ASCII letters, digits, '_' and '.'"};
    }
    return options;
}

Options with_table_suffix(Options options, std::string_view suffix) {
    options.table_name += suffix;
    return options;
}

Options failed_queue_of(const Options& outbox) {
    Options failed = with_table_suffix(outbox, failed_suffix);
    failed.queue_name = "outbox.failed"; // what the command calls it, where "outbox" would mean the waiting rows
    return failed;
}

std::int64_t integer_in(const std::string& cell) {
    const auto value = cell.empty() ? 0 : consoomer::detail::dsn::to_number<std::int64_t>(cell);
    if (!value) {
        throw DatabaseError{"an outbox or inbox holds " + in_quotes(cell) +
                            " in place of an integer; correct that row"};
    }
    return *value;
}

} // namespace consoomer::sql::detail
