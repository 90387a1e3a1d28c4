// What must cross the boundaries of shared libraries: exceptions in both directions, and a handler's trace context.
#include <consoomer/consoomer.hpp>
#include <consoomer/messenger/messenger.hpp>
#include <consoomer/prometheus.hpp>
#include <consoomer/sql/sql.hpp>

#include <iostream>
#include <stdexcept>
#include <string>

namespace {

using namespace consoomer;

struct Ping {
    int number = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ping, number)

void require(bool holds, const std::string& what) {
    if (!holds) {
        throw std::logic_error{"not true: " + what};
    }
}

/// Any other exception passes through.
template <class Expected, class Call>
bool throws(Call call) {
    try {
        call();
    } catch (const Expected&) {
        return true;
    }
    return false;
}

void catch_by_type(const std::string& folder) {
    require(throws<InvalidArgument>([] { const Transport transport{"no DSN"}; }), "the core throws InvalidArgument");

    messenger::Bus bus{{.transports = {{.name = "now", .dsn = "sync://"}}}};
    bus.declare<Ping>("Ping").route_to("now");
    require(throws<messenger::NoHandler>([&] { bus.dispatch(Ping{}); }), "the bus throws NoHandler");

    sql::Transport missing{"sqlite://" + folder + "/missing.db?auto_setup=0"};
    require(throws<sql::DatabaseError>([&] { missing.send(Envelope{}); }), "SQL throws DatabaseError");
}

void run_a_handler(const std::string& folder) {
    const std::string trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    sql::Transport table{"sqlite://" + folder + "/sent.db"};
    messenger::Bus bus{
        {.transports = {{.name = "in", .dsn = "in-memory://"}, {.name = "failed", .dsn = "in-memory://"}},
         .failure_transport = "failed"}};
    bus.declare<Ping>("Ping");
    bus.send("in", Envelope{R"({"number":1})", {{"type", "Ping"}, {"traceparent", trace}}});

    messenger::Worker worker{bus, {.transports = {"in"}}};
    worker.on<Ping>([&](const Ping&) {
        table.send(Envelope{"from the handler"});
        throw messenger::Unrecoverable{"meant to fail"};
    });
    worker.drain();

    require(worker.metrics().retried == 0 && bus.in_memory("failed").waiting().size() == 1,
            "the worker knows Unrecoverable");
    require(table.list().rows.at(0).envelope.headers().text("traceparent") == trace,
            "a send continues the handler's trace");

    PrometheusCollector collector;
    const auto registration = collector.add("worker", worker);
    require(!collector.Collect().empty(), "the collector reads the worker");
}

} // namespace

int main(int argc, char** argv) try {
    require(argc == 2, "the argument is an empty folder");
    catch_by_type(argv[1]);
    run_a_handler(argv[1]);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
