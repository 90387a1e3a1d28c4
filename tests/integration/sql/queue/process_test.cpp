#include "sql/queue/outage.hpp"
#include "sql/queue/queue.hpp"
#include "support/recording_log.hpp"
#include "support/relay.hpp"
#include "support/sql_table.hpp"

#include <future>

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace consoomer::testing {
namespace {

#ifndef _WIN32
/// Whether `work` returns true in a child of this process.
bool holds_in_child(const std::function<bool()>& work) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        try {
            _exit(work() ? 0 : 1);
        } catch (...) {
            _exit(2);
        }
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

TEST_CASE("A child of fork() is refused its parent's transport, and does it no harm") {
    ON_EACH_DATABASE(table);
    std::optional<sql::Transport> transport{std::in_place, table.dsn()};
    transport->send(Envelope{"before"});
    Envelope held = next_message(*transport);

    CHECK(holds_in_child([&] {
        thrown_by<Closed>([&] { transport->send(Envelope{"child"}); });
        thrown_by<Closed>([&] { transport->ack(held); });
        thrown_by<Closed>([&] { static_cast<void>(transport->get(0s)); });
        thrown_by<Closed>([&] { static_cast<void>(transport->count()); });
        held = {};
        transport.reset();
        return true;
    }));

    CHECK(transport->ack(held));
    transport->send(Envelope{"after"});
    transport->flush();
    CHECK(table.sql("SELECT body FROM $T") == std::vector<std::string>{"after"});
    CHECK(transport->metrics().reconnects == 0);
}

TEST_CASE("A transport that the parent never used works in the child") {
    const TestTable table{"sqlite"};
    sql::Transport transport{table.dsn()};
    CHECK(holds_in_child([&] { return transport.send(Envelope{}) == 1; }));
    CHECK(transport.send(Envelope{}) == 2);
}
#endif

TEST_CASE("A second close waits for the first", "[postgres]") {
    ON_EACH_SERVER(table);
    table.fill(1, "{}");
    Relay relay{table.port()};
    sql::detail::Queue queue{sql::parse_dsn(table.dsn_at(relay.port()))};
    queue.consumer().start({}, {});
    const Envelope envelope = queue.consumer().get(patience, {}).at(0);
    relay.stall();
    queue.ack(envelope);
    auto first = std::async(std::launch::async, [&] { queue.close({}); });
    auto second = std::async(std::launch::async, [&] { queue.close({}); });
    CHECK(first.wait_for(200ms) == std::future_status::timeout);
    CHECK(second.wait_for(0ms) == std::future_status::timeout);
    relay.resume();
}

#ifndef _WIN32
TEST_CASE("With no free file descriptor a consumer throws a retryable error, and then recovers", "[descriptors]") {
    ON_EACH_DATABASE(table);
    table.fill(1, "{}");
    const RecordingLog log;
    sql::Transport transport{sql::parse_dsn(table.dsn(), {.logger = log.logger()})};
    transport.flush(); // so that what fails is the transport's thread
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit none{.rlim_cur = 3, .rlim_max = usual.rlim_max};
    bool retryable = false;
    setrlimit(RLIMIT_NOFILE, &none);
    try {
        static_cast<void>(transport.get(patience));
    } catch (const Error& error) {
        retryable = error.retryable();
    }
    setrlimit(RLIMIT_NOFILE, &usual);
    CHECK(retryable);
    REQUIRE(wait_until([&] { return transport.health().connected; }));
    CHECK(transport.ack(next_message(transport)));
}
#endif

TEST_CASE("Whatever stops the transport's thread, each caller gets an error of its own") {
    const auto thrown = GENERATE(std::make_exception_ptr(std::bad_alloc{}), std::make_exception_ptr(7),
                                 std::make_exception_ptr(Error{"passing", {.retryable = true}}));
    try {
        std::rethrow_exception(thrown);
    } catch (...) {
        const auto outage = sql::detail::Outage::current();
        const auto first = thrown_by<Error>([&] { outage.raise(); });
        const auto second = thrown_by<Error>([&] { outage.raise(); });
        CHECK(first.retryable());
        CHECK(static_cast<const void*>(first.what()) != static_cast<const void*>(second.what()));
    }
}

TEST_CASE("An SQLite that is too old is refused by its version") {
    CHECK_THROWS_WITH(sql::detail::check_sqlite_version(3'034'001),
                      ContainsSubstring("3.34.1") && ContainsSubstring("3.35"));
    CHECK_NOTHROW(sql::detail::check_sqlite_version(3'035'000));
}

} // namespace
} // namespace consoomer::testing
