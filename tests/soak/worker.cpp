// The consumer again, as a worker. Some messages fail at their first attempt, so that retries meet the faults too.

#include "input_watch.hpp"
#include "ledger.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <stdexcept>
#include <thread>

namespace {

using namespace consoomer::messenger;

// A prime, so that it picks delayed messages too.
constexpr std::uint64_t fail_every = 97;

Bus make_bus(const std::string& dsn) {
    TransportConfig transport{.name = "soak", .dsn = dsn, .format = Format::plain};
    transport.retry_strategy.delay = std::chrono::milliseconds{300};
    Config config;
    config.transports.push_back(std::move(transport));
    return Bus{std::move(config)};
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 5) {
        fmt::print(stderr, "usage: soak_worker DSN LEDGER HANDLER_MILLISECONDS LEDGER_OF_RETRIES\n");
        return 2;
    }
    const soak::Ledger ledger{argv[2]};
    const std::chrono::milliseconds handler_time{std::stoi(argv[3])};
    const soak::Ledger retries{argv[4]};
    Worker worker{make_bus(argv[1]), {.threads = 4}};
    worker.on_any([&](const Context& context) {
        std::this_thread::sleep_for(handler_time);
        const std::uint64_t number = soak::number_of(context.envelope.body());
        if (number % fail_every == 1 && context.retry_count == 0) {
            throw std::runtime_error{"a planned failure"};
        }
        ledger.record(number);
    });
    worker.on_retried([&](const Outcome& outcome) { retries.record(soak::number_of(outcome.envelope.body())); });
    worker.run(soak::stop_at_end_of_input().get_token());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
