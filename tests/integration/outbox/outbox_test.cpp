#include "fixture.hpp"

#include "sql/outbox/outbox_table.hpp"
#include "support/random.hpp"

#include <set>

using namespace consoomer;
using namespace consoomer::testing;

TEST_CASE("an outbox row is part of the caller's transaction") {
    ON_EACH_DATABASE(table);
    const OutboxScene scene{table.dsn()};

    scene.app.begin();
    scene.add("rolled back");
    scene.app.run("ROLLBACK");
    scene.app.begin();
    const std::string id = scene.add("committed");
    CHECK(scene.outbox.backlog().waiting == 0);
    scene.app.run("COMMIT");

    CHECK(id.size() == 36);
    CHECK(table.sql("SELECT message_id, body FROM $T") == std::vector{id + "|committed"});
    table.sql("UPDATE $T SET created_ms = created_ms - 3600000");
    const sql::OutboxBacklog backlog = scene.outbox.backlog();
    CHECK(backlog.waiting == 1);
    CHECK(backlog.oldest_age >= 1h);
    CHECK(backlog.oldest_age < 1h + 10min);
}

TEST_CASE("an outbox refuses what no broker could take, and leaves the transaction whole") {
    ON_EACH_DATABASE(table);
    const OutboxScene scene{table.dsn()};
    const Envelope plain{"x"};
    const std::string long_name(256, 'k');

    scene.app.begin();
    for (const Envelope& wrong : {
             plain.with(AmqpStamp{.routing_key = long_name}),
             plain.with(AmqpStamp{.routing_key = "\xff"}),
             plain.with(AmqpStamp{.queue = ""}),
             plain.with(PriorityStamp{256}),
             plain.with(DelayStamp{std::chrono::years{11}}),
             plain.with_properties({.expiration = 1s}).with(DelayStamp{1s}),
             plain.with_properties({.message_id = long_name}),
             plain.with_header("large", std::string(200'000, 'x')),
             plain.with_header("nan", std::nan("")),
             plain.with_header("consoomer-route-key", "x"),
         }) {
        CHECK_THROWS_AS(scene.outbox.add(scene.app.ref(), wrong), InvalidArgument);
        CHECK_THROWS_AS(scene.outbox.add(scene.app.ref(), messenger::EncodedMessage{{{"a", plain}, {"b", wrong}}}),
                        InvalidArgument);
    }
    scene.add("good");
    scene.app.run("COMMIT");

    CHECK(table.count() == 1);
}

TEST_CASE("an outbox names a missing table, and a connection that cannot be right", "[postgres]") {
    ON_EACH_DATABASE(table);
    const sql::Outbox outbox{table.dsn()};
    CHECK_FALSE(outbox.table_exists());
    const AppConnection app{table.dsn()};

    CHECK_THAT(thrown_by<sql::DatabaseError>([&] { outbox.add(app.ref(), Envelope{}); }).what(),
               ContainsSubstring(table.name()) && ContainsSubstring("setup"));
    const sql::Outbox elsewhere{database == "sqlite" ? "postgresql://db/shop" : "sqlite:///shop.db"};
    CHECK(elsewhere.options().table_name == "consoomer_outbox");
    CHECK_THROWS_WITH(elsewhere.add(app.ref(), Envelope{}), ContainsSubstring("another kind of database"));
    CHECK_THROWS_AS(outbox.add(static_cast<pg_conn*>(nullptr), Envelope{}), InvalidArgument);
    CHECK_THROWS_AS(sql::Outbox{table.dsn("table_name=a$1")}, InvalidArgument);
}

TEST_CASE("several processes may set an outbox up at once, and its statements can be repeated") {
    ON_EACH_DATABASE(table);
    const sql::Outbox outbox{table.dsn()};
    std::vector<std::future<void>> setups;
    for (int i = 0; i < 4; ++i) {
        setups.push_back(std::async(std::launch::async, [&] { outbox.setup(); }));
    }
    for (auto& setup : setups) {
        CHECK_NOTHROW(setup.get());
    }
    const AppConnection app{table.dsn()};
    outbox.add(app.ref(), Envelope{"kept"});
    for (const std::string& statement : outbox.setup_statements()) {
        app.run(statement);
    }
    CHECK(outbox.backlog().waiting == 1);
}

TEST_CASE("a callable gets the placeholders of its database, and must report its row", "[postgres]") {
    const auto statement_for = [](const std::string& dsn) {
        std::string seen;
        sql::Outbox{dsn}.add(
            [&seen](const std::string& statement, const std::vector<std::string>& parameters) {
                seen = statement;
                return parameters.size() == 8 ? 1 : 0;
            },
            Envelope{"$1 ?"});
        return seen;
    };
    CHECK_THAT(statement_for("postgresql://db/shop"), ContainsSubstring("$1, $2") && !ContainsSubstring("?"));
    CHECK_THAT(statement_for("sqlite:///shop.db"), ContainsSubstring("?, ?") && !ContainsSubstring("$"));

    const auto failing = [](const std::string&, const std::vector<std::string>&) { return -1; };
    const Envelope envelope{"", {}, {.message_id = "1"}};
    CHECK_THROWS_AS(sql::Outbox{"sqlite:///shop.db"}.add(failing, envelope), sql::DatabaseError);
    CHECK_THROWS_AS(sql::Inbox("sqlite:///shop.db", "billing").first_time(failing, envelope), sql::DatabaseError);
}

TEST_CASE("an outbox leaves SQLite's last row id to the caller") {
    const TestTable table{"sqlite"};
    const OutboxScene scene{table.dsn()};
    scene.app.run("CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (77)");
    scene.add("x");
    CHECK(sqlite3_last_insert_rowid(scene.app.sqlite()) == 77);
}

TEST_CASE("a confirmed row's id does not delete a younger row that has it after a restore") {
    ON_EACH_DATABASE(table);
    const OutboxScene scene{table.dsn()};
    scene.add("old");
    const auto connection = table.connect();
    sql::detail::OutboxTable rows{*connection, scene.outbox.options(), {}};
    const sql::detail::RowKey key = rows.read({}, 10).at(0).key;

    table.sql("UPDATE $T SET body = 'young', created_ms = created_ms + 1");
    rows.remove({&key, 1});

    CHECK(table.count() == 1);
}

TEST_CASE("a read position finds every row, however transactions commit and roll back") {
    Random random;
    sql::detail::ReadPosition position;
    std::vector<sql::RowId> open; // each is its transaction's number too
    std::set<sql::RowId> committed;
    sql::RowId next = 1;
    std::size_t most_gaps = 0;
    for (int step = 0; step < 20'000; ++step) {
        open.push_back(next++);
        if (const std::size_t index = open.size() - 1 - random.below(std::min<std::size_t>(open.size(), 5));
            random.chance(0.999)) {
            if (random.chance(0.7)) {
                committed.insert(open[index]);
            }
            open.erase(open.begin() + static_cast<std::ptrdiff_t>(index));
        }
        if (!open.empty() && random.chance(0.001)) {
            committed.insert(open.front());
            open.erase(open.begin());
        }
        if (random.chance(0.02)) {
            const std::vector<sql::RowId> ids{committed.begin(), committed.end()};
            REQUIRE(std::ranges::all_of(ids, [&](sql::RowId id) { return position.covers(id); }));
            position.advance(ids);
            committed.clear();
            most_gaps = std::max(most_gaps, position.gaps().size());
        }
        if (committed.empty() && random.chance(0.1)) {
            position.expire(open.empty() ? next : open.front(), next);
        }
    }
    CHECK(most_gaps <= sql::detail::ReadPosition::most_gaps);
    position.expire(next, next);
    position.expire(next, next);
    CHECK(position.gaps().empty());
}

TEST_CASE("an inbox knows a message once its transaction commits, for that consumer alone") {
    ON_EACH_DATABASE(table);
    const sql::Inbox billing{table.dsn(), "billing"};
    billing.setup();
    const AppConnection app{table.dsn()};
    const auto first_time = [&](const sql::Inbox& inbox, const std::string& id, const char* end = "COMMIT") {
        app.begin();
        const bool first = inbox.first_time(app.ref(), Envelope{"", {}, {.message_id = id}});
        app.run(end);
        return first;
    };

    CHECK(first_time(billing, "a", "ROLLBACK"));
    const std::vector<std::string> ids{
        "a", "A", "a ", "\xc3\xa4", std::string{"a\0", 2}, "base64:YQA=", "' OR 1=1 --", std::string(255, '\xff')};
    for (const std::string& id : ids) {
        CAPTURE(id);
        CHECK(first_time(billing, id));
        CHECK_FALSE(first_time(billing, id));
    }
    const sql::Inbox other{table.dsn(), "Billing"};
    CHECK(first_time(other, "a"));

    CHECK(billing.prune(1h) == 0);
    CHECK(billing.prune(Duration::max()) == 0);
    table.sql("UPDATE $T SET received_ms = received_ms - 7200000 WHERE message_id <> 'A'");
    CHECK(billing.prune(1h) == ids.size() - 1);
    CHECK(first_time(billing, "a"));
    CHECK_FALSE(first_time(billing, "A"));
    CHECK_FALSE(first_time(other, "a"));

    app.begin();
    for (int id = 0; id < 1100; ++id) {
        static_cast<void>(other.first_time(app.ref(), Envelope{"", {}, {.message_id = std::to_string(id)}}));
    }
    app.run("COMMIT");
    table.sql("UPDATE $T SET received_ms = 1");
    CHECK(other.prune(1h) == 1101);
}

TEST_CASE("an inbox refuses a message with no id, and a connection with no transaction") {
    ON_EACH_DATABASE(table);
    const sql::Inbox inbox{table.dsn(), "billing"};
    inbox.setup();
    const AppConnection app{table.dsn()};

    CHECK_THROWS_WITH(inbox.first_time(app.ref(), Envelope{"", {}, {.message_id = "1"}}),
                      ContainsSubstring("begin a transaction"));
    app.begin();
    CHECK_THROWS_WITH(inbox.first_time(app.ref(), Envelope{}), ContainsSubstring("no message_id"));
    app.run("COMMIT");
    CHECK(table.count() == 0);
    CHECK_THROWS_AS(sql::Inbox(table.dsn(), ""), InvalidArgument);
    CHECK_THROWS_AS(inbox.prune(-1s), InvalidArgument);
}

TEST_CASE("of two consumers with one message, the second waits for the first one's outcome", "[postgres]") {
    ON_EACH_SERVER(table);
    const bool commits = GENERATE(true, false);
    const sql::Inbox inbox{table.dsn(), "billing"};
    inbox.setup();
    const AppConnection first{table.dsn()};
    const AppConnection second{table.dsn()};
    const Envelope envelope{"", {}, {.message_id = "1"}};

    first.begin();
    second.begin();
    REQUIRE(inbox.first_time(first.ref(), envelope));
    auto answer = std::async(std::launch::async, [&] { return inbox.first_time(second.ref(), envelope); });
    CHECK(answer.wait_for(100ms) == std::future_status::timeout);
    first.run(commits ? "COMMIT" : "ROLLBACK");

    CHECK(answer.get() == !commits);
}
