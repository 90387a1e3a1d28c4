#include "fixtures.hpp"
#include "support/relay.hpp"

#include <consoomer/messenger/worker.hpp>
#include <consoomer/monitoring.hpp>
#include <consoomer/transport.hpp>

#include <prometheus/counter.h>
#include <prometheus/registry.h>

#include <csignal>
#include <future>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// The body, and then the status.
std::string http_answer(std::uint16_t port, const std::string& path) {
    return run({"curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}",
                "http://127.0.0.1:" + std::to_string(port) + path})
        .out;
}

bool probe_comes_to(std::uint16_t port, const std::string& path, const std::string& status) {
    return wait_until([&] { return http_answer(port, path).ends_with(status); });
}

std::uint16_t announced_port(Process& process) {
    REQUIRE(process.wait_for_output("/metrics\n"));
    const std::string said = process.err();
    const std::string lead = "http://127.0.0.1:";
    return static_cast<std::uint16_t>(std::stoi(said.substr(said.find(lead) + lead.size())));
}

} // namespace

TEST_CASE("for work, an outage fails readiness alone, and a stuck command liveness", "[probes]") {
    BoundQueue queue;
    testing::Relay network{shared_broker().port()};
    const TempDir folder;
    Process worker{
        cli_words({"work", network.dsn(queue.name, "queue=" + queue.name), "--metrics", "127.0.0.1:0", "--stuck-after",
                   "200ms", "--", "sh", "-c", R"(until [ -e "$0" ]; do sleep 0.1; done)", folder.file("go")})};
    const std::uint16_t port = announced_port(worker);
    CHECK(probe_comes_to(port, "/readyz", "ok\n200"));

    network.refuse();
    network.cut();
    CHECK(probe_comes_to(port, "/readyz", queue.name + ": not connected\n503"));
    CHECK(http_answer(port, "/healthz") == "ok\n200");
    network.resume();
    CHECK(probe_comes_to(port, "/readyz?verbose", "200"));

    queue.peer.publish(queue.name, "", {.body = "slow"});
    CHECK(probe_comes_to(port, "/healthz", "503"));
    CHECK(http_answer(port, "/readyz") == "ok\n200");
    folder.write("go", "");
    CHECK(probe_comes_to(port, "/healthz", "200"));
    worker.signal(SIGTERM);
    CHECK(worker.wait().status == 0);
}

TEST_CASE("for relay, an outage of the broker fails readiness alone", "[probes]") {
    const BoundQueue queue;
    testing::Relay network{shared_broker().port()};
    const TempDir folder;
    const std::string database = "sqlite://" + folder.file("shop.db");
    cli_ok({"setup", database, "--outbox"});
    Process relay{cli_words({"relay", database, network.dsn(queue.name), "--metrics", "127.0.0.1:0"})};
    const std::uint16_t port = announced_port(relay);
    CHECK(probe_comes_to(port, "/readyz", "200"));
    CHECK_THAT(http_answer(port, "/metrics"), ContainsSubstring("consoomer_outbox_sent_total"));

    network.refuse();
    network.cut();
    CHECK(probe_comes_to(port, "/readyz", "503"));
    CHECK(http_answer(port, "/healthz") == "ok\n200");
    network.resume();
    CHECK(probe_comes_to(port, "/readyz", "200"));
    relay.signal(SIGTERM);
    CHECK(relay.wait().status == 0);
}

TEST_CASE("a handler that hangs in consume() or past its timeout fails liveness", "[probes]") {
    BoundQueue queue;
    const bool in_worker = GENERATE(false, true);
    std::atomic<bool> released{false};
    const auto hang = [&](const auto& /*message*/) {
        static_cast<void>(wait_until([&] { return released.load(); }, 2 * patience));
    };
    Transport transport{queue.dsn()};
    messenger::Worker worker{messenger::Bus{messenger::Config::from_dsn(queue.dsn())}};
    worker.on_any(hang, {.timeout = 100ms, .retry = messenger::RetryStrategy{.max_retries = 0}});
    MonitoringServer server{"127.0.0.1:0", {.stuck_after = in_worker ? 0ms : 100ms}};
    const auto registration = in_worker ? server.add("billing", worker) : server.add("billing", transport);
    CHECK(http_answer(server.port(), "/healthz") == "ok\n200");

    std::stop_source stop;
    auto running = std::async(std::launch::async, [&] {
        in_worker ? static_cast<void>(worker.run(stop.get_token())) : transport.consume(hang, stop.get_token());
    });
    queue.peer.publish(queue.name, "", {.body = "{}", .headers = {{"type", "Ping"}}});
    CHECK(probe_comes_to(server.port(), "/healthz", "503"));
    released = true;
    CHECK(probe_comes_to(server.port(), "/healthz", "200"));
    stop.request_stop();
    running.get();
    queue.peer.delete_queue(queue.name + ".failed");
}

TEST_CASE("the server answers for the sources that it has at the moment", "[probes]") {
    MonitoringServer server{"127.0.0.1:0"};
    CHECK(http_answer(server.port(), "/readyz").ends_with("503"));
    CHECK(http_answer(server.port(), "/etc/passwd").ends_with("404"));
    const auto idle = server.add("idle", messenger::Bus{messenger::Config::from_dsn("in-memory://")});
    {
        const auto blocked = server.add_probe(
            "a\nb", [] { return Health{.connected = true, .blocked = true, .blocked_reason = "low on\x1b"}; });
        const auto broken = server.add_probe("broken", []() -> Health { throw std::runtime_error{"s3cret"}; });
        CHECK(http_answer(server.port(), "/readyz") ==
              "a\\x0ab: the broker is blocking publishers: low on\\x1b\nbroken: its health cannot be read\n503");
        CHECK(http_answer(server.port(), "/healthz") == "ok\n200");
    }
    CHECK(http_answer(server.port(), "/readyz") == "ok\n200");

    const auto own = std::make_shared<prometheus::Registry>();
    prometheus::BuildCounter().Name("orders_total").Register(*own).Add({}).Increment();
    server.add_collectable(own);
    CHECK_THAT(http_answer(server.port(), "/metrics"), ContainsSubstring("\norders_total 1"));
    for (const char* address : {"9464", ":9464", "127.0.0.1:0s", "127.0.0.1:70000", "127.0.0.1:0,127.0.0.1:0"}) {
        CHECK_THROWS_AS(MonitoringServer{address}, InvalidArgument);
    }
}

TEST_CASE("the server leaves the program's action for SIGPIPE alone", "[probes]") {
    const auto own = +[](int) {};
    const auto before = std::signal(SIGPIPE, own);
    {
        const MonitoringServer server{"127.0.0.1:0"};
        CHECK(http_answer(server.port(), "/healthz") == "ok\n200");
    }
    CHECK((std::signal(SIGPIPE, before) == own));
}
