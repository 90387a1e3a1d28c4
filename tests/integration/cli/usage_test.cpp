#include "fixtures.hpp"

using namespace consoomer::testing;

namespace {

constexpr const char* nowhere = "amqp-consoomer://app:s3cret@127.0.0.1:1/shop/orders?queue=billing";

} // namespace

TEST_CASE("every command has help that fits 80 columns and shows an example") {
    Words words = GENERATE(Words{}, Words{"check"}, Words{"setup"}, Words{"send"}, Words{"consume"}, Words{"peek"},
                           Words{"move"}, Words{"work"}, Words{"relay"}, Words{"stats"}, Words{"purge"}, Words{"prune"},
                           Words{"doctor"}, Words{"completion"}, Words{"failed"}, Words{"failed", "list"},
                           Words{"failed", "show"}, Words{"failed", "retry"}, Words{"failed", "remove"});
    std::string command = "consoomer";
    for (const std::string& word : words) {
        command += ' ' + word;
    }
    words.emplace_back("--help");
    const std::string help = cli_ok(words);

    CHECK(help.starts_with("Usage: " + command));
    CHECK_THAT(help.substr(help.find("\nExamples:\n")), ContainsSubstring("\n  " + command));
    for (const std::string& line : lines_of(help)) {
        CHECK(line.size() < 80);
    }
}

TEST_CASE("wrong usage exits with 2, says what to do, and shows no password") {
    const std::string dsn = nowhere;
    const auto [words, advice] = GENERATE_COPY(table<Words, std::string>({
        {Words{}, "consoomer --help"},
        {{"stat"}, "unknown command 'stat'"},
        {{dsn}, "unknown command"},
        {{"failed"}, "consoomer failed --help"},
        {{"failed", dsn}, "unknown command"},
        {{"check"}, "TARGET is missing"},
        {{"check", "-"}, "CONSOOMER_DSN"},
        {{"check", "deliver"}, "--config"},
        {{"check", dsn, dsn}, "single quotes"},
        {{"check", "amqp://app:a", "s3cret", "b@host"}, "single quotes"},
        {{"check", "--dsn=" + dsn}, "unknown flag '--dsn'"},
        {{"check", dsn, "--json=" + dsn}, "consoomer check --help"},
        {{"check", "--config", dsn}, "--config takes the path"},
        {{"check", "async", "--config", "missing.yaml"}, "missing.yaml"},
        {{"check", dsn + "&hartbeat=1"}, "heartbeat"},
        {{"check", "app:s3cret@host/shop"}, "amqp"},
        {{"check", "mssql://app:s3cret@host"}, "amqp://, postgresql://"},
        {{"send", dsn, "x", "--delay", "30"}, "with a unit"},
        {{"send", dsn, "x", "--delay", "-5s"}, "--delay"},
        {{"send", dsn, "x", "--delay", "4000d"}, "ten years"},
        {{"send", dsn, "x", "--delay", dsn}, "with a unit"},
        {{"send", dsn, "x", "--priority", "256"}, "from 0 to 255"},
        {{"send", dsn, "x", "--header", "tenant"}, "NAME=VALUE"},
        {{"send", dsn, "x", "--routing-key", std::string(256, 'k')}, "255"},
        {{"send", dsn}, "stdin is empty"},
        {{"consume", dsn, "--count", "0"}, "1 or more"},
        {{"consume", dsn, "--count"}, "--count"},
        {{"consume", dsn, "--idle-timeout", "0"}, "1ms or more"},
        {{"consume", "amqp-consoomer://app:s3cret@127.0.0.1:1/shop/orders"}, "queue=NAME"},
        {{"stats", dsn, "--interval", "1s"}, "--watch"},
        {{"work", "async", "--config", "messenger.yaml"}, "after --"},
        {{"failed", "remove", dsn, "--all", "--claimed"}, "SQL"},
        {{"failed", "remove", dsn, "--error", ""}, "would match all"},
        {{"move", dsn}, "FROM and TO"},
        {{"failed", "remove", "postgresql://app:s3cret@127.0.0.1:1/shop"}, "--all"},
        {{"failed", "remove", "postgresql://app:s3cret@127.0.0.1:1/shop", "7", "--all"}, "not both"},
        {{"failed", "show", "postgresql://app:s3cret@127.0.0.1:1/shop", "seven"}, "whole number"},
        {{"failed", "retry", "postgresql://app:s3cret@127.0.0.1:1/shop", "7"}, "--config"},
    }));
    CAPTURE(words);
    const ProcessResult result = cli(words, {.env = {{"CONSOOMER_DSN", std::nullopt}}});

    CHECK(result.status == 2);
    CHECK(result.out.empty());
    CHECK_THAT(result.err, ContainsSubstring(advice) && !ContainsSubstring("s3cret"));
}

TEST_CASE("a server that is down makes every command exit with 1 and point to doctor") {
    const Socket closed = Socket::reserve_port();
    const std::string server = "://app:s3cret@127.0.0.1:" + std::to_string(closed.port());
    const std::string dsn = GENERATE(as<std::string>{}, "amqp", "postgresql") + server + "/shop";
    Words words = GENERATE(Words{"setup"}, Words{"send", "x"}, Words{"consume"}, Words{"stats"}, Words{"purge", "-y"});
    words.insert(words.begin() + 1, dsn);
    CAPTURE(words);
    const ProcessResult result = cli(words);

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("consoomer doctor") && !ContainsSubstring("s3cret"));
}

TEST_CASE("check prints the effective options in the DSN's units") {
    const std::string dsn = "amqp-consoomer://app:s3cret@h1,h2:5673/shop/orders?queue=billing&timeout=0.25"
                            "&retry_delay=5000&queue_arguments[x-max-priority]=9";
    // As `export CONSOOMER_DSN=$(cat file)` leaves it when the file has CRLF.
    const std::string json = cli_ok({"check", "-", "--json"}, {.env = {{"CONSOOMER_DSN", dsn + "\r"}}});

    CHECK(json_at(json, "/hosts") == R"([{"host":"h1","port":5672},{"host":"h2","port":5673}])");
    CHECK(json_at(json, "/user") == "app");
    CHECK(json_at(json, "/vhost") == "shop");
    CHECK(json_at(json, "/exchange") == "orders");
    CHECK(json_at(json, "/timeout") == "0.25");
    CHECK(json_at(json, "/retry_delay") == "5000");
    CHECK(json_at(json, "/heartbeat") == "60");
    CHECK(json_at(json, "/delay.exchange_name") == "orders.delay");
    CHECK_THAT(json, !ContainsSubstring("s3cret"));
    CHECK_THAT(cli_ok({"check", dsn}),
               ContainsSubstring("queue_arguments[x-max-priority]") && !ContainsSubstring("s3cret"));
}

TEST_CASE("check keeps the secrets of an SQL DSN") {
    const std::string json =
        cli_ok({"check", "postgresql://app:s3cret@db:5433/shop?queue_name=failed&sslpassword=s3cret", "--json"});

    CHECK(json_at(json, "/hosts") == R"([{"host":"db","port":5433}])");
    CHECK(json_at(json, "/queue_name") == "failed");
    CHECK(json_at(json, "/check_delayed_interval") == "60000");
    CHECK_THAT(json, !ContainsSubstring("s3cret"));
}

TEST_CASE("check does not give one PostgreSQL host the port of another") {
    CHECK(json_at(cli_ok({"check", "postgresql://a:5433,b/shop", "--json"}), "/hosts") ==
          R"([{"host":"a","port":5433},{"host":"b","port":null}])");
}

TEST_CASE("check reads a transport from a config with a byte order mark and CRLF") {
    const TempDir folder;
    const std::string config = folder.write(
        "messenger.yaml", "\xEF\xBB\xBF"
                          "framework:\r\n  messenger:\r\n    transports:\r\n      stats: '%env(QUEUES)%/inbox'");
    const ProcessOptions options{.env = {{"QUEUES", "amqp://app:s3cret@rabbit/%2f"}}};

    CHECK(json_at(cli_ok({"check", "stats", "-c", config, "--json"}, options), "/exchange_type") == "fanout");
    CHECK_THAT(cli({"check", "inbox", "-c", config}, options).err, ContainsSubstring("it has stats"));
    const ProcessResult unset = cli({"check", "stats", "-c", config});
    CHECK(unset.status == 2);
    CHECK_THAT(unset.err, ContainsSubstring("QUEUES"));
}

TEST_CASE("output that cannot be written is a failure") {
    const ProcessResult result = run(in_shell(GENERATE(R"("$@" >/dev/full)", R"("$@" >&-)"), {"check", nowhere}));

    CHECK(result.status == 1);
    CHECK_THAT(result.err, ContainsSubstring("cannot write to stdout"));
}
