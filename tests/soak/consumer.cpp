// Consumes on two threads until its input ends. To handle a message is to record its number.

#include "input_watch.hpp"
#include "ledger.hpp"

#include <consoomer/consoomer.hpp>

#include <thread>

namespace {

using namespace consoomer;

struct Consumer {
    Transport transport;
    soak::Ledger ledger;
    std::chrono::milliseconds handler_time;
    /// The mistake that the checker must be able to see.
    bool ack_first;

    void handle(const Envelope& envelope) {
        if (ack_first) {
            transport.ack(envelope);
        }
        std::this_thread::sleep_for(handler_time);
        ledger.record(soak::number_of(envelope.body()));
    }

    /// A permanent error ends the program through std::terminate, which prints it.
    void run(const std::stop_token& stop) {
        const auto consume = [&] { transport.consume([&](const Envelope& envelope) { handle(envelope); }, stop); };
        std::thread first{consume};
        std::thread second{consume};
        first.join();
        second.join();
        transport.close();
    }
};

} // namespace

int main(int argc, char** argv) try {
    if (argc != 5) {
        fmt::print(stderr, "usage: soak_consumer DSN LEDGER HANDLER_MILLISECONDS ack-first|ack-last\n");
        return 2;
    }
    Consumer consumer{.transport = Transport{argv[1]},
                      .ledger = soak::Ledger{argv[2]},
                      .handler_time = std::chrono::milliseconds{std::stoi(argv[3])},
                      .ack_first = std::string_view{argv[4]} == "ack-first"};
    consumer.run(soak::stop_at_end_of_input().get_token());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
