// A template for a worker.
//   example_worker messenger.yaml ADDRESS...   dispatches a message for each address
//   example_worker messenger.yaml              handles them, until SIGTERM or Ctrl-C

#include <consoomer/messenger/messenger.hpp>

#include <exception>
#include <iostream>
#include <string>
#include <vector>

namespace messenger = consoomer::messenger;

struct SendWelcome {
    std::string address;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SendWelcome, address)

// Returning acks the message, and any other exception retries it. It can arrive twice, so make that harmless.
void send_welcome(const SendWelcome& message) {
    if (message.address.find('@') == std::string::npos) {
        throw messenger::Unrecoverable{"not a mail address: " + message.address};
    }
    std::cout << "welcome, " + message.address + "\n" << std::flush;
}

int main(int count, char** words) try {
    const std::vector<std::string> arguments(words + 1, words + count);
    messenger::Bus bus{messenger::Config::from_yaml(arguments.empty() ? "messenger.yaml" : arguments.front())};
    bus.declare<SendWelcome>("App\\Message\\SendWelcome");

    if (arguments.size() > 1) {
        for (std::size_t i = 1; i < arguments.size(); ++i) {
            bus.dispatch(SendWelcome{arguments[i]});
        }
        return 0;
    }

    messenger::Worker worker{bus, {.transports = {"mail"}, .threads = 4}};
    worker.on<SendWelcome>(send_welcome);
    const consoomer::StopOnSignal signals;
    worker.run(signals.token());
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
