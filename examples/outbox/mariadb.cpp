// The outbox and the inbox on a connection of MariaDB Connector/C, to MariaDB or MySQL.
// Usage: example_outbox_mariadb mysql://user:password@host:3306/database
#include <consoomer/sql/inbox.hpp>
#include <consoomer/sql/outbox.hpp>

#include <mysql.h>

#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

void run(MYSQL* connection, const char* statement) {
    if (mysql_query(connection, statement) != 0) {
        throw std::runtime_error{mysql_error(connection)};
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
    const consoomer::sql::Database& database = outbox.options().database;
    const std::unique_ptr<MYSQL, decltype(&mysql_close)> connection{mysql_init(nullptr), mysql_close};
    const auto port = static_cast<unsigned>(database.port.empty() ? 3306 : std::stoi(database.port));
    if (mysql_real_connect(connection.get(), database.host.c_str(), database.user.c_str(), database.password.c_str(),
                           database.name.c_str(), port, nullptr, 0) == nullptr) {
        throw std::runtime_error{mysql_error(connection.get())};
    }

    // The same order arrives twice, and is billed once.
    const consoomer::Envelope order{"order 17", {}, {.message_id = "order-17"}};
    for (int delivery = 0; delivery < 2; ++delivery) {
        run(connection.get(), "BEGIN");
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
