#include "fixtures.hpp"
#include "support/relay.hpp"

#include <csignal>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// Requires that this stage fails, and is the last that was checked. Returns its detail and advice.
std::string failure_at(const std::string& stage, const std::string& dsn) {
    const ProcessResult result = cli({"doctor", dsn, "--json"});
    INFO(result.out << result.err);
    REQUIRE(result.status == 1);
    const std::string last = "/checks/" + std::to_string(json_size(json_at(result.out, "/checks")) - 1);
    CHECK(json_at(result.out, last + "/stage") == stage);
    CHECK(json_at(result.out, last + "/ok") == "false");
    CHECK_THAT(result.out + result.err, !ContainsSubstring("s3cret"));
    return json_at(result.out, last + "/detail") + ' ' + json_at(result.out, last + "/advice");
}

std::string at(std::uint16_t port) {
    return "127.0.0.1:" + std::to_string(port);
}

} // namespace

TEST_CASE("doctor passes a sound target and leaves its messages untouched") {
    BoundQueue queue;
    queue.peer.publish_numbered(queue.name, "", 2);
    const std::string query = "confirm_timeout=5&queue=" + queue.name;
    const std::string dsn =
        GENERATE(true, false) ? shared_broker().tls_dsn(queue.name, query) : queue.dsn("confirm_timeout=5");
    const std::string json = cli_ok({"doctor", dsn, "--json"});

    CHECK(json_at(json, "/ok") == "true");
    CHECK(json_at(json, "/checks/6/stage") == "round trip");
    CHECK(json_size(json_at(json, "/warnings")) == 1);
    CHECK(json_at(json, "/warnings/0/kind") == "backlog");
    CHECK_THAT(json_at(json, "/warnings/0/detail"), ContainsSubstring("2 messages and no consumer"));
    const auto messages = queue.peer.drain(queue.name);
    CHECK(messages.size() == 2);
    CHECK(std::ranges::none_of(messages, &PeerMessage::redelivered));
}

TEST_CASE("doctor names the first stage of connecting that fails, and what to do") {
    const Broker broker = shared_broker();
    const Socket closed = Socket::reserve_port();
    const Socket silent = Socket::listen();

    // A label this long is refused before any name server is asked.
    CHECK_THAT(failure_at("name", "amqp://" + std::string(70, 'a') + ".invalid"), ContainsSubstring("DNS"));
    CHECK_THAT(failure_at("TCP", "amqp://" + at(closed.port()) + "?retry=1"), ContainsSubstring("firewall"));
    CHECK_THAT(failure_at("TLS", "amqps://localhost:" + std::to_string(broker.tls_port())),
               ContainsSubstring("ssl_cacert"));
    CHECK_THAT(failure_at("login", "amqp://" + at(silent.port()) + "?connect_timeout=0.5"), ContainsSubstring("port"));
    CHECK_THAT(failure_at("login", "amqp://guest:s3cret@" + at(broker.port())), ContainsSubstring("list_users"));
    CHECK_THAT(failure_at("vhost", "amqp://" + at(broker.port()) + "/nowhere"), ContainsSubstring("list_vhosts"));
}

TEST_CASE("doctor finds a dead host behind a working one") {
    const BoundQueue queue;
    const Socket closed = Socket::reserve_port();
    const ProcessResult result = cli(
        {"doctor", "amqp-consoomer://" + at(shared_broker().port()) + "," + at(closed.port()) + "/%2f/" + queue.name});

    CHECK(result.status == 1);
    CHECK_THAT(result.out, ContainsSubstring("FAIL  TCP") && ContainsSubstring("ok    round trip"));
}

TEST_CASE("doctor compares the topology and creates none of it") {
    BoundQueue queue;
    const std::string missing = queue.peer.temporary_name();

    CHECK_THAT(failure_at("topology", shared_broker().dsn(missing, "queue=" + missing)),
               ContainsSubstring("consoomer setup"));
    CHECK_FALSE(queue.peer.exchange_exists(missing));
    CHECK_FALSE(queue.peer.queue_exists(missing));
    CHECK_THAT(failure_at("topology", queue.dsn("queue_arguments[x-max-priority]=5")),
               ContainsSubstring("x-max-priority"));
}

TEST_CASE("doctor fails the round trip when the connection does not carry a message") {
    const BoundQueue queue;
    Relay relay{shared_broker().port()};
    relay.cut_before("basic.publish");

    CHECK_THAT(failure_at("round trip", relay.dsn(queue.name)), ContainsSubstring("broker's log"));
}

TEST_CASE("doctor warns of risky settings, in lines that fit the terminal") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string dsn = shared_broker().dsn(
        name, "heartbeat=0&mandatory=0&delivery_mode=1&queue_arguments[x-max-length]=5&queue=" + name);
    cli_ok({"setup", dsn});
    const ProcessResult result = OnTerminal{{"doctor", dsn}}.finish();

    CHECK(result.status == 0);
    for (const char* setting : {"heartbeat=0", "mandatory", "delivery_mode=1", "confirm_timeout", "x-overflow"}) {
        CHECK_THAT(result.out, ContainsSubstring(setting));
    }
    for (const std::string& line : lines_of(result.out)) {
        CHECK(line.size() < 80);
    }
}

TEST_CASE("for a config's transport, doctor says that only PHP sends without confirms") {
    const Application application{Application::Database::sqlite};
    application.ok({"setup"});
    CHECK_THAT(application.ok({"doctor", "async", "--json"}), ContainsSubstring("A send from PHP returns before"));
}

TEST_CASE("a signal ends the wait for a server that says nothing") {
    Relay relay{shared_broker().port()};
    relay.go_silent();
    Process process{
        cli_words({GENERATE("doctor", "stats", "setup", "purge"), relay.dsn("x", "queue=x&connect_timeout=600")})};
    REQUIRE(wait_until([&] { return relay.connections() == 1; }));
    process.signal(SIGINT);

    CHECK(process.wait().status == 1);
}

TEST_CASE("doctor checks an SQL target and leaves its table as it was") {
    const Postgres postgres = shared_postgres();
    const Socket closed = Socket::reserve_port();
    const std::string table = unique_table();
    const std::string dsn = postgres.url() + "?table_name=" + table;

    CHECK_THAT(failure_at("TCP", postgres.url(closed.port())), ContainsSubstring("pg_isready"));
    CHECK_THAT(failure_at("login", "postgresql://consoomer:s3cret@" + at(postgres.port()) + "/postgres"),
               ContainsSubstring("pg_hba.conf"));
    CHECK_THAT(failure_at("database", postgres.url() + "_missing"), ContainsSubstring("psql -l"));
    CHECK_THAT(failure_at("table", dsn), ContainsSubstring("consoomer setup"));
    CHECK(postgres.psql("SELECT to_regclass('" + table + "') IS NULL") == "t\n");

    cli_ok({"send", dsn, "kept"});
    CHECK_THAT(cli_ok({"doctor", dsn}), ContainsSubstring("ok    round trip") && ContainsSubstring("warn  backlog"));
    CHECK(postgres.psql("SELECT body, delivered_at FROM " + table) == "kept|\n");
}

#ifdef CONSOOMER_WITH_MYSQL
TEST_CASE("doctor checks MySQL, and a config file's doctrine://default is worked there") {
    const Mysql server = shared_mysql();
    const Socket closed = Socket::reserve_port();
    const std::string table = unique_table();
    CHECK_THAT(failure_at("TCP", server.url(closed.port())), ContainsSubstring("mysqladmin"));
    CHECK_THAT(failure_at("login", "mariadb://consoomer:s3cret@" + at(server.port()) + "/consoomer"),
               ContainsSubstring("mysql.user"));
    CHECK_THAT(failure_at("database", server.url() + "_missing"), ContainsSubstring("SHOW DATABASES"));

    const TempDir folder;
    const std::string config =
        folder.write("messenger.yaml",
                     "framework: {messenger: {transports: {async: 'doctrine://default?table_name=" + table + "'}}}");
    const ProcessOptions doctrine{.env = {{"DATABASE_URL", server.url() + "?serverVersion=8.0.32&charset=utf8mb4"}}};
    const auto on_async = [&](const std::string& command, const Words& rest) {
        Words words{command, "async", "--config", config};
        words.insert(words.end(), rest.begin(), rest.end());
        return cli_ok(words, doctrine);
    };
    CHECK(json_at(on_async("check", {"--json"}), "/driver") == "mysql");
    on_async("send", {R"({"word":"ü🎉"})", "--header", "type=App\\Ping"});
    CHECK_THAT(on_async("doctor", {}), ContainsSubstring("ok    round trip") && ContainsSubstring("warn  backlog"));
    CHECK_THAT(on_async("stats", {}), ContainsSubstring("default"));
    on_async("work", {"--limit", "1", "--", "tee", folder.file("handled")});
    CHECK(read_file(folder.file("handled")) == R"({"word":"ü🎉"})");
    CHECK(server.sql("SELECT count(*) FROM " + table) == "0\n");
}
#endif

TEST_CASE("doctor warns that classic delay queues lose what a full queue refuses") {
    const std::string type = GENERATE("classic", "quorum");
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string dsn = shared_broker().dsn(
        name, "queue_arguments[x-overflow]=reject-publish&delay.queue_type=" + type + "&queue=" + name);
    cli_ok({"setup", dsn});

    CHECK((cli_ok({"doctor", dsn}).find("drops a retry") != std::string::npos) == (type == "classic"));
}
