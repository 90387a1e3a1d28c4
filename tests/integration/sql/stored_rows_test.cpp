#include "support/sql_table.hpp"

namespace consoomer::testing {
namespace {

using Ids = std::vector<sql::RowId>;

Envelope failed(const std::string& type, const std::string& error) {
    const std::string stamp = R"([{"exceptionClass":"Old","exceptionCode":0,"exceptionMessage":"old"},)"
                              R"({"exceptionClass":"E","exceptionCode":0,"exceptionMessage":")" +
                              error + "\"}]";
    return Envelope{
        "{}", {{"type", type}, {R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\ErrorDetailsStamp)", stamp}}};
}

Ids listed(sql::Transport& transport, const sql::Selection& selection, std::size_t limit) {
    Ids ids;
    for (std::optional<sql::RowId> after = 0; after;) {
        const sql::Page page = transport.list(selection, *after, limit);
        REQUIRE(page.rows.size() <= limit);
        std::ranges::transform(page.rows, std::back_inserter(ids), &sql::Row::id);
        after = page.next;
    }
    return ids;
}

void claim(const TestTable& table, sql::RowId id) {
    table.sql(fmt::format("UPDATE $T SET delivered_at = $1 WHERE id = {}", id),
              {sql::detail::to_column(sql::detail::this_second())});
}

TEST_CASE("Rows are listed, found and counted in every state, for one queue") {
    ON_EACH_DATABASE(table);
    sql::Transport transport{table.dsn()};
    transport.send(failed("App\\Ping", "a"));
    transport.send(failed("Other\\Ping", "a").with(DelayStamp{1h}));
    transport.send(failed("App\\Ping", "a").with(AmqpStamp{.queue = "other"}));
    transport.send(failed("App\\Ping", "a"));
    table.fill(1, R"({"first":"x", "type" : "App\\Gr\u00fc\u00dfe"})");
    table.fill(1, "App\\Ping, but not JSON");
    claim(table, 4);

    for (const std::size_t limit : {1U, 2U, 50U}) {
        CHECK(listed(transport, {}, limit) == Ids{1, 2, 4, 5, 6});
        CHECK(listed(transport, {.type = "App\\Ping"}, limit) == Ids{1, 4});
        CHECK(listed(transport, {.ids = Ids{99, 4, 3, 1, 4}}, limit) == Ids{1, 4});
    }
    CHECK(listed(transport, {.type = "App\\Grüße"}, 50) == Ids{5});
    CHECK(listed(transport, {.ids = Ids{}}, 50).empty());
    CHECK(listed(transport, {.last_id = 2}, 50) == Ids{1, 2});
    CHECK_THROWS_AS(transport.list({}, 0, 0), InvalidArgument);

    CHECK(transport.find(2)->state == sql::RowState::delayed);
    CHECK(transport.find(4)->state == sql::RowState::claimed);
    CHECK(transport.find(6)->envelope.headers().text(sql::raw_headers_header) == "App\\Ping, but not JSON");
    CHECK_FALSE(transport.find(3));

    const auto counted = [&](const sql::Selection& selection) {
        const sql::Counts counts = transport.count(selection);
        return fmt::format("{} {} {} up to {}", counts.ready, counts.delayed, counts.claimed, counts.last_id);
    };
    CHECK(counted({}) == "3 1 1 up to 6");
    CHECK(counted({.type = "App\\Ping"}) == "1 0 1 up to 4");
    CHECK(counted({.last_id = 3}) == "1 1 0 up to 2");
}

TEST_CASE("Rows are grouped by type and last error") {
    ON_EACH_DATABASE(table);
    sql::Transport transport{table.dsn()};
    transport.send_all(std::vector{failed("A", "x"), failed("A", "y"), failed("B", "y"), failed("A", "y"), Envelope{},
                                   failed("C", std::string(499, 'z') + "ü")});
    std::vector<std::string> lines;
    for (const sql::Group& group : transport.group().groups) {
        lines.push_back(fmt::format("{} {} {} {} {}-{}", group.count, group.type, group.error_class,
                                    group.error_message, group.first_id, group.last_id));
    }
    CHECK(lines == std::vector<std::string>{"2 A E y 2-4", "1 A E x 1-1", "1 B E y 3-3", "1    5-5",
                                            "1 C E " + std::string(499, 'z') + " 6-6"});
}

TEST_CASE("Sending back takes the rows that were there, and removes each after its send") {
    ON_EACH_DATABASE(table);
    table.fill(120, "{}");
    claim(table, 7);
    sql::Transport transport{table.dsn()};
    std::size_t progress = 0;
    const auto outcome = transport.send_back({},
                                             [&](const sql::Row& row) {
                                                 CHECK(transport.find(row.id)->state == sql::RowState::claimed);
                                                 transport.send(row.envelope); // as if it failed again at once
                                                 return row.id != 9;
                                             },
                                             {.progress = [&](std::size_t rows) { progress = rows; }});
    CHECK(std::vector{outcome.removed, outcome.claimed, outcome.declined, progress} ==
          std::vector<std::size_t>{118, 1, 1, 120});
    CHECK(listed(transport, {.last_id = 120}, 50) == Ids{7, 9});
    CHECK(transport.count().ready == 120);

    const auto always = [](const sql::Row&) { return true; };
    CHECK(transport.send_back({.ids = Ids{7}}, always, {.take_claimed = true}).removed == 1);
}

TEST_CASE("When sending back fails or is stopped, that row and the rest stay free") {
    ON_EACH_DATABASE(table);
    table.fill(5, "{}");
    sql::Transport transport{table.dsn()};
    const auto fail_third = [](const sql::Row& row) { return row.id < 3 ? true : throw Nacked{"full"}; };
    CHECK_THROWS_AS(transport.send_back({}, fail_third), Nacked);
    CHECK(table.count("delivered_at IS NULL") == 3);

    std::stop_source stop;
    const auto stop_after_one = [&](const sql::Row&) { return stop.request_stop(); };
    CHECK_THROWS_AS(transport.send_back({}, stop_after_one, {}, stop.get_token()), Cancelled);
    CHECK(listed(transport, {}, 50) == Ids{4, 5});
    CHECK(transport.count().ready == 2);
}

TEST_CASE("Removing spares other queues, other types and rows that a worker holds") {
    ON_EACH_DATABASE(table);
    table.fill(3, R"({"type":"A"})");
    table.fill(3, R"({"type":"B"})");
    table.fill(1, R"({"type":"A"})", "other");
    claim(table, 1);
    sql::Transport transport{table.dsn()};
    CHECK(transport.remove({.ids = Ids{}}).removed == 0);
    CHECK(transport.remove({.ids = Ids{7, 6}}).removed == 1);
    const auto by_type = transport.remove({.type = "A"});
    CHECK(std::pair{by_type.removed, by_type.claimed} == std::pair<std::size_t, std::size_t>{2, 1});
    CHECK(transport.purge() == 2);
    CHECK(transport.remove({}, {.take_claimed = true}).removed == 1);
    CHECK(table.sql("SELECT id FROM $T") == std::vector<std::string>{"7"});
}

TEST_CASE("A large table is worked through in pages") {
    ON_EACH_DATABASE(table);
    constexpr std::size_t rows = 20'000;
    table.fill(rows, R"({"type":"Common"})");
    table.fill(1, R"({"type":"Rare"})");
    sql::Transport transport{table.dsn()};
    CHECK(transport.list({}, rows - 10).rows.size() == 11);
    CHECK(listed(transport, {.type = "Rare"}, 50) == Ids{rows + 1});
    CHECK(transport.group().groups.at(0).count == rows);
    std::size_t pages = 0;
    const auto add_a_row = [&](std::size_t) { pages += transport.send(Envelope{}) > 0 ? 1U : 0U; };
    CHECK(transport.remove({}, {.progress = add_a_row}).removed == rows + 1);
    CHECK(pages > 10);
    CHECK(transport.count().total() == pages);
}

TEST_CASE("Pages miss no row of a long queue that is spread thinly among others, with gaps in its ids") {
    ON_EACH_DATABASE(table);
    table.fill(60'000, R"({"type":"A","n":1})", "other");
    table.sql("UPDATE $T SET queue_name = 'default' WHERE id <= 700 OR (id > 40000 AND id % 7 = 0)");
    table.sql("UPDATE $T SET id = id + 5000000000000 WHERE id > 59000");
    Ids expected;
    for (const std::string& id : table.sql("SELECT id FROM $T WHERE queue_name = 'default' ORDER BY id")) {
        expected.push_back(std::stoll(id));
    }
    sql::Transport transport{table.dsn()};
    for (const std::size_t limit : {50U, 10'000U}) {
        CHECK((listed(transport, {}, limit) == expected));
    }
    CHECK(transport.count({.type = "A"}).total() == expected.size());
    CHECK(transport.remove({.last_id = expected[999]}).removed == 1000);
    CHECK(transport.purge() == expected.size() - 1000);
}

} // namespace
} // namespace consoomer::testing
