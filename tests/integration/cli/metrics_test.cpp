#include "fixtures.hpp"

#include <consoomer/messenger/bus.hpp>
#include <consoomer/prometheus.hpp>
#include <consoomer/transport.hpp>

#include <prometheus/text_serializer.h>

#include <csignal>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

void check_with_promtool(const std::string& exposition) {
    const ProcessResult result = run({"promtool", "check", "metrics"}, {.input = exposition});
    CHECK(result.status == 0);
    CHECK(result.out + result.err == "");
}

std::string scrape(const PrometheusCollector& collector) {
    return prometheus::TextSerializer{}.Serialize(collector.Collect());
}

/// The value of the series that starts a line, or -1.
double value_of(const std::string& exposition, const std::string& series) {
    const std::size_t start = exposition.find('\n' + series + ' ');
    return start == std::string::npos ? -1 : std::stod(exposition.substr(start + series.size() + 2));
}

} // namespace

TEST_CASE("the collector reports a transport in a form that promtool accepts") {
    const BoundQueue queue;
    Transport transport{queue.dsn("confirm_timeout=30")};
    PrometheusCollector collector;
    const auto registration = collector.add("orders", transport);
    const auto odd_name = collector.add("a\"b\\c\nd", transport);
    transport.send(Envelope{"1"});
    transport.send(Envelope{"2"});
    CHECK_THROWS_AS(transport.send(Envelope{"3"}.with(AmqpStamp{.routing_key = "nowhere"})), Unroutable);
    transport.ack(transport.get(patience).at(0));
    const std::string text = scrape(collector);

    check_with_promtool(text);
    CHECK(value_of(text, R"(consoomer_sent_total{transport="orders"})") == 3);
    CHECK(value_of(text, R"(consoomer_confirmed_total{transport="orders"})") == 2);
    CHECK(value_of(text, R"(consoomer_failed_total{transport="orders"})") == 1);
    CHECK(value_of(text, R"(consoomer_acked_total{transport="orders"})") == 1);
    CHECK(value_of(text, R"(consoomer_connected{transport="orders"})") == 1);
    CHECK(value_of(text, R"(consoomer_last_activity_timestamp_seconds{transport="orders"})") > 1.7e9);
}

TEST_CASE("the collector's buckets are cumulative and in seconds") {
    Metrics metrics{.breaker = CircuitState::open};
    for (const auto time : {1ms, 400ms, 100'000ms}) {
        metrics.confirm_time.record(time);
    }
    PrometheusCollector collector;
    const auto registration = collector.add("t", [metrics] { return metrics; });
    const std::string text = scrape(collector);

    CHECK(value_of(text, R"(consoomer_confirm_duration_seconds_bucket{transport="t",le="0.25"})") == 1);
    CHECK(value_of(text, R"(consoomer_confirm_duration_seconds_bucket{transport="t",le="0.5"})") == 2);
    CHECK(value_of(text, R"(consoomer_confirm_duration_seconds_bucket{transport="t",le="+Inf"})") == 3);
    CHECK(value_of(text, R"(consoomer_confirm_duration_seconds_sum{transport="t"})") == Catch::Approx(100.401));
    CHECK(value_of(text, R"(consoomer_breaker_state{transport="t"})") == 2);
}

TEST_CASE("a source stays in the collector as long as its registration, under a name of its own") {
    messenger::Bus bus{{.transports = {{.name = "async", .dsn = "in-memory://"}}}};
    bus.send("async", Envelope{"{}", {{"type", "Ping"}}});
    PrometheusCollector collector;
    auto registration = collector.add("shop", bus);

    CHECK_THROWS_AS(collector.add("shop", bus), InvalidArgument);
    CHECK_THROWS_AS(collector.add("\xff", bus), InvalidArgument);
    CHECK(value_of(scrape(collector), R"(consoomer_sent_total{bus="shop",transport="async"})") == 1);
    registration = {};
    CHECK(collector.Collect().empty());
}

TEST_CASE("work --metrics serves the worker's metrics") {
    Application application;
    for (const char* status : {"0", "0", "1"}) {
        application.publish(std::string{R"({"status":)"} + status + '}');
    }
    Process worker{cli_words(application.with_config(
        {"work", "async", "--metrics", "127.0.0.1:0", "--", "sh", "-c", "exit $(tr -dc 0-9)"}))};
    REQUIRE(worker.wait_for_output("/metrics\n"));
    const std::string said = worker.err();
    const std::size_t start = said.find("127.0.0.1:");
    const std::string address = said.substr(start, said.find('/', start) - start);

    std::string text;
    REQUIRE(wait_until([&] {
        text = run_checked({"curl", "--silent", "--fail", "--noproxy", "*", "http://" + address + "/metrics"});
        return value_of(text, R"(consoomer_worker_parked_total{worker="async"})") == 1;
    }));
    check_with_promtool(text);
    CHECK(value_of(text, R"(consoomer_worker_handled_total{worker="async"})") == 2);
    CHECK(value_of(text, R"(consoomer_worker_retried_total{worker="async"})") == 1);
    CHECK(value_of(text, R"(consoomer_worker_connected{worker="async"})") == 1);
    CHECK(value_of(text, R"(consoomer_worker_handler_duration_seconds_count{worker="async"})") == 4);
    for (const std::string name : {"stuck_handlers", "timed_out_total", "deferred_total", "waiting"}) {
        CHECK(value_of(text, "consoomer_worker_" + name + R"({worker="async"})") == 0);
    }
    CHECK(value_of(text, R"(consoomer_received_total{worker="async",transport="async"})") == 4);

    const ProcessResult second = application.run({"work", "async", "--metrics", address, "--", "true"});
    CHECK(second.status == 1);
    CHECK_THAT(second.err, ContainsSubstring("port is in use"));
    CHECK(application.run({"work", "async", "--metrics", "9464", "--", "true"}).status == 2);
    worker.signal(SIGTERM);
    CHECK(worker.wait().status == 0);
}
