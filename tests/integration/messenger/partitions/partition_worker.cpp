// One of several workers on the same partitions: partition_worker DSN FOLDER NAME SEED
// It appends "NAME begin|ok|failed KEY BODY" to FOLDER/journal, which all share, and fails one call in eight.
// The first worker to get a message with the header "signal" sends itself that signal, in the middle of the handler.

#include <consoomer/messenger/messenger.hpp>

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <mutex>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using namespace consoomer;
using namespace std::chrono_literals;

class JournalHandler {
public:
    JournalHandler(std::filesystem::path folder, std::string name, unsigned long seed)
        : folder_{std::move(folder)}, name_{std::move(name)}, journal_{folder_ / "journal", std::ios::app},
          random_{seed} {}

    void handle(const Envelope& envelope) {
        record("begin", envelope);
        if (const auto signal = envelope.headers().text("signal");
            signal && std::filesystem::create_directory(folder_ / *signal)) {
            ::kill(::getpid(), *signal == "KILL" ? SIGKILL : SIGTERM);
            std::this_thread::sleep_for(300ms); // Time enough for another worker to take the key too early.
        }
        std::this_thread::sleep_for(std::chrono::microseconds{draw(4000)});
        const bool fails = draw(8) == 0;
        record(fails ? "failed" : "ok", envelope);
        if (fails) {
            throw std::runtime_error{"failed at random"};
        }
    }

private:
    int draw(int bound) {
        const std::lock_guard lock{mutex_};
        return std::uniform_int_distribution{0, bound - 1}(random_);
    }

    /// One write for each line, so that the file has the lines of all processes in the order of their events.
    void record(const std::string& event, const Envelope& envelope) {
        const std::string& key = envelope.stamp<ReceivedStamp>()->routing_key;
        const std::lock_guard lock{mutex_};
        journal_ << name_ + ' ' + event + ' ' + key + ' ' + envelope.body() + '\n' << std::flush;
    }

    std::filesystem::path folder_;
    std::string name_;
    std::mutex mutex_;
    std::ofstream journal_;
    std::mt19937_64 random_;
};

} // namespace

int main(int count, char** words) try {
    const std::vector<std::string> arguments(words + 1, words + count);
    JournalHandler handler{arguments.at(1), arguments.at(2), std::stoul(arguments.at(3))};

    messenger::Config config = messenger::Config::from_dsn(arguments.at(0));
    config.transports.front().retry_strategy = {.max_retries = 50, .delay = 5ms, .multiplier = 1};
    messenger::Worker worker{messenger::Bus{config}, {.threads = 8}};
    worker.on_any([&handler](const messenger::Context& context) { handler.handle(context.envelope); });
    const StopOnSignal signals;
    // The broker does not count consumers that stand by, so the test cannot ask it.
    const std::jthread announcer{[&worker](const std::stop_token& stop) {
        while (!worker.health().connected && !stop.stop_requested()) {
            std::this_thread::sleep_for(5ms);
        }
        std::cout << "has connected\n" << std::flush;
    }};
    worker.run(signals.token());
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
