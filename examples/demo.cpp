// What scripts/demo runs: it sends and consumes real messages, and tells what happened.

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <string>

using namespace consoomer;
using namespace std::chrono_literals;

namespace {

// Only the broker's address and login come from the DSN, so the demo never takes a message from a real queue.
Options demo_options(const char* dsn) {
    const Options given = parse_dsn(dsn);
    Options options{.connection = given.connection, .tls = given.tls};
    options.topology.exchange = "consoomer-demo";
    options.topology.queue = "consoomer-demo";
    options.topology.queue_arguments.set("x-max-priority", 9);
    options.topology.queue_flags.auto_delete = true;
    options.publish.confirm_timeout = 30s;
    return options;
}

} // namespace

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    Transport transport{demo_options(dsn)};
    transport.setup();
    transport.purge();

    const auto start = Clock::now();
    const auto report = [start](const char* event, const Envelope& envelope) {
        const std::chrono::duration<double> elapsed = Clock::now() - start;
        std::cout << std::fixed << std::setprecision(3) << std::setw(7) << elapsed.count() << " s  " << event
                  << envelope.body() << '\n'
                  << std::flush;
    };

    const auto messages = {Envelope{"order 1"}, Envelope{"order 2"},
                           Envelope{"urgent order, with priority 9"}.with(PriorityStamp{9}),
                           Envelope{"reminder, delayed by 2 s"}.with(DelayStamp{2s})};
    for (const Envelope& message : messages) {
        transport.send(message);
        report("confirmed  ", message);
    }

    for (std::size_t received = 0; received < messages.size(); ++received) {
        const auto batch = transport.get(30s);
        if (batch.empty()) {
            std::cerr << "only " << received << " of " << messages.size() << " messages came back\n";
            return 1;
        }
        report("received   ", batch.front());
        transport.ack(batch.front());
    }
    transport.close();
    std::cout << "All " << messages.size() << " messages were confirmed, received and acked.\n";
} catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
