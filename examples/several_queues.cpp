// Routes by topic to two queues, and consumes both in turn, so that a busy one cannot starve the other.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/shop?confirm_timeout=5' example_several_queues

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>

using namespace consoomer;
using namespace std::chrono_literals;

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    Options options = parse_dsn(dsn);
    const std::string shop = options.topology.exchange;
    // The same as exchange_type=topic&queues[shop.orders][binding_keys][]=order.*&... in the DSN.
    options.topology.exchange_type = "topic";
    options.topology.queues = {{.name = shop + ".orders", .binding_keys = {"order.*"}},
                               {.name = shop + ".refunds", .binding_keys = {"refund.*"}}};
    Transport transport{options};
    transport.setup();

    for (const char* key : {"order.eu", "order.us", "refund.eu"}) {
        transport.send(Envelope{"{}"}.with(AmqpStamp{.routing_key = key}));
    }

    for (int received = 0; received < 3;) {
        for (const Envelope& event : transport.get(5s)) {
            const ReceivedStamp& origin = *event.stamp<ReceivedStamp>();
            std::cout << origin.routing_key << " came from " << origin.queue << '\n';
            transport.ack(event);
            ++received;
        }
    }
} catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
