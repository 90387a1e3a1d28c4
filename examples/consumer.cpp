// Handles messages until SIGTERM or Ctrl-C. It then finishes the one in hand and gives back the rest.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/orders?queue=billing' example_consumer

#include <consoomer/consoomer.hpp>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <stop_token>
#include <thread>

namespace {

// Call it before other threads start, so that they block these signals too.
std::stop_token stop_on_signal() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    std::stop_source source;
    std::thread{[signals, source]() mutable {
        int received = 0;
        sigwait(&signals, &received);
        source.request_stop();
    }}.detach();
    return source.get_token();
}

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
    const std::stop_token stop = stop_on_signal();
    consoomer::Transport transport{dsn};
    transport.consume(handle, stop);
    transport.close();
    std::cout << "stopped\n";
} catch (const consoomer::Error& error) {
    // consume() outlives outages, so this is something that waiting cannot mend, such as a wrong password.
    std::cerr << error.what() << '\n';
    return 1;
}
