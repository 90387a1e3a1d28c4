// A shop that announces its orders through an outbox, and a billing worker that charges each once through an inbox.
// Usage: example_orders FOLDER, with the broker in CONSOOMER_DSN. The folder gets the two databases.
#include "database.hpp"

#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/sql.hpp>

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <filesystem>
#include <future>
#include <iostream>

namespace orders {
namespace {

namespace messenger = consoomer::messenger;
namespace sql = consoomer::sql;

struct OrderPlaced {
    std::int64_t id = 0;
    std::int64_t cents = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OrderPlaced, id, cents)

sql::Options sqlite_file(const std::string& path) {
    return {.database = {.driver = sql::Driver::sqlite, .name = path}};
}

class Shop {
public:
    Shop(const std::string& path, const messenger::Bus& bus) : outbox_{sqlite_file(path)}, database_{path}, bus_{bus} {
        outbox_.setup();
        database_.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, cents INTEGER NOT NULL)");
    }

    [[nodiscard]] const sql::Outbox& outbox() const { return outbox_; }

    /// The order and its message are committed together, or not at all.
    void place(const OrderPlaced& order) {
        try {
            database_.transaction([&] {
                database_.run("INSERT INTO orders VALUES (?, ?)", {order.id, order.cents});
                outbox_.add(database_.handle(), bus_.encode(order));
                if (order.cents > 100'000) {
                    throw std::range_error{"it is above the credit limit"};
                }
            });
            std::cout << "shop: order " << order.id << " is committed\n";
        } catch (const std::range_error& refusal) {
            std::cout << "shop: order " << order.id << " is rolled back, as " << refusal.what() << '\n';
        }
    }

private:
    sql::Outbox outbox_;
    Database database_;
    messenger::Bus bus_;
};

class Billing {
public:
    explicit Billing(const std::string& path) : inbox_{sqlite_file(path), "billing"}, database_{path} {
        inbox_.setup();
        database_.run("CREATE TABLE charges (order_id INTEGER NOT NULL, cents INTEGER NOT NULL)");
    }

    /// The charge and the record of its message are committed together, or not at all.
    void charge(const OrderPlaced& order, const consoomer::Envelope& envelope) {
        bool first_time = false;
        database_.transaction([&] {
            first_time = inbox_.first_time(database_.handle(), envelope);
            if (first_time) {
                database_.run("INSERT INTO charges VALUES (?, ?)", {order.id, order.cents});
            }
        });
        std::cout << "billing: order " << order.id << (first_time ? " is charged\n" : " came again, and is skipped\n");
    }

    void report() {
        std::cout << "billing: " << database_.run("SELECT count(*) FROM charges") << " charges, of "
                  << database_.run("SELECT sum(cents) FROM charges") << " cents in all\n";
    }

private:
    sql::Inbox inbox_;
    Database database_;
};

void demonstrate(const std::filesystem::path& folder, const std::string& broker_dsn) {
    messenger::Bus bus{messenger::Config::from_dsn(broker_dsn)};
    bus.declare<OrderPlaced>("order.placed");
    Shop shop{(folder / "shop.db").string(), bus};
    Billing billing{(folder / "billing.db").string()};

    shop.place({.id = 1, .cents = 2500});
    shop.place({.id = 2, .cents = 999'999});
    shop.place({.id = 3, .cents = 700});
    std::cout << "outbox: " << shop.outbox().backlog().waiting << " messages wait for a relay\n";

    messenger::Worker worker{bus, {.message_limit = 3, .time_limit = std::chrono::minutes{1}}};
    bool repeated = false;
    worker.on<OrderPlaced>([&](const OrderPlaced& order, const messenger::Context& context) {
        billing.charge(order, context.envelope);
        if (!std::exchange(repeated, true)) { // as if the process had died between its commit and the ack
            throw messenger::Defer{std::chrono::milliseconds{0}};
        }
    });

    std::stop_source stop;
    auto relay = std::async(std::launch::async, [&] {
        try {
            sql::Relay{shop.outbox(), bus}.run(stop.get_token());
        } catch (...) {
            stop.request_stop();
            throw;
        }
    });
    try {
        worker.run(stop.get_token());
    } catch (...) {
        stop.request_stop();
        throw;
    }
    stop.request_stop();
    relay.get();
    billing.report();
}

} // namespace
} // namespace orders

int main(int argc, char** argv) try {
    const char* broker_dsn = std::getenv("CONSOOMER_DSN");
    if (argc != 2 || broker_dsn == nullptr) {
        throw std::invalid_argument{"give an empty folder, and set CONSOOMER_DSN to a DSN with a queue, such as "
                                    "amqp-consoomer://localhost/%2f/shop?queue=billing"};
    }
    orders::demonstrate(argv[1], broker_dsn);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
