// The outbox and the inbox in a libpqxx transaction, through a callable.
// Usage: example_outbox_libpqxx postgresql://user:password@host/database
#include <consoomer/sql/inbox.hpp>
#include <consoomer/sql/outbox.hpp>

#include <pqxx/pqxx>

#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

auto statements_in(pqxx::work& transaction) {
    return [&transaction](const std::string& statement, const std::vector<std::string>& values) {
#if PQXX_VERSION_MAJOR * 100 + PQXX_VERSION_MINOR >= 710
        pqxx::params parameters;
        parameters.append_multi(values);
        return transaction.exec(statement, parameters).affected_rows();
#else
        return transaction.exec_params(statement, pqxx::prepare::make_dynamic_params(values)).affected_rows();
#endif
    };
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
    pqxx::connection connection{argv[1]};

    // The same order arrives twice, and is billed once.
    const consoomer::Envelope order{"order 17", {}, {.message_id = "order-17"}};
    for (int delivery = 0; delivery < 2; ++delivery) {
        pqxx::work transaction{connection};
        if (inbox.first_time(statements_in(transaction), order)) {
            outbox.add(statements_in(transaction), consoomer::Envelope{"invoice for " + order.body()});
        }
        transaction.commit();
    }
    std::cout << "invoices in the outbox: " << outbox.backlog().waiting << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
