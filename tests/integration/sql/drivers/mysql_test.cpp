#ifdef CONSOOMER_WITH_MYSQL

#include "support/broker.hpp"
#include "support/deadline.hpp"
#include "support/relay.hpp"
#include "support/socket.hpp"
#include "support/sql_table.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <csignal>
#include <future>

namespace consoomer::testing {
namespace {

void check_refused_at(ConnectStage stage, bool retryable, const std::string& dsn, const std::string& words) {
    CAPTURE(dsn);
    const auto error = thrown_by<ConnectionError>([&] { sql::Transport{dsn}.send(Envelope{}); });
    CAPTURE(error.what());
    CHECK_THAT(error.what(), ContainsSubstring(words) && !ContainsSubstring("s3cret") && !ContainsSubstring("\n"));
    CHECK(error.stage() == stage);
    CHECK(error.retryable() == retryable);
    CHECK_FALSE(error.may_have_arrived());
}

/// The sessions that run a statement on the table whose text starts with `verb`.
std::size_t running(const TestTable& table, const std::string& verb) {
    return table
        .sql("SELECT id FROM information_schema.processlist WHERE info LIKE $1", {verb + '%' + table.name() + '%'})
        .size();
}

TEST_CASE("A failed connect to MySQL names its stage and never the password", "[mysql]") {
    const Socket refusing = Socket::reserve_port();
    const Socket mute = Socket::listen();
    const TempDir folder;
    const auto at = [](std::uint16_t port) { return fmt::format("mysql://consoomer:s3cret@127.0.0.1:{}/x", port); };
    using enum ConnectStage;
    check_refused_at(tcp, true, at(refusing.port()), "connect");
    check_refused_at(tcp, true, at(mute.port()) + "?connect_timeout=0.2", "connect_timeout");
    check_refused_at(tcp, true, "mysql://app:s3cret@localhost/x?unix_socket=" + folder.file("none"), "socket");
    check_refused_at(login, false, at(shared_mysql().port()), "Access denied");
    check_refused_at(tls, false, shared_mysql().url() + "?ssl_mode=required", "does not support");
    check_refused_at(tls, false, shared_mysql().url() + "?ssl_mode=verify_identity", "does not support");
    check_refused_at(vhost, false, shared_mysql().url() + "_missing", "consoomer_missing");
}

TEST_CASE("A first login to a MySQL without TLS works, and one that requires TLS is never begun", "[mysql]") {
    const TestTable table{"mysql"};
    const std::string user = table.name().substr(table.name().size() - 16);
    table.sql(fmt::format("CREATE USER '{0}' IDENTIFIED BY 's3cret'; GRANT ALL ON consoomer.* TO '{0}'", user));
    const std::string login = "password=s3cret&user=" + user;
    const Relay relay{table.port()};
    check_refused_at(ConnectStage::tls, false, table.dsn_at(relay.port(), login + "&ssl_mode=required"), "not support");
    CHECK(relay.bytes(Direction::to_broker) == 0);
    CHECK(sql::Transport{table.dsn(login)}.send(Envelope{}) == 1);
}

TEST_CASE("MySQL is reached over TLS, as strictly as the DSN asks, and over its socket", "[mysql]") {
    const std::string folder = certificate("ca.pem").substr(0, certificate("ca.pem").rfind('/') + 1);
    const PrivateMysql server{
        fmt::format("ssl_ca = {0}ca.pem\nssl_cert = {0}ip-only.pem\nssl_key = {0}ip-only.key", folder)};
    const TestTable table{server};
    const auto is_encrypted = [](const std::string& dsn) {
        const sql::Options options = sql::parse_dsn(dsn);
        const auto connection = sql::detail::connect(options, sql::detail::IfMissing::fail, {});
        return !connection->run("SHOW SESSION STATUS LIKE 'Ssl_cipher'", {}, {}).at(0).at(1).empty();
    };
    const std::string ca = "ssl_ca=" + folder + "ca.pem";
    const std::string stranger = "driverOptions[1009]=" + folder + "stranger-ca.pem";
    const std::string by_name = fmt::format("mysql://consoomer:consoomer@localhost:{}/consoomer?", server.port());
    CHECK(is_encrypted(table.dsn()));
    CHECK(is_encrypted(table.dsn(ca)));
    CHECK(is_encrypted(table.dsn(stranger + "&driverOptions[1014]=0")));
    CHECK(is_encrypted(by_name + ca + "&ssl_mode=verify_ca"));
    CHECK_FALSE(is_encrypted(table.dsn("ssl_mode=disabled")));
    CHECK_FALSE(is_encrypted("mysql://consoomer:consoomer@localhost/consoomer?unix_socket=" + server.socket()));
    using enum ConnectStage;
    check_refused_at(tls, false, by_name + ca, "TLS");
    check_refused_at(tls, false, table.dsn(stranger), "certificate");
    check_refused_at(tls, false, table.dsn(stranger + "&ssl_mode=verify_ca"), "certificate");
    check_refused_at(tls, false, table.dsn("ssl_mode=verify_identity"), "certificate");
    check_refused_at(tls, false, table.dsn("ssl_ca=" + folder + "missing.pem"), "TLS");

    table.sql("CREATE USER device IDENTIFIED BY 's3cret' REQUIRE X509; GRANT ALL ON consoomer.* TO device");
    const std::string device = table.dsn("user=device&password=s3cret&" + ca);
    check_refused_at(login, false, device, "Access denied");
    CHECK(is_encrypted(device + fmt::format("&ssl_cert={0}client.pem&ssl_key={0}client.key", folder)));

    // A write to a connection that is cut raises SIGPIPE under TLS.
    Relay relay{server.port()};
    sql::Transport transport{table.dsn_at(relay.port(), ca)};
    transport.setup();
    relay.cut_after_bytes(Direction::to_broker, 100'000);
    CHECK_THROWS_AS(transport.send(Envelope{std::string(20'000'000, 'x')}), ConnectionError);
    transport.send(Envelope{"encrypted"});
    CHECK(transport.ack(next_message(transport)));
}

TEST_CASE("The MySQL driver leaves the process's SIGPIPE alone, and no socket to its children", "[mysql]") {
    const auto sockets_of_a_child = [] {
        return std::ranges::count(run_checked({"find", "/proc/self/fd/", "-lname", "socket:*"}), '\n');
    };
    const auto before = sockets_of_a_child();
    const TestTable table{"mysql"};
    const auto connection = table.connect();
    struct sigaction action{};
    sigaction(SIGPIPE, nullptr, &action);
    CHECK(action.sa_handler == SIG_DFL);
    CHECK(sockets_of_a_child() == before);
}

TEST_CASE("A MySQL server's own defaults change no message, and its limits are named", "[mysql]") {
    const PrivateMysql server{"sql_mode = ANSI,NO_BACKSLASH_ESCAPES\ncharacter_set_server = latin1\nautocommit = 0\n"
                              "completion_type = CHAIN\ntransaction_isolation = SERIALIZABLE\nwait_timeout = 1\n"
                              "max_allowed_packet = 1M"};
    const TestTable table{server};
    sql::Transport transport{table.dsn()};
    const std::string text = "ü🎉 \\' $1 \"`\\";
    transport.send(Envelope{text, {{"text", text}}});
    const Envelope received = next_message(transport);
    CHECK(received.body() == text);
    CHECK(received.headers().text("text") == text);
    CHECK(holds_for([&] { return transport.health().connected; }, 2s));
    CHECK(transport.ack(received));

    CHECK_THAT(thrown_by<InvalidArgument>([&] { transport.send(Envelope{std::string(1U << 20U, 'x')}); }).what(),
               ContainsSubstring("max_allowed_packet"));
    transport.send(Envelope{std::string((1U << 20U) - 1000, 'x')});
    transport.stop_consuming();
    table.sql("ALTER TABLE $T CONVERT TO CHARACTER SET utf8mb3");
    CHECK_THROWS_WITH(transport.send(Envelope{"🎉"}), ContainsSubstring("CONVERT TO CHARACTER SET utf8mb4"));
    CHECK(transport.find(transport.send(Envelope{"ü"}))->envelope.body() == "ü");
    CHECK(transport.metrics().reconnects == 0);

    table.sql("CREATE USER app IDENTIFIED BY 'app'; GRANT SELECT, INSERT, UPDATE, DELETE ON consoomer.* TO app");
    sql::Transport unprivileged{table.dsn("user=app&password=app&prefetch=1")};
    CHECK(unprivileged.ack(next_messages(unprivileged, 1).at(0)));
    unprivileged.stop_consuming();
    table.sql("SET GLOBAL read_only = 1");
    CHECK(thrown_by<sql::DatabaseError>([&] { unprivileged.send(Envelope{}); }).retryable());
}

TEST_CASE("A row that Symfony has marked as acked is gone", "[mysql]") {
    const TestTable table{"mysql"};
    table.fill(3, R"({"type":"A"})");
    table.fill(1, "{}", "done");
    table.sql("UPDATE $T SET delivered_at = '9999-12-31 23:59:59' WHERE id IN (1, 4)");
    table.sql("UPDATE $T SET delivered_at = '9999-12-31' WHERE id = 2");
    sql::Transport transport{table.dsn()};
    CHECK(transport.count().total() == 1);
    CHECK(transport.count({.type = "A"}).total() == 1);
    CHECK(transport.list().rows.size() == 1);
    CHECK_FALSE(transport.find(1));
    CHECK(transport.queue_names() == std::vector<std::string>{"default"});
    const auto always = [](const sql::Row&) { return true; };
    CHECK(transport.send_back({.ids = std::vector<sql::RowId>{1, 2}}, always, {.take_claimed = true}).removed == 0);
    const auto batch = transport.get(patience);
    REQUIRE(batch.size() == 1);
    CHECK(batch[0].body() == "3");
    CHECK(transport.ack(batch[0]));
}

TEST_CASE("A MySQL table may be in another database", "[mysql]") {
    const TestTable table{"mysql"};
    table.sql("CREATE DATABASE " + table.name());
    sql::Transport transport{table.dsn("table_name=" + table.name() + ".MyJobs")};
    CHECK_FALSE(transport.table_exists());
    transport.send(Envelope{"one"});
    CHECK(transport.table_exists());
    CHECK(table.sql("SELECT body FROM " + table.name() + ".MyJobs") == std::vector<std::string>{"one"});
}

TEST_CASE("A statement that gives up on a lock does not stay behind at MySQL", "[mysql]") {
    const TestTable table{"mysql"};
    table.fill(1, "{}");
    auto other = table.connect();
    other->run(GENERATE(false, true) ? "LOCK TABLES " + table.name() + " WRITE"
                                     : "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN; SELECT 1 FROM " +
                                           table.name() + " FORCE INDEX (PRIMARY) FOR UPDATE",
               {}, {});
    const Stopwatch watch;
    CHECK_THROWS_AS(sql::Transport{table.dsn("query_timeout=0.5")}.send(Envelope{}), Timeout);
    CHECK(watch.elapsed() < 500ms + watch.slack());
    CHECK(wait_until([&] { return running(table, "INSERT") == 0; }));
    other.reset();
    CHECK(table.count() == 1);
}

TEST_CASE("MySQL frees the rows of a transaction whose client has gone silent", "[mysql]") {
    const TestTable table{"mysql"};
    table.fill(1, "{}");
    const sql::Options options = sql::parse_dsn(table.dsn("query_timeout=5"));
    const auto silent = sql::detail::connect(options, sql::detail::IfMissing::fail, {});
    silent->begin({});
    silent->run("DELETE FROM " + table.name(), {}, {});
    sql::Transport transport{table.dsn()};
    CHECK(transport.ack(next_message(transport)));
}

TEST_CASE("A claim or an ack that loses a deadlock is repeated, and no caller hears of it", "[mysql]") {
    const TestTable table{"mysql"};
    table.fill(1, "{}");
    // The statement waits for the gate with its row locked. The other session has changed more rows, so it wins.
    const TestTable gate{"mysql"};
    gate.fill(100, "{}");
    const std::string verb = GENERATE("UPDATE", "DELETE");
    table.sql(fmt::format("CREATE TRIGGER {0} AFTER {1} ON {0} FOR EACH ROW UPDATE {2} SET body = '' WHERE id = 1",
                          table.name(), verb, gate.name()));
    const auto other = table.connect();
    other->begin({});
    other->run("UPDATE " + gate.name() + " SET body = 'locked'", {}, {});

    sql::Transport transport{table.dsn()};
    auto consuming = std::async(std::launch::async, [&] {
        transport.ack(next_message(transport));
        transport.flush();
    });
    REQUIRE(wait_until([&] { return running(gate, "UPDATE") > 0; }));
    other->run("SELECT 1 FROM " + table.name() + " WHERE id = 1 FOR UPDATE", {}, {});
    other->commit({});
    consuming.get();
    CHECK(table.count() == 0);
    CHECK(transport.metrics().retries == 0);
    CHECK(transport.metrics().reconnects == 0);
}

struct Lower {};
void from_json(const nlohmann::json& /*json*/, Lower& /*message*/) {}

TEST_CASE("On MySQL, a type that is left to others does not hide one that differs in case", "[mysql]") {
    const TestTable table{"mysql"};
    table.fill(30, R"({"type":"App\\TASK"})");
    table.fill(1, R"({"type":"App\\Task"})");
    table.sql("UPDATE $T SET body = '{}'");
    messenger::Bus bus{{.transports = {{.name = "jobs", .dsn = table.dsn()}}}, sql::transports()};
    bus.declare<Lower>("App\\Task");
    messenger::Worker worker{bus, {.transports = {"jobs"}, .message_limit = 1, .time_limit = patience}};
    worker.on<Lower>([](const Lower&) {});
    CHECK(worker.run().reason == messenger::StopReason::message_limit);
}

} // namespace
} // namespace consoomer::testing

#endif
