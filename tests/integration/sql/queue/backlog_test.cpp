#include "sql/queue/statements.hpp"
#include "support/sql_table.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <sqlite3.h>

#include <atomic>
#include <sstream>

namespace consoomer::testing {
namespace {

constexpr int backlog = 20'000;
constexpr int taken_from_backlog = 100;

/// One row that the worker leaves to others, before a backlog with the same `available_at`.
void fill_backlog(const TestTable& table) {
    table.fill(1, R"({"type":"App\\OnlyInPhp"})");
    table.fill(backlog, R"({"type":"App\\Task"})");
    table.sql("UPDATE $T SET body = '{}'");
}

struct Task {};
void from_json(const nlohmann::json& /*json*/, Task& /*task*/) {}

void work_on_backlog(const TestTable& table) {
    messenger::Bus bus{{.transports = {{.name = "jobs", .dsn = table.dsn()}}}, sql::transports()};
    bus.declare<Task>("App\\Task");
    messenger::Worker worker{bus, {.transports = {"jobs"}, .message_limit = taken_from_backlog}};
    worker.on<Task>([](const Task&) {});
    worker.run();
}

TEST_CASE("Behind a row of another type, PostgreSQL does not read the backlog for each message", "[worker][postgres]") {
    const TestTable table{"postgresql"};
    fill_backlog(table);
    if (GENERATE(false, true)) {
        table.sql("ANALYZE $T");
    }
    // A session publishes its counts when it ends, which is a moment after its client has gone.
    const auto rows_read_once = [&](const std::string& condition) {
        std::vector<std::string> read;
        REQUIRE(wait_until([&] {
            read = table.sql(
                "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = lower($1) AND " +
                    condition,
                {table.name()});
            return !read.empty();
        }));
        return std::stoll(read[0]);
    };
    const auto before = rows_read_once("n_tup_upd > 0");
    work_on_backlog(table);
    CHECK(rows_read_once(fmt::format("n_tup_del = {}", taken_from_backlog)) - before < 5 * backlog);
}

#ifdef CONSOOMER_WITH_MYSQL
TEST_CASE("MySQL does not read the backlog for each message, with either set of Symfony's indexes", "[mysql]") {
    const PrivateMysql server; // its counters are global
    const auto rows_read = [&] {
        std::istringstream counters{server.sql("SHOW GLOBAL STATUS LIKE 'Handler_read%'")};
        std::int64_t sum = 0;
        for (std::string name, value; counters >> name >> value;) {
            sum += std::stoll(value);
        }
        return sum;
    };
    for (const bool single_column_indexes : {false, true}) {
        CAPTURE(single_column_indexes);
        const TestTable table{server};
        fill_backlog(table);
        if (single_column_indexes) {
            table.sql("UPDATE $T SET available_at = available_at + INTERVAL id DIV 20 SECOND");
            table.sql("ALTER TABLE $T DROP INDEX " + sql::detail::index_name(sql::parse_dsn(table.dsn())) +
                      ", ADD INDEX (queue_name), ADD INDEX (available_at), ADD INDEX (delivered_at)");
        }
        table.sql("ANALYZE TABLE $T");
        const std::int64_t before = rows_read();
        work_on_backlog(table);
        CHECK(rows_read() - before < 5 * backlog);
    }
}
#endif

std::atomic<std::int64_t> sqlite_steps = 0;

int count_steps_of(sqlite3* connection, char** /*error*/, const sqlite3_api_routines* /*routines*/) {
    const auto add = [](unsigned, void*, void* statement, void*) {
        sqlite_steps += sqlite3_stmt_status(static_cast<sqlite3_stmt*>(statement), SQLITE_STMTSTATUS_VM_STEP, 0);
        return 0;
    };
    return sqlite3_trace_v2(connection, SQLITE_TRACE_PROFILE, add, nullptr);
}

TEST_CASE("Behind a row of another type, SQLite does not read the backlog for each message", "[worker]") {
    const TestTable table{"sqlite"};
    fill_backlog(table);
    sqlite3_auto_extension(reinterpret_cast<void (*)()>(count_steps_of));
    work_on_backlog(table);
    sqlite3_reset_auto_extension();
    CHECK(sqlite_steps > taken_from_backlog);
    CHECK(sqlite_steps < 5 * backlog);
}

TEST_CASE("A search that goes on from row to row meets each ready row once, lapsed claims too") {
    ON_EACH_DATABASE(table);
    table.fill(60, "{}");
    table.sql("UPDATE $T SET available_at = '2020-01-03 00:00:00' WHERE id % 2 = 0");
    table.sql("UPDATE $T SET delivered_at = '2020-02-01 00:00:00' WHERE id % 3 = 0");
    table.sql("UPDATE $T SET delivered_at = '2020-02-02 00:00:00' WHERE id % 5 = 0");
    table.sql("UPDATE $T SET delivered_at = '2999-01-01 00:00:00' WHERE id % 7 = 0");
    table.sql("UPDATE $T SET available_at = '2999-01-01 00:00:00' WHERE id % 11 = 0");
    const sql::Options options = sql::parse_dsn(table.dsn());
    const auto connection = table.connect();
    sql::detail::Statements statements{*connection, options, {}};
    const auto now = sql::detail::this_second();
    const auto all = sql::detail::ids_of(statements.lock_ready(now, 100, nullptr));
    REQUIRE(all.size() == 47);

    for (const std::size_t step : {1U, 4U}) {
        sql::detail::PassedOver passed_over;
        std::vector<sql::RowId> met;
        for (std::size_t round = 0; round < 50; ++round) {
            for (const auto& row : statements.lock_ready(now, step, &passed_over)) {
                met.push_back(row.id);
                passed_over = {.position = std::pair{row.available_at, row.id}, .delivered_at = row.delivered_at};
            }
        }
        CHECK(met == all);
    }
}

} // namespace
} // namespace consoomer::testing
