#include "support/sql_table.hpp"

#include <sys/resource.h>

namespace consoomer::testing {
namespace {

constexpr int million = 1'000'000;

long peak_kib() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/// Within the test's time limit only if no page reads the whole queue.
void work_through_a_million(const TestTable& table) {
    table.fill(million - 1, R"({"type":"Common","n":1})");
    table.fill(1, R"({"type":"Rare"})");
    table.fill(1, R"({"type":"Common"})", "dead");
    const long peak_before = peak_kib();
    sql::Transport transport{table.dsn()};

    CHECK(transport.count().ready == million);
    CHECK(transport.list().next == 50);
    CHECK(transport.list({}, million - 10).rows.size() == 10);
    CHECK(transport.list({.type = "Rare"}).rows.at(0).id == million);
    CHECK(transport.find(777'777)->envelope.body() == "777777");
    CHECK(sql::Transport{table.dsn("queue_name=dead")}.list().rows.at(0).id == million + 1);

    const auto always = [](const sql::Row&) { return true; };
    CHECK(transport.send_back({.type = "Rare"}, always).removed == 1);
    CHECK(transport.send_back({.last_id = 5000}, always).removed == 5000);
    CHECK(transport.remove({}).removed == million - 5001);
    CHECK(table.count() == 1);
    CHECK(peak_kib() - peak_before < 20'000);
}

TEST_CASE("A million rows in PostgreSQL, of which its planner knows nothing yet", "[million_postgresql][postgres]") {
    const PrivatePostgres server;
    const TestTable table{server};
    sql::Transport{table.dsn()}.setup();
    table.sql("ALTER TABLE $T SET (autovacuum_enabled = off), DISABLE TRIGGER notify_trigger");
    work_through_a_million(table);
}

#ifdef CONSOOMER_WITH_MYSQL
TEST_CASE("A million rows in MySQL", "[million_mysql]") {
    const PrivateMysql server;
    work_through_a_million(TestTable{server});
}
#endif

TEST_CASE("A million rows in SQLite", "[million_sqlite]") {
    work_through_a_million(TestTable{"sqlite"});
}

} // namespace
} // namespace consoomer::testing
