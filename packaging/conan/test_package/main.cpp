// Uses each part that the package has, and prints its name. It needs no server.
#include <consoomer/consoomer.hpp>
#ifdef WITH_MESSENGER
#include <consoomer/messenger/messenger.hpp>
#endif
#ifdef WITH_SQL
#include <consoomer/sql/sql.hpp>
#endif
#ifdef WITH_PROMETHEUS
#include <consoomer/prometheus.hpp>
#endif
#ifdef WITH_MONITORING
#include <consoomer/monitoring.hpp>
#endif

#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

using namespace consoomer;

void report(const std::string& part, bool works) {
    if (!works) {
        throw std::logic_error{part + " does not work"};
    }
    std::cout << part << " works\n";
}

bool refuses(const std::string& dsn) {
    try {
        const Transport transport{dsn};
    } catch (const InvalidArgument&) {
        return true;
    }
    return false;
}

#ifdef WITH_MESSENGER
struct Ping {
    int number = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ping, number)
#endif

} // namespace

int main() try {
    report("consoomer", refuses("no DSN"));

#ifdef WITH_MESSENGER
    messenger::Bus bus{
        {.transports = {{.name = "in", .dsn = "in-memory://"}, {.name = "failed", .dsn = "in-memory://"}},
         .failure_transport = "failed"}};
    bus.declare<Ping>("Ping").route_to("in");
    bus.dispatch(Ping{7});
    int handled = 0;
    messenger::Worker worker{bus, {.transports = {"in"}}};
    worker.on<Ping>([&](const Ping& ping) { handled = ping.number; });
    worker.drain();
    report("messenger", handled == 7);
#endif

#ifdef WITH_SQL
    const std::string file = "use_each_part.db";
    std::filesystem::remove(file);
    sql::Transport table{"sqlite:///./" + file};
    table.send(Envelope{"hello"});
    report("sql", table.list().rows.at(0).envelope.body() == "hello");
#endif

#ifdef WITH_PROMETHEUS
    PrometheusCollector collector;
    const auto registration = collector.add("worker", worker);
    report("prometheus", !collector.Collect().empty());
#endif

#ifdef WITH_MONITORING
    const MonitoringServer server{"127.0.0.1:0"};
    report("monitoring", server.port() != 0);
#endif
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
