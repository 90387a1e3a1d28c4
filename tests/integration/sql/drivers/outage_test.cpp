#include "support/deadline.hpp"
#include "support/recording_log.hpp"
#include "support/relay.hpp"
#include "support/socket.hpp"
#include "support/sql_table.hpp"

#include <future>

namespace consoomer::testing {
namespace {

std::string through(const Relay& relay, const TestTable& table, const std::string& query = {}) {
    return table.dsn_at(relay.port(), query);
}

/// The next message, whatever goes wrong first.
Envelope next_despite_errors(sql::Transport& transport) {
    std::vector<Envelope> batch;
    REQUIRE(wait_until([&] {
        try {
            batch = transport.get(100ms);
        } catch (const Error& error) {
            CHECK(error.retryable());
        }
        return !batch.empty();
    }));
    return batch[0];
}

TEST_CASE("A failed connect names its stage and never the password", "[outage][postgres]") {
    const Socket refusing = Socket::reserve_port();
    const Socket mute = Socket::listen();
    const auto check = [](const std::string& dsn, ConnectStage stage, bool retryable, const std::string& words) {
        const auto error = thrown_by<ConnectionError>([&] { sql::Transport{dsn}.send(Envelope{}); });
        CHECK_THAT(error.what(), ContainsSubstring(words) && !ContainsSubstring("s3cret") && !ContainsSubstring("\n"));
        CHECK(error.stage() == stage);
        CHECK(error.retryable() == retryable);
        CHECK_FALSE(error.may_have_arrived());
    };
    const auto at = [](std::uint16_t port) {
        return fmt::format("postgresql://consoomer:s3cret@127.0.0.1:{}/x", port);
    };
    check(at(refusing.port()), ConnectStage::tcp, true, "refused");
    check(at(mute.port()) + "?connect_timeout=0.2", ConnectStage::tcp, true, "connect_timeout");
    check(at(shared_postgres().port()), ConnectStage::login, false, "authentication failed");
    check(shared_postgres().url() + "?sslmode=require", ConnectStage::tls, false, "SSL");
    check(shared_postgres().url() + "_missing", ConnectStage::vhost, false, "postgres_missing");
    const TempDir folder;
    check("sqlite://" + folder.file("missing/app.db"), ConnectStage::vhost, false, "no directory");
    CHECK_THROWS_WITH(sql::Transport{"sqlite://" + folder.write("notes", std::string(500, 'x'))}.send(Envelope{}),
                      ContainsSubstring("not a database"));
}

TEST_CASE("A silent host in a list is passed over", "[outage][postgres]") {
    const Socket mute = Socket::listen();
    sql::Transport transport{fmt::format("postgresql://consoomer:consoomer@127.0.0.1:{},127.0.0.1:{}/postgres"
                                         "?connect_timeout=3&table_name={}",
                                         mute.port(), shared_postgres().port(), unique_table())};
    CHECK(transport.send(Envelope{}) == 1);
}

TEST_CASE("On a silent network a send ends by its deadline, and the next one reconnects", "[outage][postgres]") {
    ON_EACH_SERVER(table);
    Relay relay{table.port()};
    sql::Transport transport{through(relay, table, "query_timeout=1.5")};
    transport.send(Envelope{});
    const bool reads_nothing = GENERATE(false, true);
    reads_nothing ? relay.stall() : relay.go_silent();
    const auto error = thrown_by<Timeout>([&] { transport.send(Envelope{std::string(20'000'000, 'x')}); });
    CHECK(error.may_have_arrived());
    CHECK_FALSE(transport.metrics().health.connected);
    relay.resume();
    transport.send(Envelope{});
    CHECK(transport.metrics().reconnects == 1);
    CHECK(transport.metrics().failed == 1);
}

TEST_CASE("A call that gets no answer ends at its deadline", "[outage][postgres]") {
    ON_EACH_SERVER(table);
    Relay relay{table.port()};
    sql::Transport transport{through(relay, table, "query_timeout=1.5&connect_timeout=1.5")};
    if (GENERATE(false, true)) {
        transport.setup();
    }
    relay.go_silent();
    const Stopwatch watch;
    CHECK_THROWS_WITH(transport.send(Envelope{}), ContainsSubstring("_timeout (1.5 s)"));
    CHECK(watch.elapsed() >= 1500ms);
    CHECK(watch.elapsed() < 1500ms + watch.slack());
}

TEST_CASE("A stop token ends a wait for a connection, an answer or a message", "[outage][postgres]") {
    ON_EACH_SERVER(table);
    Relay relay{table.port()};
    sql::Transport transport{through(relay, table, "query_timeout=3600&connect_timeout=60")};
    if (GENERATE(false, true)) {
        transport.setup();
    }
    relay.go_silent();
    std::stop_source stop;
    auto sending = std::async(std::launch::async, [&] { transport.send(Envelope{}, stop.get_token()); });
    auto getting = std::async(std::launch::async, [&] { return transport.get(1h, stop.get_token()); });
    CHECK(sending.wait_for(200ms) == std::future_status::timeout);
    const Stopwatch watch;
    stop.request_stop();
    CHECK_THROWS_AS(sending.get(), Cancelled);
    CHECK(getting.get().empty());
    CHECK(watch.elapsed() < watch.slack());
}

TEST_CASE("A statement that gives up on a locked table does not stay behind at the server", "[outage][postgres]") {
    const TestTable table{"postgresql"};
    sql::Transport{table.dsn()}.setup();
    auto migration = table.connect();
    migration->begin({});
    migration->run("SET LOCAL idle_in_transaction_session_timeout = 0; LOCK TABLE " + table.name(), {}, {});
    CHECK_THROWS_AS(sql::Transport{table.dsn("query_timeout=0.5")}.send(Envelope{}), Timeout);
    CHECK(wait_until([&] {
        return table.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = to_regclass($1)", {table.name()})
            .empty();
    }));
    migration.reset();
    CHECK(table.count() == 0);
}

TEST_CASE("A locked SQLite file is waited for, within the deadline", "[outage]") {
    const TestTable table{"sqlite"};
    table.fill(1, "{}");
    auto other = table.connect();
    other->begin({});
    const Stopwatch watch;
    CHECK_FALSE(thrown_by<Timeout>([&] {
                    sql::Transport{table.dsn("query_timeout=0.1")}.send(Envelope{});
                }).may_have_arrived());
    CHECK(watch.elapsed() < 100ms + watch.slack());
    sql::Transport transport{table.dsn()};
    auto sending = std::async(std::launch::async, [&] { return transport.send(Envelope{}); });
    CHECK(sending.wait_for(200ms) == std::future_status::timeout);
    other.reset();
    CHECK(sending.get() == 2);
}

template <class Server>
void check_ack_survives_restart(const Server& server) {
    const TestTable table{server};
    sql::Transport transport{table.dsn()};
    transport.send(Envelope{"before"});
    const Envelope envelope = next_message(transport);

    server.halt();
    CHECK(transport.ack(envelope));
    CHECK_THROWS_AS(transport.get(patience), ConnectionError);
    CHECK_THROWS_AS(transport.get(0s), ConnectionError);
    CHECK_FALSE(transport.metrics().health.connected);

    server.start();
    transport.send(Envelope{"after"}); // its idle connection is dead, which must not cost a failure
    transport.flush();
    CHECK(table.sql("SELECT body FROM $T") == std::vector<std::string>{"after"});
    CHECK(transport.ack(next_despite_errors(transport)));
    sql::Transport{table.dsn()}.send(Envelope{"announced"});
    CHECK(transport.ack(next_message(transport)));
    CHECK(transport.metrics().health.connected);
}

TEST_CASE("An ack survives a restart of PostgreSQL, and an outage is no empty queue", "[outage][postgres]") {
    check_ack_survives_restart(PrivatePostgres{});
}

#ifdef CONSOOMER_WITH_MYSQL
TEST_CASE("An ack survives a restart of MySQL, and an outage is no empty queue", "[outage]") {
    check_ack_survives_restart(PrivateMysql{});
}
#endif

TEST_CASE("A consumer notices a connection that has gone silent", "[outage][postgres]") {
    ON_EACH_SERVER(table);
    Relay relay{table.port()};
    sql::Transport transport{through(relay, table, "query_timeout=1.5&check_delayed_interval=200")};
    CHECK(transport.get(0s).empty());
    relay.silence_open_connections();
    table.fill(1, "{}");
    CHECK(transport.ack(next_despite_errors(transport)));
}

TEST_CASE("Wherever a consumer's connection is cut, its row is neither lost nor hidden", "[outage][postgres]") {
    ON_EACH_SERVER(table);
    Relay relay{table.port()};
    const auto consume_one = [&] {
        table.fill(1, "{}");
        sql::Transport transport{through(relay, table)};
        CHECK(transport.ack(next_despite_errors(transport)));
        transport.flush();
    };
    consume_one();
    const std::size_t conversation = relay.bytes(Direction::to_broker);
    for (std::size_t bytes = 100; bytes < conversation; bytes += 100) {
        CAPTURE(bytes);
        relay.cut_after_bytes(Direction::to_broker, bytes);
        consume_one();
        CHECK(table.count() == 0);
    }
}

TEST_CASE("A claim whose commit is never answered is released", "[outage][postgres]") {
    const TestTable table{"postgresql"};
    table.fill(1, "{}");
    // The commit waits for a lock of ours, so that the connection can be cut while the server is at it.
    table.sql(fmt::format("CREATE FUNCTION {0}() RETURNS TRIGGER LANGUAGE plpgsql AS"
                          " 'BEGIN PERFORM pg_advisory_xact_lock(TG_RELID::bigint); RETURN NULL; END';"
                          "CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON {0} INITIALLY DEFERRED"
                          " FOR EACH ROW EXECUTE FUNCTION {0}()",
                          table.name()));
    const std::string key = fmt::format("'{}'::regclass::bigint", table.name());
    auto gate = table.connect();
    gate->run("SELECT pg_advisory_lock(" + key + ")", {}, {});
    Relay relay{shared_postgres().port()};
    sql::Transport transport{through(relay, table)};
    auto getting = std::async(std::launch::async, [&] { return transport.get(patience); });
    REQUIRE(
        wait_until([&] { return !table.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND objid = " + key).empty(); }));
    relay.refuse();
    relay.cut();
    CHECK_THROWS_AS(getting.get(), ConnectionError);
    relay.resume();
    const std::string release_waits =
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'transactionid' AND query LIKE $1";
    CHECK(wait_until([&] { return !table.sql(release_waits, {'%' + table.name() + '%'}).empty(); }));
    gate.reset();
    CHECK(transport.ack(next_despite_errors(transport)));
}

TEST_CASE("The destructor gives up on a silent network, and says what it left", "[outage][postgres]") {
    ON_EACH_SERVER(table);
    table.fill(1, "{}");
    Relay relay{table.port()};
    const RecordingLog log;
    std::optional<sql::Transport> transport{
        std::in_place, sql::parse_dsn(through(relay, table, "query_timeout=3600"), {.logger = log.logger()})};
    const Envelope envelope = next_message(*transport);
    relay.go_silent();
    CHECK(transport->ack(envelope));
    const Stopwatch watch;
    transport.reset();
    CHECK(watch.elapsed() < 5s + watch.slack());
    CHECK(wait_until([&] { return log.contains("1 rows of queue 'default' could not be settled"); }));
}

} // namespace
} // namespace consoomer::testing
