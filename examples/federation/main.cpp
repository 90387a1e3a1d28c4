// The background work of a federated server, on seven RabbitMQ transports and two in SQL.
//
//   MESSENGER_TRANSPORT_DSN=amqp://guest:guest@localhost:5672/%2f example_federation
//
// failed and dead are in DATABASE_URL, or else in a temporary SQLite file.

#include "handlers.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/sql/sql.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>
#include <spdlog/logger.h>

using namespace consoomer;
using namespace std::chrono_literals;

namespace {

class TemporaryFolder {
public:
    TemporaryFolder() {
        if (!std::filesystem::create_directory(path)) {
            throw std::runtime_error{"cannot create " + path};
        }
        std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path, ignored);
    }

    std::string path =
        (std::filesystem::temp_directory_path() / ("federation-" + std::to_string(std::random_device{}()))).string();
};

/// Drops what an earlier run has left. A real service would not.
void start_afresh(const messenger::Bus& bus) {
    for (const std::string& name : bus.transport_names()) {
        const messenger::TransportInfo transport = bus.describe(name);
        if (transport.amqp) {
            Transport{*transport.amqp}.purge();
        } else {
            sql::Transport{transport.sql_dsn}.remove({}, {.take_claimed = true});
        }
    }
}

bool all_done(const Store& store) {
    const std::array expected{"indexed note/1",
                              "indexed note/2",
                              "imported post/0",
                              "delivered post/1 to https://a.example",
                              "delivered post/1 to https://flaky.example",
                              "moved to dead"};
    return std::ranges::all_of(expected, [&store](const char* fact) { return store.has(fact); });
}

void show_rows(const std::string& dsn) {
    sql::Transport table{dsn};
    std::cout << "\nQueue " << table.options().queue_name << " in " << to_string(table.options().database)
              << " holds:\n";
    for (const sql::Row& row : table.list().rows) {
        const messenger::History history = messenger::history_of(row.envelope);
        std::cout << "  " << history.type << ' ' << row.envelope.body() << "\n  from " << history.original_transport
                  << ", after: " << history.error.value_or(messenger::ErrorDetails{}).message << '\n';
    }
}

bool run() {
    const TemporaryFolder folder;
    auto config = messenger::Config::from_yaml(MESSENGER_YAML);
    if (const char* url = std::getenv("DATABASE_URL"); url == nullptr || *url == '\0') {
        config.database_url = "sqlite://" + folder.path + "/messages.db";
    }
    // The callbacks below print each failure, so a logger with no sinks keeps it from showing twice.
    config.logger = std::make_shared<spdlog::logger>("federation");
    messenger::Bus bus{config, sql::transports()};
    declare_messages(bus);
    bus.setup_all();
    start_afresh(bus);

    // Nothing works dead: its rows wait for a person.
    Store store;
    messenger::Worker worker{
        bus,
        {.transports = {"receive", "inbox", "outbox", "deliver", "resolve", "async", "old", "failed"},
         .threads = 4,
         .time_limit = 60s}};
    add_handlers(worker, bus, store);
    const auto stop_when_done = [&](const messenger::Outcome&) {
        if (all_done(store)) {
            worker.stop();
        }
    };
    worker.on_handled(stop_when_done);
    worker.on_retried([](const messenger::Outcome& outcome) {
        report(outcome.transport, outcome.error + "; retry " + std::to_string(outcome.retry_count + 1) + " in " +
                                      std::to_string(outcome.delay.count()) + " ms");
    });
    worker.on_failed([&](const messenger::Outcome& outcome) {
        report(outcome.transport, outcome.error + "; moved to " + outcome.failure_transport);
        store.add("moved to " + outcome.failure_transport);
        stop_when_done(outcome);
    });

    bus.dispatch(Request{R"({"id": "note/2", "inReplyTo": "note/1"})"});
    bus.dispatch(Post{"post/1", {"https://a.example", "https://flaky.example", "https://down.example"}});
    bus.dispatch(Import{"post/0"}, DelayStamp{1s});

    const consoomer::StopOnSignal signals;
    worker.run(signals.token());
    show_rows(bus.describe("dead").sql_dsn);
    return all_done(store);
}

} // namespace

int main() {
    try {
        if (run()) {
            return 0;
        }
        std::cerr << "federation: stopped before every message had gone its way\n";
    } catch (const std::exception& error) {
        std::cerr << "federation: " << error.what() << '\n';
    }
    return 1;
}
