// The outbox and the inbox on a libpq connection. Usage: example_outbox_libpq postgresql://user:password@host/database
#include <consoomer/sql/inbox.hpp>
#include <consoomer/sql/outbox.hpp>

#include <libpq-fe.h>

#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

void run(PGconn* connection, const char* statement) {
    const std::unique_ptr<PGresult, decltype(&PQclear)> result{PQexec(connection, statement), PQclear};
    if (PQresultStatus(result.get()) != PGRES_COMMAND_OK) {
        throw std::runtime_error{PQerrorMessage(connection)};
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
    const std::unique_ptr<PGconn, decltype(&PQfinish)> connection{PQconnectdb(argv[1]), PQfinish};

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
