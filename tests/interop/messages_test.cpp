#include "support/recording_log.hpp"
#include "symfony.hpp"

#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/sql.hpp>

#include <future>
#include <sstream>

namespace consoomer::testing {
namespace {

using Json = nlohmann::json;
using messenger::Context;
using std::chrono::system_clock;

struct Ping {
    std::int64_t id = 0;
    std::string text{};
    std::map<std::string, double> data{};
    bool operator==(const Ping&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ping, id, text, data)

const std::string ping_class = "App\\Message\\Ping";

std::vector<Json> events_in(const std::string& output) {
    std::vector<Json> events;
    std::istringstream lines{output};
    for (std::string line; std::getline(lines, line);) {
        events.push_back(Json::parse(line));
    }
    return events;
}

/// What Symfony reports. Throws if it fails, as it does on a message that it cannot decode.
std::vector<Json> symfony(std::vector<std::string> arguments) {
    return events_in(run_checked(symfony_command(std::move(arguments))));
}

/// One field of each entry of a stamp, as in "[1,2]".
std::string stamped(const Json& event, const std::string& stamp, const std::string& field) {
    Json values = Json::array();
    for (const Json& entry : event.at("stamps").value(stamp, Json::array())) {
        values.push_back(entry.at(field));
    }
    return values.dump();
}

/// The transports async, failed and dead, for PHP and for us. The last two are in PostgreSQL, unless `kind`
/// is MySQL.
class Application {
public:
    explicit Application(const std::string& kind, const messenger::RetryStrategy& retries = {2, 200ms, 2, 0ms, 0})
        : table_{kind == "mysql" ? mysql_dsn() : postgres_dsn()}, async{dsn_of(kind)},
          bus{{.transports = {{.name = "async", .dsn = async, .retry_strategy = retries, .failure_transport = "failed"},
                              {.name = "failed",
                               .dsn = failed,
                               .retry_strategy = {.max_retries = 0},
                               .failure_transport = "dead"},
                              {.name = "dead", .dsn = dead}},
               .logger = log_.logger()},
              sql::transports()} {
        bus.declare<Ping>(ping_class).route_to("async");
    }

    /// Has a C++ worker take that many deliveries.
    void work(const std::function<void(const Ping&, const Context&)>& handler, std::size_t count = 1,
              const std::string& transport = "async") const {
        messenger::Worker worker{bus, {.transports = {transport}, .message_limit = count, .time_limit = patience}};
        worker.on<Ping>(handler);
        if (worker.run().reason != messenger::StopReason::message_limit) {
            throw std::runtime_error{"the worker got no message; it logged: " + log_.text()};
        }
    }

    void fail_in_cpp(std::size_t count = 1, const std::string& transport = "async",
                     const std::string& error = "failed in C++") const {
        work([&](const Ping&, const Context&) { throw std::runtime_error{error}; }, count, transport);
    }

    Json fail_in_php() const {
        return symfony({"work", async, "--fail", "--retries", "2", "--retry-delay", "200", "--failure", failed}).at(0);
    }

    /// Behind the bus's back.
    void put(const std::string& body, const Headers& headers) {
        if (sql::is_dsn(async)) {
            sql::Transport{async}.send(Envelope{body, headers});
        } else {
            peer_.publish(async.substr(async.rfind('/') + 1), "", {.body = body, .headers = headers});
        }
    }

private:
    std::string dsn_of(const std::string& kind) {
        if (kind == "sqlite") {
            return "sqlite://" + folder_.file("messages.db");
        }
        return kind == "amqp" ? symfony_dsn(peer_.temporary_name("async")) : table_;
    }

    RecordingLog log_;
    Peer peer_;
    TempDir folder_;
    std::string table_;

public:
    const std::string async;
    const std::string failed = table_ + "&queue_name=failed";
    const std::string dead = table_ + "&queue_name=dead";
    messenger::Bus bus;
};

TEST_CASE("Symfony handles what we dispatch, and we what it sends") {
    const std::string kind = GENERATE("amqp", EACH_SERVER, "sqlite");
    CAPTURE(kind);
    Application app{kind};
    const std::vector<Ping> pings{{INT64_MAX, std::string{"Grüße 🎉 a/b \"\\ \n"} + '\0', {{"x", 1.5}, {"y", 2.0}}},
                                  {-1, "", {}}};
    for (const Ping& ping : pings) {
        app.bus.dispatch(ping);
    }
    const auto events = symfony({"work", app.async, "--count", "2"});
    REQUIRE(events.size() == 2);
    CHECK(events[0].at("event") == "handled");
    CHECK(events[0].at("class") == ping_class);
    CHECK(events[0].at("payload").get<Ping>() == pings[0]);
    CHECK(events[1].at("payload").dump() == R"({"data":[],"id":-1,"text":""})");

    // The worker is there first, so on PostgreSQL only the trigger of the table that we created can wake it.
    std::vector<Ping> handled;
    auto working = std::async(std::launch::async,
                              [&] { app.work([&](const Ping& ping, const Context&) { handled.push_back(ping); }, 2); });
    for (const Ping& ping : pings) {
        symfony({"send", app.async, Json(ping).dump()});
    }
    working.get();
    CHECK(handled == pings);
}

TEST_CASE("Each side waits for the other's delay") {
    const std::string kind = GENERATE("amqp", EACH_SERVER);
    CAPTURE(kind);
    Application app{kind};
    auto sent = system_clock::now();
    app.bus.dispatch(Ping{.id = 1}, DelayStamp{1000ms});
    CHECK(symfony({"receive", app.async}).at(0).at("payload").at("id") == 1);
    CHECK(system_clock::now() - sent >= 1s);

    sent = system_clock::now();
    symfony({"send", app.async, R"({"id":2})", "--delay", "1000"}); // through the same delay queue
    system_clock::time_point arrived;
    app.work([&](const Ping&, const Context&) { arrived = system_clock::now(); });
    // In a table, Symfony drops the fraction of the second.
    CHECK(arrived >= (kind == "amqp" ? sent : std::chrono::floor<std::chrono::seconds>(sent)) + 1s);
}

TEST_CASE("Our send wakes a Symfony worker that only listens") {
    const std::string dsn = postgres_dsn();
    const std::string table = dsn.substr(dsn.rfind('=') + 1);
    symfony({"setup", dsn});
    shared_postgres().psql("DROP TRIGGER notify_trigger ON " + table);
    Process listener{symfony_command({"receive", dsn + "&check_delayed_interval=600000"})};
    REQUIRE(wait_until([&] {
        return !shared_postgres()
                    .psql("SELECT 1 FROM pg_stat_activity WHERE query = 'LISTEN \"" + table + "\"'")
                    .empty();
    }));
    sql::Transport{dsn}.send(Envelope{R"({"id":3})", {{"type", ping_class}}});
    CHECK(events_in(listener.wait().out).at(0).at("payload").at("id") == 3);
}

#ifdef CONSOOMER_WITH_MYSQL
TEST_CASE("On MySQL, both sides create the same columns, and take each other's table") {
    const Mysql server = shared_mysql();
    const std::string table = unique_table();
    const std::string dsn = server.url() + "?table_name=" + table;
    const auto shape = [&] {
        return server.sql("SELECT column_name, column_type, is_nullable, column_default, collation_name, extra"
                          " FROM information_schema.columns WHERE table_name = '" +
                          table + "' ORDER BY ordinal_position");
    };
    run_checked(symfony_command({"setup", dsn}));
    const std::string theirs = server.sql("SHOW CREATE TABLE " + table);
    const std::string their_shape = shape();
    sql::Transport transport{dsn};
    transport.setup();
    CHECK(server.sql("SHOW CREATE TABLE " + table) == theirs);

    server.sql("DROP TABLE " + table);
    transport.send(Envelope{"kept"});
    CHECK(shape() == their_shape);
    run_checked(symfony_command({"setup", dsn}));
    CHECK(transport.count().ready == 1);
}

TEST_CASE("On MySQL, workers of both sides share a queue, and each message is handled once") {
    Application app{"mysql"};
    if (GENERATE(false, true)) {
        symfony({"setup", app.async}); // with its indexes, not ours
    }
    constexpr int messages = 600;
    constexpr int for_php = 150;
    for (int id = 0; id < messages; ++id) {
        app.bus.dispatch(Ping{.id = id});
    }
    Process php{symfony_command({"work", app.async, "--count", std::to_string(for_php)})};
    auto php_result = std::async(std::launch::async, [&] { return php.wait(); });
    sql::Transport queue{app.async};
    REQUIRE(wait_until([&] { return queue.count().ready < messages; }));
    std::vector<std::int64_t> ids;
    app.work([&](const Ping& ping, const Context&) { ids.push_back(ping.id); }, messages - for_php);
    const ProcessResult result = php_result.get();
    CAPTURE(result.err);
    for (const Json& event : events_in(result.out)) {
        ids.push_back(event.at("payload").at("id"));
    }
    std::ranges::sort(ids);
    CHECK(ids.size() == messages);
    CHECK(std::ranges::adjacent_find(ids) == ids.end());
    CHECK(queue.count().total() == 0); // although Symfony may have only marked its last row
}
#endif

TEST_CASE("We continue Symfony's retries, it ends them, and we send the message back", "[retry]") {
    const std::string kind = GENERATE("amqp", EACH_SERVER);
    CAPTURE(kind);
    Application app{kind};
    symfony({"send", app.async, R"({"id":4,"text":"a/ü"})"});
    CHECK(app.fail_in_php().at("event") == "retrying");
    app.fail_in_cpp();
    const Json last = app.fail_in_php();
    CHECK(last.at("event") == "failed");
    CHECK(stamped(last, "RedeliveryStamp", "retryCount") == "[1,2]");
    CHECK(stamped(last, "DelayStamp", "delay") == "[200,400]");
    CHECK(stamped(last, "ErrorDetailsStamp", "exceptionMessage") ==
          R"(["handler failed","failed in C++","handler failed"])");

    sql::Transport failed{app.failed};
    const sql::Group group = failed.group().groups.at(0);
    CHECK(group.type + ' ' + group.error_class + ' ' + group.error_message ==
          ping_class + " RuntimeException handler failed");
    const auto to_async = [&](const sql::Row& row) { return app.bus.send_back(row.envelope) == "async"; };
    CHECK(failed.send_back({}, to_async).removed == 1);
    const Json again = app.fail_in_php();
    CHECK(again.at("event") == "retrying");
    CHECK(again.at("payload").at("text") == "a/ü");
}

TEST_CASE("Symfony continues our retries, we end them, and it reads failed and dead", "[retry]") {
    const std::string kind = GENERATE("amqp", EACH_SERVER);
    CAPTURE(kind);
    Application app{kind};
    app.bus.dispatch(Ping{.id = 5});
    app.fail_in_cpp();
    CHECK(app.fail_in_php().at("event") == "retrying");
    app.fail_in_cpp();

    const Json parked = symfony({"show", app.failed}).at(0);
    CHECK(stamped(parked, "RedeliveryStamp", "retryCount") == "[1,2,0]");
    CHECK(stamped(parked, "DelayStamp", "delay") == "[200,400,0]");
    CHECK(stamped(parked, "SentToFailureTransportStamp", "originalReceiverName") == R"(["async"])");

    app.fail_in_cpp(1, "failed");
    const Json handled = symfony({"work", app.dead, "--name", "dead"}).at(0);
    CHECK(handled.at("event") == "handled");
    CHECK(handled.at("payload").at("id") == 5);
    CHECK(stamped(handled, "SentToFailureTransportStamp", "originalReceiverName") == R"(["async","failed"])");
    CHECK(symfony({"show", app.failed}).empty());
}

TEST_CASE("Symfony decodes a long history of hostile errors", "[retry]") {
    const std::string kind = GENERATE("amqp", EACH_SERVER);
    CAPTURE(kind);
    Application app{kind, {.max_retries = 12, .delay = 0ms}};
    app.bus.dispatch(Ping{.id = 6}, messenger::HeaderStamp{"odd", Table{{"bytes", "\xFF"}, {"number", 1}}},
                     messenger::HeaderStamp{"price", Decimal::of(-15, 1)}, AmqpStamp{.routing_key = "eu.paid"});
    std::string error = "\xFF\xC3 \x01\"\\";
    while (error.size() < 200'000) {
        error += "ü🎉";
    }
    app.work([&](const Ping&,
                 const Context& context) { throw std::runtime_error{std::to_string(context.retry_count) + error}; },
             13);
    const Json parked = symfony({"show", app.failed}).at(0);
    CHECK(parked.at("payload").at("id") == 6);
    CHECK_THAT(stamped(parked, "RedeliveryStamp", "retryCount"), Catch::Matchers::EndsWith(",11,12,0]"));
}

TEST_CASE("What cannot be decoded is parked where Symfony will not delete it") {
    const std::string kind = GENERATE("amqp", EACH_SERVER);
    CAPTURE(kind);
    Application app{kind};
    app.bus.setup("async");
    const Headers typed{{"type", ping_class}};
    const std::string good = R"({"id":7,"text":"","data":[]})";
    const std::vector<std::pair<std::string, Headers>> broken{
        {"{", typed},
        {"", typed},
        {good, {}},
        {R"(O:36:"Symfony\Component\Messenger\Envelope":0:{})", {}},
        {std::string{"\0\xFF", 2}, typed},
        {R"({"id":"7","text":"","data":[]})", typed},
        {good, {{"type", ping_class}, {R"(X-Message-Stamp-Symfony\Component\Messenger\Stamp\DelayStamp)", "{}"}}},
    };
    std::vector<std::string> bodies;
    for (const auto& [body, headers] : broken) {
        app.put(body, headers);
        bodies.push_back(body);
    }
    app.put(good, typed);
    app.work([](const Ping&, const Context&) { throw messenger::Unrecoverable{"no"}; }, broken.size() + 1);

    CHECK(symfony({"show", app.failed}).size() == 1);
    std::vector<std::string> parked;
    for (const sql::Row& row : sql::Transport{app.failed + ".undecodable"}.list().rows) {
        parked.push_back(row.envelope.body());
    }
    CHECK(parked == bodies);
}

} // namespace
} // namespace consoomer::testing
