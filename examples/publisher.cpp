// Sends orders, and exits with 0 only if the broker has them all.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/orders?queue=billing&confirm_timeout=5&retry=1' example_publisher

#include <consoomer/consoomer.hpp>

#include <cstdlib>
#include <iostream>
#include <string>

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    consoomer::Transport transport{dsn};
    // A sender alone declares only its exchange. With the queue too, messages can wait for a consumer.
    transport.setup();

    // With confirm_timeout in the DSN, this returns once the broker has the message.
    transport.send(consoomer::Envelope{R"({"id":1})", {{"tenant", "acme"}}, {.content_type = "application/json"}});

    // For many messages, send without waiting and learn of any failure from flush_all().
    for (int id = 2; id <= 100; ++id) {
        (void)transport.send_async(consoomer::Envelope{R"({"id":)" + std::to_string(id) + "}"});
    }
    transport.flush_all();
    std::cout << "the broker has 100 orders\n";
} catch (const consoomer::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
