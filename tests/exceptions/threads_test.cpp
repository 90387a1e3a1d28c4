// An exception on one of the library's threads reaches a caller or the log. It never ends the process or hangs a call.
#include "failing_allocation.hpp"

#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/postgres.hpp"
#include "support/random.hpp"
#include "support/recording_log.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/sql.hpp>

#include <atomic>
#include <climits>
#include <cstdlib>

namespace consoomer::testing {

namespace {

/// Runs `scenario` again and again, each time with another allocation of that thread failing. It gives its logger to
/// the library, and adds to the list what it is thrown.
using Scenario = std::function<void(const RecordingLog&, std::string& thrown)>;

void fail_allocations(const char* thread, const Scenario& scenario) {
    // CONSOOMER_TEST_EVERY_ALLOCATION tries them all.
    const long tries = std::getenv("CONSOOMER_TEST_EVERY_ALLOCATION") != nullptr ? LONG_MAX : 40;
    std::string thrown;
    long all = 0;
    {
        const RecordingLog log;
        const FailingAllocation never{thread, LONG_MAX};
        scenario(log, thrown);
        all = never.counted();
    }
    INFO(thread);
    REQUIRE(thrown.empty());
    REQUIRE(all > 0);
    Random random;
    for (long round = 0; round < std::min(all, tries); ++round) {
        const long after = all > tries ? random.between(0L, all - 1) : round;
        const RecordingLog log;
        const FailingAllocation failing{thread, after};
        thrown.clear();
        scenario(log, thrown);
        const std::string told = thrown + log.text();
        INFO("allocation " << after << " of " << all << "\n" << told);
        // The log cannot report the loss of its own last line.
        if (failing.happened() && std::string_view{thread} != "consoomer-log") {
            CHECK_THAT(told, ContainsSubstring("bad_alloc") || ContainsSubstring("memory"));
        }
    }
}

/// Repeats a call until it works, as a program would after a passing error.
void insist(std::string& thrown, const std::function<void()>& call) {
    for (int attempt = 0;; ++attempt) {
        try {
            call();
            return;
        } catch (const std::exception& error) {
            thrown += error.what();
            REQUIRE(attempt < 3);
        }
    }
}

} // namespace

TEST_CASE("a transport outlives an exception on any of its threads") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const char* thread = GENERATE("consoomer-io", "consoomer-dns", "consoomer-event", "consoomer-log");

    fail_allocations(thread, [&](const RecordingLog& log, std::string& thrown) {
        // With TLS, only the I/O thread works the loop.
        Options options = parse_dsn(shared_broker().tls_dsn(name, "confirm_timeout=20&delivery_mode=1&queue=" + name));
        options.logger = log.logger();
        options.events.connected = [](const ConnectionEvent& event) { (void)(event.host + std::string(64, ' ')); };
        Transport transport{options};
        const std::string body = unique_name();
        insist(thrown, [&] { transport.setup(); });
        insist(thrown, [&] { transport.send(Envelope{body}); });
        insist(thrown, [&] {
            for (bool found = false; !found;) {
                const std::vector<Envelope> batch = transport.get(patience);
                REQUIRE(batch.size() == 1);
                found = transport.ack(batch.front()) && batch.front().body() == body;
            }
        });
        insist(thrown, [&] { transport.close(); });
    });
}

TEST_CASE("a worker that does its transport's I/O outlives an exception on its thread") {
    Peer peer;
    fail_allocations("consoomer-work", [&](const RecordingLog& log, std::string& thrown) {
        const std::string name = peer.temporary_name();
        messenger::Bus bus{{.transports = {{.name = "jobs", .dsn = shared_broker().dsn(name, "queue=" + name)}},
                            .logger = log.logger()}};
        bus.send("jobs", Envelope{"{}", {{"type", "Job"}}});
        messenger::Worker worker{bus, {.transports = {"jobs"}, .time_limit = 2s}};
        worker.on_any([&](const messenger::Context&) { worker.stop(); });
        try {
            worker.run();
        } catch (const std::exception& error) {
            thrown += error.what();
        }
    });
}

TEST_CASE("a worker and an SQL transport outlive an exception on any of their threads") {
    const std::string database = postgres_dsn();
    const char* thread = GENERATE("consoomer-work", "consoomer-sql", "consoomer-");

    fail_allocations(thread, [&](const RecordingLog& log, std::string& thrown) {
        messenger::Bus bus{{.transports = {{.name = "jobs",
                                            .dsn = database + "&queue_name=" + unique_name(),
                                            .retry_strategy = {.delay = 0ms}}},
                            .logger = log.logger()},
                           sql::transports()};
        insist(thrown, [&] { bus.send("jobs", Envelope{"{}", {{"type", "Job"}}}); });
        messenger::Worker worker{bus, {.transports = {"jobs"}, .time_limit = 2s}};
        std::atomic<bool> failed_once{false};
        worker.on_any([&](const messenger::Context&) {
            if (!failed_once.exchange(true)) {
                throw std::runtime_error{"once"};
            }
            worker.stop();
        });
        try {
            worker.run();
        } catch (const std::exception& error) {
            thrown += error.what();
        }
    });
}

} // namespace consoomer::testing
