// Handles messages until SIGTERM or Ctrl-C. It then finishes the one in hand and gives back the rest.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/orders?queue=billing' example_consumer

#include <consoomer/consoomer.hpp>

#include <cstdlib>
#include <iostream>

namespace {

// Returning acks the message. Any exception but Reject has it delivered again.
void handle(const consoomer::Envelope& order) {
    if (order.body().empty()) {
        throw consoomer::Reject{"an order cannot be empty"};
    }
    std::cout << "charged " << order.body() << '\n' << std::flush;
}

} // namespace

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    const consoomer::StopOnSignal signals;
    consoomer::Transport transport{dsn};
    transport.consume(handle, signals.token());
    transport.close();
    std::cout << "stopped\n";
} catch (const consoomer::Error& error) {
    // consume() outlives outages, so this is something that waiting cannot mend, such as a wrong password.
    std::cerr << error.what() << '\n';
    return 1;
}
