// Connects over TLS at start-up, so that a certificate problem shows at once, and sends a message.
//
//   CONSOOMER_DSN='amqps-consoomer://app:secret@broker.example/%2f/orders?queue=billing&ssl_cacert=ca.pem' example_tls
//
// Without ssl_cacert, the system's CAs are trusted. To log in with a client certificate instead of a password, add
// &ssl_cert=client.pem&ssl_key=client.key&sasl_method=external.

#include <consoomer/consoomer.hpp>

#include <cstdlib>
#include <iostream>

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    consoomer::Transport transport{dsn};
    if (!transport.options().tls.enabled) {
        std::cerr << "this service does not talk in the clear: use amqps-consoomer://\n";
        return 2;
    }
    // This checks the broker's certificate and name. No DSN can turn that off.
    transport.connect();

    transport.setup();
    transport.send(consoomer::Envelope{"for your eyes only"});
    transport.flush();
    std::cout << "sent over TLS\n";
} catch (const consoomer::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
