#include "support/peer.hpp"
#include "support/postgres.hpp"
#include "unit/messenger/rig.hpp"

#include <consoomer/sql/sql.hpp>

#include <atomic>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

Config amqp_then_sql(const std::string& queue, const std::string& database) {
    return {.transports = {{.name = "async",
                            .dsn = shared_broker().dsn(queue, "queue=" + queue),
                            .retry_strategy = retries(0)},
                           {.name = "failed",
                            .dsn = database + "&queue_name=failed",
                            .retry_strategy = retries(0),
                            .failure_transport = "dead"},
                           {.name = "dead", .dsn = database + "&queue_name=dead"}},
            .failure_transport = "failed"};
}

std::vector<sql::Row> rows_of(const std::string& database, const std::string& queue) {
    return sql::Transport{database + "&queue_name=" + queue}.list().rows;
}

} // namespace

TEST_CASE("a message that fails while the failure database is down is held, and becomes exactly one row",
          "[postgres]") {
    Peer peer;
    const std::string queue = peer.temporary_name();
    const PrivatePostgres postgres;
    const std::string database = postgres.url() + "?table_name=messages";
    Rig rig{amqp_then_sql(queue, database), sql::transports()};
    rig.bus.setup_all();
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping& ping) { ping.id < 0 ? always_fail(ping) : void(); });
    postgres.halt();
    rig.bus.dispatch(Ping{-1});
    rig.bus.dispatch(Ping{1});
    Running running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().handled == 1 && rig.log.count("is held until") >= 2; }));
    CHECK(worker.metrics().held == 1);

    postgres.start();
    CHECK(wait_until([&] { return worker.metrics().parked == 1; }));
    running.stop();
    CHECK(worker.metrics().handler_time.count == 2);
    CHECK(rows_of(database, "failed").size() == 1);
    CHECK(peer.message_count(queue) == 0);
}

TEST_CASE("one worker serves AMQP and a row that falls due, and stops when told", "[postgres]") {
    Peer peer;
    Rig rig{amqp_then_sql(peer.temporary_name(), postgres_dsn()), sql::transports()};
    std::atomic<Clock::time_point> row_handled{};
    Worker worker{rig.bus, {.transports = {"failed", "async"}}};
    worker.on<Ping>([&](const Ping&, const Context& context) {
        if (context.transport == "failed") {
            row_handled = Clock::now();
        }
    });
    Running running{worker};
    rig.bus.dispatch(Ping{1}, TransportNamesStamp{{"failed"}}, DelayStamp{1h});
    rig.bus.dispatch(Ping{2});
    REQUIRE(wait_until([&] { return worker.metrics().handled == 1; }));

    const auto start = Clock::now();
    rig.bus.dispatch(Ping{3}, TransportNamesStamp{{"failed"}}, DelayStamp{2s});
    REQUIRE(wait_until([&] { return worker.metrics().handled == 2; }));
    CHECK(row_handled.load() - start >= 2s);
    CHECK(row_handled.load() - start < 15s); // far below the interval at which it would look anyway

    const auto told = Clock::now();
    running.stop();
    CHECK(Clock::now() - told < 5s);
}

TEST_CASE("failure routing through SQL keeps the trace, parks bad bytes exactly, and leaves other types to PHP",
          "[postgres]") {
    using namespace std::string_literals;
    const std::string traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    Peer peer;
    const std::string queue = peer.temporary_name();
    const std::string database = postgres_dsn();
    Rig rig{amqp_then_sql(queue, database), sql::transports()};
    rig.bus.dispatch(Ping{1}, HeaderStamp{"traceparent", traceparent});
    peer.publish("", queue, {.body = "\0\xFF{"s});
    rig.bus.send("failed", Envelope{"{}", {{"type", "OnlyInPhp"}}});
    Worker worker{rig.bus, {.transports = {"async", "failed"}, .message_limit = 3, .crash_limit = 3}};
    worker.on<Ping>(always_fail);
    Running{worker}.wait();
    peer.delete_queue(queue + ".suspect");

    CHECK((rows_of(database, "failed.undecodable").at(0).envelope.body() == "\0\xFF{"s));
    const auto left = rows_of(database, "failed");
    REQUIRE(left.size() == 1);
    CHECK(history_of(left.front().envelope).type == "OnlyInPhp");
    CHECK(left.front().state == sql::RowState::ready);
    const auto dead = rows_of(database, "dead");
    REQUIRE(dead.size() == 1);

    CHECK(rig.bus.send_back(dead.front().envelope) == "async");
    CHECK(peer.get(queue).headers.text("traceparent") == traceparent);
}
