// The producer again, through an outbox in SQLite and its relay. A message counts as confirmed once it is committed.

#include "input_watch.hpp"
#include "producing.hpp"

#include <consoomer/sql/relay.hpp>

#include <sqlite3.h>

#include <memory>
#include <thread>
#include <vector>

namespace {

using namespace consoomer;

constexpr std::uint64_t roll_back_every = 10;

class Producer {
public:
    Producer(const std::string& dsn, const std::string& ledger, const std::string& database)
        : transport_{dsn}, ledger_{ledger}, outbox_{"sqlite://" + database}, relay_{outbox_, transport_} {
        sqlite3* opened = nullptr;
        sqlite3_open(database.c_str(), &opened);
        connection_.reset(opened);
        sqlite3_busy_timeout(opened, 30'000);
        execute("PRAGMA journal_mode = WAL");
        execute("PRAGMA synchronous = NORMAL");
    }

    void run(std::uint64_t number, std::int64_t rate, const std::stop_token& stop) {
        transport_.setup();
        outbox_.setup();
        // A permanent error ends the program through std::terminate, which prints it.
        const std::jthread relaying{[this](const std::stop_token& end) { relay_.run(end); }};
        for (std::uint64_t transactions = 0; !stop.stop_requested();) {
            const auto next_tick = Clock::now() + soak::tick;
            // To stop while the relay is two seconds behind makes a relay that hangs show as a stall in the ledger.
            if (std::cmp_less(relay_.metrics().backlog.value_or(sql::OutboxBacklog{}).waiting, 2 * rate)) {
                commit(number, soak::burst(rate));
                number += soak::burst(rate);
                if (++transactions % roll_back_every == 0) {
                    roll_back(number++);
                }
            }
            std::this_thread::sleep_until(next_tick);
        }
        while (outbox_.backlog().waiting > 0) {
            std::this_thread::sleep_for(soak::tick);
        }
    }

private:
    void commit(std::uint64_t first, std::size_t count) {
        std::vector<soak::Message> messages;
        execute("BEGIN IMMEDIATE");
        for (std::size_t index = 0; index < count; ++index) {
            messages.push_back(soak::make_message(first + index));
            outbox_.add(connection_.get(), messages.back().envelope());
        }
        execute("COMMIT");
        for (const soak::Message& message : messages) {
            ledger_.record(message.number, message.due);
        }
    }

    /// The ledger never gets this number, so the checker fails the run if it arrives.
    void roll_back(std::uint64_t number) {
        execute("BEGIN IMMEDIATE");
        outbox_.add(connection_.get(), soak::make_message(number).envelope());
        execute("ROLLBACK");
    }

    void execute(const char* statement) {
        if (sqlite3_exec(connection_.get(), statement, nullptr, nullptr, nullptr) != SQLITE_OK) {
            throw std::runtime_error{fmt::format("{}: {}", statement, sqlite3_errmsg(connection_.get()))};
        }
    }

    Transport transport_;
    soak::Ledger ledger_;
    sql::Outbox outbox_;
    sql::Relay relay_;
    std::unique_ptr<sqlite3, decltype(&sqlite3_close)> connection_{nullptr, sqlite3_close};
};

} // namespace

int main(int argc, char** argv) try {
    if (argc != 6) {
        fmt::print(stderr, "usage: soak_outbox DSN LEDGER FIRST_NUMBER MESSAGES_PER_SECOND DATABASE_FILE\n");
        return 2;
    }
    Producer{argv[1], argv[2], argv[5]}.run(std::stoull(argv[3]), std::stoll(argv[4]),
                                            soak::stop_at_end_of_input().get_token());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
