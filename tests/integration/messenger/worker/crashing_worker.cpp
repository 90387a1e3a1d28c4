// A worker for tests to kill: crashing_worker CRASH_LIMIT FAILURE_DSN DSN...
// It prints each body that it handles. It dies on a type of "Crash", and blocks on "Block" if BLOCK is set.

#include <consoomer/messenger/worker.hpp>
#include <consoomer/stop_on_signal.hpp>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

int main(int count, char** words) {
    using namespace consoomer::messenger;
    const std::vector<std::string> arguments(words + 1, words + count);
    Config config{.transports = {{.name = "failed", .dsn = arguments.at(1)}}, .failure_transport = "failed"};
    WorkerOptions options{.crash_limit = std::stoul(arguments.at(0))};
    for (std::size_t i = 2; i < arguments.size(); ++i) {
        options.transports.push_back("work" + std::to_string(i - 1));
        config.transports.push_back({.name = options.transports.back(), .dsn = arguments[i]});
    }
    Worker worker{Bus{config}, options};
    worker.on_any([](const Context& context) {
        if (context.type == "Crash") {
#ifdef _WIN32
            std::_Exit(128 + 9); // as SIGKILL is reported
#else
            static_cast<void>(std::raise(SIGKILL));
#endif
        }
        while (context.type == "Block" && std::getenv("BLOCK") != nullptr) {
            std::this_thread::sleep_for(std::chrono::hours{1});
        }
        std::cout << context.envelope.body() << '\n' << std::flush;
    });
    const consoomer::StopOnSignal signals;
    worker.run(signals.token());
}
