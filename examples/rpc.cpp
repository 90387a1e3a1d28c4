// Request and reply. The server and the client would normally be two programs.
//
//   CONSOOMER_DSN='amqp-consoomer://localhost/%2f/greeter?queue=greeter' example_rpc

#include <consoomer/consoomer.hpp>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <stop_token>
#include <thread>
#include <vector>

using namespace consoomer;
using namespace std::chrono_literals;

namespace {

void serve(const std::stop_token& stop, Transport& server) try {
    server.consume([&server](const Envelope& request) { server.reply(request, Envelope{"hello, " + request.body()}); },
                   stop);
} catch (const Error& error) {
    std::cerr << "the server gave up: " << error.what() << '\n';
}

} // namespace

int main() try {
    const char* dsn = std::getenv("CONSOOMER_DSN");
    if (dsn == nullptr) {
        std::cerr << "set CONSOOMER_DSN\n";
        return 2;
    }
    Transport server{dsn};
    server.setup();
    const std::jthread serving{[&server](const std::stop_token& stop) { serve(stop, server); }};

    Transport client{dsn};
    std::cout << client.request(Envelope{"world"}, 30s).body() << '\n';

    // Any number of calls can be open at once.
    std::vector<PendingReply> calls;
    for (const char* name : {"north", "south"}) {
        calls.push_back(client.request_async(Envelope{name}, 30s));
    }
    for (const PendingReply& call : calls) {
        std::cout << call.wait().body() << '\n';
    }
} catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
