// A template for a worker that takes JSON from any producer, with retries and a queue for what fails.
//
//   export CONSOOMER_DSN='amqp-consoomer://localhost/%2f/shop?exchange_type=topic&queue=billing&binding_keys[]=order.*'
//   example_json_worker &
//   consoomer send - '{"id":1,"cents":250}' --routing-key order.created

#include <consoomer/messenger/messenger.hpp>

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>

namespace messenger = consoomer::messenger;

struct OrderCreated {
    std::int64_t id = 0;
    std::int64_t cents = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OrderCreated, id, cents)

// Returning acks the message, and any other exception retries it. It can arrive twice, so make that harmless.
void bill(const OrderCreated& order) {
    if (order.cents <= 0) {
        throw messenger::Unrecoverable{"order " + std::to_string(order.id) + " has nothing to bill"};
    }
    std::cout << "billed order " + std::to_string(order.id) + "\n" << std::flush;
}

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN, for example to amqp-consoomer://localhost/%2f/shop?queue=billing\n";
        return 2;
    }
    messenger::Bus bus{messenger::Config::from_dsn(dsn)};
    bus.declare<OrderCreated>("order.created");

    messenger::Worker worker{bus, {.threads = 8}};
    worker.on<OrderCreated>(bill);
    const consoomer::StopOnSignal signals;
    worker.run(signals.token());
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
