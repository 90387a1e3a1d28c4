// usage: windows_round_trip DSN
// A program that includes windows.h and then every public header. A message goes through the broker to a worker, fails
// there, and must arrive in SQLite. It needs no Catch2, which would take longer to compile than the rest.

// GCC's own headers do not survive min and max, unlike Microsoft's.
#include <standard_headers.hpp>

#include <nlohmann/json.hpp>

#include <future>
#include <iostream>
#include <memory_resource>
#include <random>
#include <thread>

#include "whole_windows_h.hpp"

#include <public_headers.hpp>

consoomer::Envelope greeting();

int main(int count, char** words) try {
    using namespace consoomer;
    using namespace std::chrono_literals;
    if (count != 2) {
        throw std::invalid_argument{"give the DSN of a queue"};
    }
    const auto file = std::filesystem::temp_directory_path() / (std::to_string(std::random_device{}()) + ".db");
    const std::string table = "sqlite:///" + file.string();
    {
        messenger::Bus bus{{.transports = {{.name = "work", .dsn = words[1], .format = messenger::Format::plain},
                                           {.name = "failed", .dsn = table}},
                            .failure_transport = "failed"},
                           sql::transports()};
        bus.setup_all();
        bus.send("work", greeting());
        messenger::Worker worker{bus, {.transports = {"work"}, .message_limit = 1, .time_limit = 60s}};
        worker.on_any([](const messenger::Context&) { throw messenger::Unrecoverable{"on purpose"}; });
        worker.run();
    }
    if (sql::Transport{table}.list().rows.at(0).envelope.body() != greeting().body()) {
        throw std::runtime_error{"another message has arrived"};
    }
    std::filesystem::remove(file);
    std::cout << "a message went through the broker and a worker into SQLite\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
