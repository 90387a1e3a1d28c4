// An urgent message overtakes a routine one, and a delayed one waits at the broker.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/tasks?queue=tasks&confirm_timeout=5' example_delays_and_priorities

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstdlib>
#include <iostream>

using namespace consoomer;
using namespace std::chrono_literals;

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    Options options = parse_dsn(dsn);
    // The same as queue_arguments[x-max-priority]=9 in the DSN.
    options.topology.queue_arguments.set("x-max-priority", 9);
    Transport transport{options};
    transport.setup();

    // A priority counts among the messages that wait in the queue, so these are sent before consuming starts.
    transport.send(Envelope{"routine"});
    transport.send(Envelope{"urgent"}.with(PriorityStamp{9}));
    transport.send(Envelope{"a second later"}.with(DelayStamp{1s}));

    for (int received = 0; received < 3;) {
        for (const Envelope& task : transport.get(5s)) {
            std::cout << task.body() << '\n';
            transport.ack(task);
            ++received;
        }
    }
} catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
