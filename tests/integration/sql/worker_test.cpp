#include "support/recording_log.hpp"
#include "support/relay.hpp"
#include "support/sql_table.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <atomic>
#include <deque>
#include <future>
#include <mutex>

namespace consoomer::testing {
namespace {

struct Job {
    int number = 0;
};

void from_json(const nlohmann::json& json, Job& job) {
    job.number = json.at("number");
}

const std::string job_headers = R"({"type":"App\\Job"})";

void fill_with_jobs(const TestTable& table, int jobs) {
    table.fill(jobs, job_headers);
    table.sql("UPDATE $T SET body = replace('{\"number\":N}', 'N', body) WHERE headers = $1 AND body NOT LIKE '{%'",
              {job_headers});
}

/// A worker with a bus of its own, as in another process, that runs until it is destroyed.
class RunningWorker {
public:
    RunningWorker(const std::string& dsn, std::function<void(const Job&)> handler)
        : worker_{bus_for(dsn), {.transports = {"jobs"}, .threads = 2}} {
        worker_.on<Job>(std::move(handler));
        running_ = std::async(std::launch::async, [this] { worker_.run(); });
    }
    ~RunningWorker() {
        worker_.stop();
        CHECK_NOTHROW(running_.get());
    }

private:
    messenger::Bus bus_for(const std::string& dsn) const {
        messenger::Bus bus{{.transports = {{.name = "jobs", .dsn = dsn, .failure_transport = "failed"},
                                           {.name = "failed", .dsn = dsn + "&queue_name=failed"}},
                            .logger = log_.logger()},
                           sql::transports()};
        bus.declare<Job>("App\\Job");
        return bus;
    }

    RecordingLog log_;
    messenger::Worker worker_;
    std::future<void> running_;
};

struct Tally {
    explicit Tally(int jobs) : times(static_cast<std::size_t>(jobs)) {}

    void operator()(const Job& job) {
        ++times.at(static_cast<std::size_t>(job.number - 1));
        ++total;
    }
    [[nodiscard]] std::ptrdiff_t handled(int how_often) const {
        return std::count(times.begin(), times.end(), how_often);
    }

    std::vector<std::atomic<int>> times;
    std::atomic<int> total = 0;
};

TEST_CASE("Sixteen workers on one table handle each row once", "[worker]") {
    ON_EACH_DATABASE(table);
    constexpr int jobs = 10'000;
    fill_with_jobs(table, jobs);
    Tally tally{jobs};
    {
        std::deque<RunningWorker> workers;
        while (workers.size() < 16) {
            workers.emplace_back(table.dsn("prefetch=20"), std::ref(tally));
        }
        REQUIRE(wait_until([&] { return tally.total >= jobs; }, 5min));
    }
    CHECK(tally.handled(1) == jobs);
    CHECK(table.count() == 0);
}

template <class Server>
void check_workers_resume(const Server& server, const std::function<void()>& bring_down) {
    const TestTable table{server};
    constexpr int jobs = 1000;
    fill_with_jobs(table, jobs);
    Tally tally{jobs};
    std::atomic<bool> is_down = false;
    const auto hold_some = [&](const Job& job) {
        tally(job);
        static_cast<void>(wait_until([&] { return job.number < 300 || is_down; }));
    };
    std::deque<RunningWorker> workers;
    while (workers.size() < 4) {
        workers.emplace_back(table.dsn(), hold_some);
    }
    REQUIRE(wait_until([&] { return tally.total == 299 + 8; }));
    bring_down();
    is_down = true;
    server.start();
    REQUIRE(wait_until([&] { return tally.total >= jobs && table.count() == 0; }, 2min));
    CHECK(tally.handled(1) == jobs);
}

TEST_CASE("Workers resume after PostgreSQL restarts, and their acks still count", "[worker][postgres]") {
    const PrivatePostgres server;
    check_workers_resume(server, [&] { server.halt(); });
}

#ifdef CONSOOMER_WITH_MYSQL
TEST_CASE("Workers resume after MySQL crashes, and their acks still count", "[worker]") {
    const PrivateMysql server;
    check_workers_resume(server, [&] { server.kill(); });
}
#endif

TEST_CASE("A handler that outlasts redeliver_timeout keeps its row", "[worker]") {
    ON_EACH_DATABASE(table);
    fill_with_jobs(table, 1);
    std::atomic<int> started = 0;
    std::atomic<bool> may_end = false;
    const auto slow = [&](const Job&) {
        ++started;
        static_cast<void>(wait_until([&] { return may_end.load(); }));
    };
    const RunningWorker first{table.dsn("redeliver_timeout=2"), slow};
    const RunningWorker second{table.dsn("redeliver_timeout=2"), slow};
    REQUIRE(wait_until([&] { return started > 0; }));
    CHECK(holds_for([&] { return started == 1; }, 3500ms));
    may_end = true;
    CHECK(wait_until([&] { return table.count() == 0; }));
}

TEST_CASE("Types with no handler are left alone, and hold nothing up", "[worker]") {
    ON_EACH_DATABASE(table);
    table.fill(5000, R"({"type":"App\\OnlyInPhp","Content-Type":"application\/json"})");
    table.fill(30, R"({"type":"App\\JobOfPhp"})");
    table.fill(30, R"({"first":"x","type":"App\\OnlyInPhp"})");
    fill_with_jobs(table, 20);
    Tally tally{21};
    const RunningWorker worker{table.dsn(), std::ref(tally)};
    REQUIRE(wait_until([&] { return tally.handled(1) == 20; }));
    sql::Transport{table.dsn()}.send(Envelope{R"({"number":21})", {{"type", "App\\Job"}}});
    REQUIRE(wait_until([&] { return tally.handled(1) == 21 && table.count() == 5060; }));
    CHECK(table.count("delivered_at IS NULL AND available_at = '2020-01-02 03:04:05'") == 5060);
}

TEST_CASE("A worker that faces only types of others goes quiet", "[worker][postgres]") {
    const TestTable table{"postgresql"};
    table.fill(10, R"({"type":"App\\OnlyInPhp"})");
    table.fill(10, R"({"first":"x","type":"App\\OnlyInPhp"})");
    const Relay relay{shared_postgres().port()};
    const RunningWorker worker{shared_postgres().url(relay.port()) + "?table_name=" + table.name(), [](const Job&) {}};
    CHECK(wait_until([&] {
        const std::size_t before = relay.bytes(Direction::both);
        return before > 0 && holds_for([&] { return relay.bytes(Direction::both) == before; }, 2s);
    }));
}

TEST_CASE("A failure transport that is the worked queue under another name is refused", "[postgres]") {
    const auto make = [](const std::string& failed) {
        const messenger::Bus bus{{.transports = {{.name = "async", .dsn = "doctrine://default"},
                                                 {.name = "failed", .dsn = "doctrine://default?" + failed}},
                                  .failure_transport = "failed",
                                  .database_url = "postgresql://db/app"},
                                 sql::transports()};
        const messenger::Worker worker{bus, {.transports = {"async"}}};
    };
    CHECK_THROWS_WITH(make("auto_setup=0&table_name=messenger_messages"), ContainsSubstring("are the same queue"));
    CHECK_NOTHROW(make("queue_name=failed"));
    CHECK_NOTHROW(make("table_name=failed"));
    CHECK_NOTHROW(make("dbname=archive"));
}

TEST_CASE("A row that is larger than a broker takes is parked whole", "[worker]") {
    ON_EACH_DATABASE(table);
    const std::string body(17U << 20U, 'x');
    sql::Transport{table.dsn()}.send(Envelope{body, {{"type", "App\\Job"}}});
    const RunningWorker worker{table.dsn(), [](const Job&) {}};
    sql::Transport parked{table.dsn("queue_name=failed.undecodable")};
    REQUIRE(wait_until([&] { return parked.count().total() == 1 && table.count() == 1; }));
    CHECK((parked.list().rows.at(0).envelope.body() == body));
}

TEST_CASE("A row whose headers are not JSON is parked with all that it had", "[worker]") {
    ON_EACH_DATABASE(table);
    table.fill(1, "{\"type\":");
    const RunningWorker worker{table.dsn(), [](const Job&) {}};
    sql::Transport parked{table.dsn("queue_name=failed.undecodable")};
    REQUIRE(wait_until([&] { return parked.count().total() == 1 && table.count() == 1; }));
    const Envelope envelope = parked.list().rows.at(0).envelope;
    CHECK(envelope.body() == "1");
    CHECK(envelope.headers().text(sql::raw_headers_header) == "{\"type\":");
}

} // namespace
} // namespace consoomer::testing
