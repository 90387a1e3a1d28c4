// The outbox and the inbox on an SQLite connection. Usage: example_outbox_sqlite sqlite:///path/of/shop.db
#include <consoomer/sql/inbox.hpp>
#include <consoomer/sql/outbox.hpp>

#include <sqlite3.h>

#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

void run(sqlite3* connection, const char* statement) {
    if (sqlite3_exec(connection, statement, nullptr, nullptr, nullptr) != SQLITE_OK) {
        throw std::runtime_error{sqlite3_errmsg(connection)};
    }
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2) {
        throw std::invalid_argument{"give the database's DSN"};
    }
    const consoomer::sql::Outbox outbox{argv[1]};
    const consoomer::sql::Inbox inbox{argv[1], "billing"};
    outbox.setup();
    inbox.setup();
    sqlite3* opened = nullptr;
    sqlite3_open(outbox.options().database.name.c_str(), &opened);
    const std::unique_ptr<sqlite3, decltype(&sqlite3_close)> connection{opened, sqlite3_close};
    sqlite3_busy_timeout(connection.get(), 10'000); // a relay writes to the file too

    // The same order arrives twice, and is billed once.
    const consoomer::Envelope order{"order 17", {}, {.message_id = "order-17"}};
    for (int delivery = 0; delivery < 2; ++delivery) {
        run(connection.get(), "BEGIN IMMEDIATE");
        if (inbox.first_time(connection.get(), order)) {
            outbox.add(connection.get(), consoomer::Envelope{"invoice for " + order.body()});
        }
        run(connection.get(), "COMMIT");
    }
    std::cout << "invoices in the outbox: " << outbox.backlog().waiting << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
