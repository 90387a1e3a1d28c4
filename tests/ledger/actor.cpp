// The producers and consumers of the ledger test. driver.py starts and kills them.
#include "support/app_connection.hpp"

#include <consoomer/consoomer.hpp>
#include <consoomer/sql/inbox.hpp>
#include <consoomer/sql/outbox.hpp>

#include <iostream>
#include <optional>
#include <random>
#include <thread>

namespace {

using namespace consoomer;
using namespace std::chrono_literals;

/// Connects again after any failure, which also rolls back.
class LedgerDatabase {
public:
    explicit LedgerDatabase(std::string dsn) : dsn_{std::move(dsn)} {}

    template <class Work>
    void transaction(Work work, const char* end = "COMMIT") try {
        if (!connection_) {
            connection_.emplace(dsn_);
        }
        connection_->begin();
        work(*connection_);
        connection_->run(end);
    } catch (const std::exception&) {
        connection_.reset();
        std::this_thread::sleep_for(50ms);
        throw;
    }

private:
    std::string dsn_;
    std::optional<testing::AppConnection> connection_;
};

/// Each line of stdin says how many transfers to commit. One in ten is rolled back, and some commit late.
void produce(const std::string& dsn, std::uint64_t first_id) {
    const sql::Outbox outbox{dsn};
    LedgerDatabase database{dsn};
    std::mt19937_64 random{first_id};
    std::uint64_t id = first_id;
    for (std::size_t wanted = 0; std::cin >> wanted;) {
        while (wanted > 0) {
            const std::string transfer = std::to_string(id++) + ", " + std::to_string(1 + (random() % 10'000));
            const bool commits = random() % 10 != 0;
            const auto add = [&](const testing::AppConnection& connection) {
                connection.run("INSERT INTO transfers VALUES (" + transfer + ")");
                outbox.add(connection.ref(), Envelope{transfer});
                if (random() % 200 == 0) {
                    std::this_thread::sleep_for(100ms);
                }
            };
            try {
                database.transaction(add, commits ? "COMMIT" : "ROLLBACK");
                wanted -= commits ? 1 : 0;
            } catch (const std::exception& error) { // the table of transfers says whether it committed
                std::cerr << error.what() << '\n';
            }
            std::this_thread::sleep_for(1ms);
        }
        std::cerr << "granted transfers done\n";
    }
}

/// Until it is killed, or with `until_empty` until the queue is.
void consume(const std::string& dsn, const std::string& broker, bool until_empty) {
    const sql::Inbox inbox{dsn, "ledger"};
    LedgerDatabase database{dsn};
    Transport transport{broker};
    const auto apply = [&](const Envelope& envelope) {
        database.transaction([&](const testing::AppConnection& connection) {
            const std::string table = inbox.first_time(connection.ref(), envelope) ? "applied" : "repeats";
            connection.run("INSERT INTO " + table + " VALUES (" + envelope.body() + ")");
        });
    };
    if (!until_empty) {
        transport.consume(apply);
        return;
    }
    for (std::vector<Envelope> batch; !(batch = transport.get(1s)).empty() || transport.message_count() > 0;) {
        for (const Envelope& envelope : batch) {
            apply(envelope);
            transport.ack(envelope);
        }
    }
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words{argv + 1, argv + argc};
    if (words.at(0) == "produce") {
        produce(words.at(1), std::stoull(words.at(2)));
    } else {
        consume(words.at(1), words.at(2), words.at(0) == "drain");
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
