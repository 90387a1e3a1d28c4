#include "support/environment.hpp"
#include "support/recording_log.hpp"
#include "support/relay.hpp"
#include "support/sql_table.hpp"

#include "common/trace_scope.hpp"

#include <filesystem>
#include <future>

namespace consoomer::testing {
namespace {

using Lines = std::vector<std::string>;
using std::chrono::system_clock;

TEST_CASE("Messages come out of the table as they went in, in order") {
    ON_EACH_DATABASE(table);
    sql::Transport transport{table.dsn()};
    const Properties properties{.content_type = "application/json", .priority = 7, .message_id = "m-1"};
    const Headers headers{{"type", "App\\Ping"}, {"quote", "'); DROP TABLE x; --\"$1"}, {"n", std::int64_t{3}}};
    const std::vector<Envelope> rest{Envelope{""}, Envelope{std::string{"\0\xFF", 2}}, Envelope{"007"},
                                     Envelope{std::string(3'000'000, 'x')}};
    const sql::RowId id = transport.send(Envelope{"Grüße 🎉 '", headers, properties});
    transport.send_all(rest);

    const auto received = next_messages(transport, 5);
    CHECK(received[0].body() == "Grüße 🎉 '");
    CHECK(received[0].headers() == headers);
    CHECK(received[0].properties() == properties);
    CHECK(received[0].stamp<ReceivedStamp>()->queue == "default");
    CHECK(received[0].stamp<ReceivedStamp>()->delivery_tag == static_cast<std::uint64_t>(id));
    CHECK(std::ranges::equal(std::span{received}.subspan(1), rest, {}, &Envelope::body, &Envelope::body));
    CHECK(table.count("delivered_at IS NOT NULL") == 5);

    CHECK(transport.reject(received[0]));
    CHECK(std::ranges::count_if(received, [&](const Envelope& each) { return transport.ack(each); }) == 4);
    transport.flush();
    CHECK(table.count() == 0);
    const Metrics metrics = transport.metrics();
    CHECK(std::vector{metrics.confirmed, metrics.received, metrics.acked, metrics.rejected} ==
          std::vector<std::uint64_t>{5, 5, 4, 1});
    CHECK(transport.health().connected);
}

TEST_CASE("Names of tables and queues stay text") {
    ON_EACH_DATABASE(table);
    sql::Options options = sql::parse_dsn(table.dsn());
    options.table_name += "\"; $$'\\ é`$1";
    options.queue_name = "it's \"$1\"";
    sql::Transport transport{options};
    transport.send(Envelope{"here"});
    transport.send(Envelope{"beside"}.with(AmqpStamp{.queue = "failed.undecodable"}));
    CHECK(transport.queue_names() == Lines{"failed.undecodable", options.queue_name});
    const auto batch = transport.get(patience);
    REQUIRE(batch.size() == 1);
    CHECK(transport.ack(batch[0]));
}

TEST_CASE("A PostgreSQL table is found as Symfony's unquoted name finds it", "[postgres]") {
    const TestTable table{"postgresql"};
    table.sql("CREATE SCHEMA " + table.name());
    sql::Transport{table.dsn("table_name=" + table.name() + ".MyJobs")}.send(Envelope{"one"});
    CHECK(table.sql("SELECT body FROM " + table.name() + ".MyJobs") == Lines{"one"});
}

TEST_CASE("A message that cannot be stored is refused before anything is written") {
    ON_EACH_DATABASE(table);
    sql::Transport transport{table.dsn()};
    const Envelope good{"good"};
    const std::vector<Envelope> mixed{good, good.with(DelayStamp{std::chrono::milliseconds::max()})};
    CHECK_THROWS_WITH(transport.send_all(mixed), ContainsSubstring("ten years"));
    CHECK_THROWS_WITH(transport.send(good.with(AmqpStamp{.queue = std::string(191, 'q')})), ContainsSubstring("190"));
    CHECK_THROWS_AS(transport.ack(good), InvalidArgument);
    transport.send(good.with(DelayStamp{std::chrono::milliseconds::min()}));
    CHECK(transport.count().ready == 1);
    CHECK(table.count() == 1);
}

TEST_CASE("The table is created only by what writes, and only with auto_setup") {
    ON_EACH_DATABASE(table);
    sql::Transport reader{table.dsn()};
    CHECK(reader.count().total() == 0);
    CHECK(reader.list().rows.empty());
    CHECK(reader.purge() == 0);

    sql::Transport manual{table.dsn("auto_setup=false")};
    CHECK_THROWS_WITH(manual.send(Envelope{}), ContainsSubstring(table.name()) && ContainsSubstring("setup"));
    CHECK_THROWS_AS(manual.count(), sql::DatabaseError);
    CHECK_FALSE(thrown_by<sql::DatabaseError>([&] { static_cast<void>(manual.get(0s)); }).retryable());
    CHECK_FALSE(manual.table_exists());
    CHECK(std::filesystem::is_empty(table.folder().path()));

    manual.setup();
    manual.send(Envelope{"kept"});
    manual.setup();
    CHECK(table.count() == 1);
}

TEST_CASE("Many processes may create the table at once") {
    ON_EACH_DATABASE(table);
    std::vector<std::future<sql::RowId>> senders(8);
    for (auto& sender : senders) {
        sender = std::async(std::launch::async, [&] { return sql::Transport{table.dsn()}.send(Envelope{}); });
    }
    for (auto& sender : senders) {
        CHECK(sender.get() > 0);
    }
    CHECK(table.count() == 8);
}

TEST_CASE("Times are UTC in any zone") {
    ON_EACH_DATABASE(table);
    set_variable("TZ", "XXX-9");
    tzset();
    const auto before = sql::detail::this_second();
    sql::Transport transport{table.dsn()};
    const auto row = transport.find(transport.send(Envelope{}));
    set_variable("TZ", std::nullopt);
    tzset();
    const std::string age = database == "sqlite"  ? "strftime('%s', 'now') - strftime('%s', available_at)"
                            : database == "mysql" ? "timestampdiff(SECOND, available_at, utc_timestamp())"
                                                  : "extract(epoch FROM now() AT TIME ZONE 'UTC' - available_at)";
    CHECK(table.count(age + " BETWEEN 0 AND 600") == 1);
    CHECK((row->created_at >= before && row->created_at <= system_clock::now()));
}

TEST_CASE("What a handler sends to a table continues its trace") {
    const TestTable table{"sqlite"};
    sql::Transport transport{table.dsn()};
    const std::string parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    const auto id = detail::traced_handle({}, "in", Envelope{"", {{"traceparent", parent}}},
                                          [&] { return transport.send(Envelope{}); });
    CHECK(transport.find(id)->envelope.headers().text("traceparent") == parent);
}

TEST_CASE("Rows that are given back are free at once") {
    ON_EACH_DATABASE(table);
    table.fill(5, "{}");
    {
        sql::Transport transport{table.dsn("prefetch=2")};
        const auto first = next_messages(transport, 2);
        CHECK(transport.get(0s).empty());
        CHECK(table.count("delivered_at IS NOT NULL") == 2);
        CHECK(transport.requeue(first[0]));
        const Envelope again = next_message(transport);
        CHECK(again.body() == "1");
        CHECK_THROWS_AS(sql::Transport{table.dsn()}.ack(again), InvalidArgument);

        CHECK(transport.ack(again));
        REQUIRE(wait_until([&] { return table.count("body = '3' AND delivered_at IS NOT NULL") == 1; }));
        transport.stop_consuming();
        CHECK(table.sql("SELECT body FROM $T WHERE delivered_at IS NOT NULL") == Lines{"2"});
        CHECK(transport.ack(first[1]));
        CHECK(table.count() == 3);
    }
    std::vector<Envelope> outliving;
    {
        sql::Transport transport{table.dsn()};
        outliving = transport.get(0s);
    }
    CHECK(outliving.size() == 3);
    CHECK(table.count("delivered_at IS NULL") == 3);
}

TEST_CASE("A late ack spares another message that has been given the same id") {
    ON_EACH_DATABASE(table);
    table.fill(1, "{}");
    sql::Transport transport{table.dsn("prefetch=1")};
    const Envelope envelope = next_message(transport);
    transport.stop_consuming();
    table.sql("DROP TABLE $T");
    table.fill(1, "{}");
    transport.ack(envelope);
    transport.flush();
    CHECK(table.count("id = 1") == 1);
}

TEST_CASE("A row that another session has locked is skipped", "[postgres]") {
    ON_EACH_SERVER(table);
    table.fill(2, "{}");
    auto other = table.connect();
    other->run("BEGIN; SELECT 1 FROM " + table.name() + " WHERE id = 1 FOR UPDATE", {}, {});
    sql::Transport transport{table.dsn()};
    const Envelope second = next_message(transport);
    other.reset();
    CHECK(second.body() == "2");
    CHECK(transport.ack(second));
}

TEST_CASE("A delayed row arrives when it is due, and not before", "[timing]") {
    ON_EACH_DATABASE(table);
    sql::Transport consumer{table.dsn("check_delayed_interval=0")};
    CHECK(consumer.get(0s).empty());
    sql::Transport sender{table.dsn()};
    const auto sent = system_clock::now();
    sender.send(Envelope{"far"}.with(DelayStamp{24h * 3000}));
    sender.send(Envelope{"late"}.with(DelayStamp{1999ms}));
    sender.send(Envelope{"1"}.with(DelayStamp{1ms}));
    for (int received = 0; received < 2;) {
        for (const Envelope& envelope : next_messages(consumer, 1)) {
            CHECK(system_clock::now() - sent >= (envelope.body() == "late" ? 1999ms : 1ms));
            CHECK(envelope.body() == (received++ == 0 ? "1" : "late"));
            consumer.ack(envelope);
        }
    }
    CHECK(sender.count().delayed == 1);
}

TEST_CASE("An idle consumer is silent until a notification, even from a table with no trigger", "[timing][postgres]") {
    const TestTable table{"postgresql"};
    sql::Transport sender{table.dsn()};
    sender.setup();
    table.sql("DROP TRIGGER notify_trigger ON $T");
    const Relay relay{shared_postgres().port()};
    sql::Transport consumer{shared_postgres().url(relay.port()) + "?table_name=" + table.name()};
    CHECK(consumer.get(0s).empty());
    const auto is_silent = [&] {
        const std::size_t before = relay.bytes(Direction::both);
        return holds_for([&] { return relay.bytes(Direction::both) == before; }, 2s);
    };
    CHECK(wait_until(is_silent));
    sender.send(Envelope{"wake"});
    CHECK(consumer.ack(next_message(consumer)));
}

TEST_CASE("A row that nothing announces is found by polling", "[timing][postgres]") {
    const TestTable table{"postgresql"};
    sql::Transport consumer{table.dsn(GENERATE("use_notify=false", "check_delayed_interval=200"))};
    CHECK(consumer.get(0s).empty());
    table.sql("DROP TRIGGER notify_trigger ON $T");
    CHECK(consumer.get(1200ms).empty());
    table.fill(1, "{}");
    CHECK(consumer.ack(next_message(consumer)));
}

TEST_CASE("The claim of a dead worker ends after redeliver_timeout", "[timing]") {
    ON_EACH_DATABASE(table);
    table.fill(1, "{}");
    const auto claimed = sql::detail::this_second();
    table.sql("UPDATE $T SET delivered_at = $1", {sql::detail::to_column(claimed)});
    sql::Transport transport{table.dsn("redeliver_timeout=1&check_delayed_interval=0")};
    const Envelope envelope = next_message(transport);
    CHECK(system_clock::now() >= claimed + 2s);
    CHECK(envelope.stamp<ReceivedStamp>()->redelivered);
    CHECK(transport.ack(envelope));
}

TEST_CASE("A claim that has passed to another worker is neither renewed nor released", "[timing]") {
    ON_EACH_DATABASE(table);
    table.fill(2, "{}");
    const RecordingLog log;
    sql::Transport transport{sql::parse_dsn(table.dsn("redeliver_timeout=2"), {.logger = log.logger()})};
    const auto held = next_messages(transport, 2);
    table.sql("UPDATE $T SET delivered_at = '2999-01-01 00:00:00'");
    transport.requeue(held[0]);
    REQUIRE(wait_until([&] { return transport.metrics().unacked == 0; }));
    CHECK(wait_until([&] { return log.contains("no longer claimed by this process"); }));
    CHECK_FALSE(transport.ack(held[1]));
    transport.flush();
    CHECK(table.count("delivered_at = '2999-01-01 00:00:00'") == 2);
}

TEST_CASE("A dropped envelope comes back after a pause, with a warning", "[timing]") {
    ON_EACH_DATABASE(table);
    table.fill(1, "{}");
    const RecordingLog log;
    sql::Transport transport{sql::parse_dsn(table.dsn(), {.logger = log.logger()})};
    const auto began = system_clock::now();
    next_message(transport);
    CHECK(transport.ack(next_message(transport)));
    CHECK(system_clock::now() - began >= 1s);
    CHECK(log.count("dropped unsettled") == 1);
}

} // namespace
} // namespace consoomer::testing
