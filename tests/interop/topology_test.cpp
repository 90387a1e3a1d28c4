#include "support/relay.hpp"
#include "symfony.hpp"

#include <consoomer/messenger/bus.hpp>
#include <consoomer/sql/sql.hpp>

#include <fmt/format.h>

#include <set>

namespace consoomer::testing {
namespace {

void set_up_in_cpp(const std::string& dsn, const Table& options = {}) {
    messenger::Bus{{.transports = {{.name = "it", .dsn = dsn, .options = options}}}, sql::transports()}.setup("it");
}

/// The names, types, keys and flags of all declarations that passed. The broker itself compares their arguments.
std::set<std::string> declarations(const Relay& relay) {
    const std::map<std::string, int> texts_in{{"exchange.declare", 2}, {"queue.declare", 1}, {"queue.bind", 3}};
    std::set<std::string> seen;
    for (const auto& [name, texts] : texts_in) {
        for (const RelayedMethod& method : relay.methods(name)) {
            std::string line = name;
            std::size_t at = 2;
            for (int i = 0; i < texts; ++i) {
                const std::size_t length = static_cast<unsigned char>(method.arguments.at(at));
                line += " '" + method.arguments.substr(at + 1, length) + "'";
                at += 1 + length;
            }
            seen.insert(fmt::format("{} flags {}", line, static_cast<int>(method.arguments.at(at))));
        }
    }
    return seen;
}

TEST_CASE("Both sides declare the same AMQP topology, whichever is first") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string second = peer.temporary_name();
    struct Setting {
        std::string query;
        std::string json;
        Table options;
    };
    const std::vector<Setting> settings{
        {"", "{}", {}},
        {"?delay[exchange_name]=" + second, "{}", {}},
        {fmt::format("?exchange[type]=topic&queues[{0}][binding_keys][0]=a.*&queues[{0}][binding_keys][1]=b"
                     "&queues[{1}][arguments][x-max-priority]=5&queues[{1}][arguments][x-dead-letter-exchange]=gone",
                     name, second),
         "{}",
         {}},
        {"",
         R"({"exchange":{"type":"direct"},"queues":{")" + second +
             R"(":{"arguments":{"x-queue-version":2,"x-queue-type":"classic"}}}})",
         {{"exchange", Table{{"type", "direct"}}},
          {"queues",
           Table{{second, Table{{"arguments", Table{{"x-queue-version", 2}, {"x-queue-type", "classic"}}}}}}}}},
    };
    const Setting& setting = settings.at(GENERATE(0U, 1U, 2U, 3U));
    const bool php_first = GENERATE(true, false);
    CAPTURE(setting.query, setting.json, php_first);

    const Relay theirs{shared_broker().port()};
    const Relay ours{shared_broker().port()};
    for (const bool php : {php_first, !php_first}) {
        if (php) {
            run_checked(symfony_command(
                {"setup", symfony_dsn(name, theirs.port()) + setting.query, "--options", setting.json}));
        } else {
            set_up_in_cpp(symfony_dsn(name, ours.port()) + setting.query, setting.options);
        }
    }
    CHECK(declarations(ours).size() >= 3);
    CHECK(declarations(ours) == declarations(theirs));
}

TEST_CASE("Both sides create the same columns and trigger, and take each other's table") {
    const Postgres server = shared_postgres();
    const std::string table = unique_table();
    const std::string dsn = server.url() + "?table_name=" + table;
    const auto shape = [&] {
        return server.psql(
            fmt::format("SELECT attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute"
                        " WHERE attrelid = '{0}'::regclass AND attnum > 0 ORDER BY attnum;"
                        "SELECT pg_get_constraintdef(oid), pg_get_serial_sequence('{0}', 'id') FROM pg_constraint"
                        " WHERE conrelid = '{0}'::regclass AND contype = 'p';"
                        "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = '{0}'::regclass",
                        table));
    };
    const auto indexes = [&] {
        return server.psql("SELECT indexdef FROM pg_indexes WHERE tablename = '" + table + "' ORDER BY 1");
    };
    run_checked(symfony_command({"setup", dsn}));
    const std::string their_shape = shape();
    const std::string their_indexes = indexes();
    set_up_in_cpp(dsn);
    CHECK(shape() == their_shape);
    CHECK(indexes() == their_indexes);

    server.psql("DROP TABLE " + table);
    sql::Transport transport{dsn};
    transport.send(Envelope{"kept"});
    CHECK(shape() == their_shape);
    // Doctrine's name for an index starts with a checksum of the table's, and then of the first column's.
    const std::size_t at = their_indexes.find("fb7336f0");
    const std::size_t from = their_indexes.rfind("idx_", at);
    CHECK_THAT(indexes(), ContainsSubstring(their_indexes.substr(from, at + 8 - from)));
    run_checked(symfony_command({"setup", dsn}));
    CHECK(transport.count().ready == 1);
}

} // namespace
} // namespace consoomer::testing
