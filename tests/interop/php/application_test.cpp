#include "interop/symfony.hpp"
#include "interop/symfony_app.hpp"
#include "support/mysql.hpp"
#include "support/recording_log.hpp"

#include <consoomer/messenger/messenger.hpp>
#include <consoomer/sql/sql.hpp>

#include <thread>

namespace consoomer::testing {
namespace {

using messenger::Context;
namespace php = messenger::php;

struct OrderLine {
    std::string sku{};
    double price = 0;
    bool operator==(const OrderLine&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OrderLine, sku, price)

struct Order {
    std::string tenant{};
    std::string id{};
    std::string state{};
    std::string placedAt{}; // NOLINT(readability-identifier-naming): as in PHP
    std::vector<OrderLine> lines{};
    OrderLine gift{};
    bool operator==(const Order&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, tenant, id, state, placedAt, lines, gift)

// One order: in C++, in PHP, and as PHP's handler prints it. Its tenant is not UTF-8, so its body is base64.
const Order an_order{"caf\xE9",
                     "0190a1b2-c3d4-4e5f-8a6b-7c8d9e0f1a2b",
                     "paid",
                     "2026-07-01T09:30:00.250000+02:00",
                     {{"it's \"🎉\\", 1.5}, {"b", 2}},
                     {"b", 2}};
const std::string order_in_php = R"(new App\Message\Order("caf\xE9",
    Symfony\Component\Uid\Uuid::fromString('0190a1b2-c3d4-4e5f-8a6b-7c8d9e0f1a2b'), App\Message\OrderState::Paid,
    new DateTimeImmutable('2026-07-01 09:30:00.25 Europe/Paris'),
    [new App\Message\OrderLine("it's \"🎉\\", 1.5), $gift = new App\Message\OrderLine('b', 2)], $gift))";
const std::string order_as_printed = "handling Order caf\xE9 0190a1b2-c3d4-4e5f-8a6b-7c8d9e0f1a2b Paid "
                                     "2026-07-01T09:30:00.250+02:00 it's \"🎉\\=1.5,b=2 b=2\n";
const std::string email_in_php = R"(new Symfony\Component\Mailer\Messenger\SendEmailMessage(
    (new Symfony\Component\Mime\Email())->from('a@example.com')->to('b@example.com')->subject('Hello')
        ->text('Hi')->attach("\xff\0", 'file')))";

/// The stock application, and a bus that reads its folder. With "amqp", its failure transport is in PostgreSQL.
class SharedQueues {
public:
    explicit SharedQueues(const std::string& server, int retries = 3)
        : app{variables_for(server, retries)}, bus{config(), sql::transports()} {
        const php::Type line = php::object("App\\Message\\OrderLine");
        bus.declare<Order>("App\\Message\\Order")
            .php_properties(
                {{.name = "tenant", .private_to = "App\\Message\\TenantMessage"},
                 {"id", php::uuid()},
                 {"state", php::enumeration("App\\Message\\OrderState", {{"Open", "open"}, {"Paid", "paid"}})},
                 {"placedAt", php::date_time()},
                 {"lines", php::array_of(line)},
                 {"gift", line}});
    }

    /// A C++ worker takes one order, and gives its retry count.
    std::size_t work_in_cpp(bool fail = false) const { // NOLINT(modernize-use-nodiscard)
        messenger::Worker worker{bus, {.transports = {"async"}, .message_limit = 1, .time_limit = patience}};
        std::optional<std::pair<Order, std::size_t>> seen;
        worker.on<Order>([&](const Order& order, const Context& context) {
            seen = {order, context.retry_count};
            if (fail) {
                throw std::runtime_error{"C++ failed"};
            }
        });
        worker.run();
        INFO(log_.text());
        REQUIRE(seen.has_value());
        CHECK(seen.value().first == an_order);
        return seen.value().second;
    }

    /// Both outputs of bin/console, since versions differ in which one they use.
    [[nodiscard]] std::string console(std::vector<std::string> arguments, bool fail = false) const {
        const ProcessResult result =
            run(app.command(std::move(arguments)), SymfonyApp::options({{"FAIL", fail ? "1" : ""}}));
        INFO(result.out << result.err);
        REQUIRE(result.status == 0);
        return result.out + result.err;
    }

    /// What PHP's handler prints, followed by the worker's log.
    std::string work_in_php(bool fail = false) const { // NOLINT(modernize-use-nodiscard)
        return console({"messenger:consume", "async", "--limit=1", "--sleep=0.05", "-vv"}, fail);
    }

    /// The command line of the program consoomer, for this application.
    [[nodiscard]] std::vector<std::string> command(std::vector<std::string> arguments) const {
        arguments.insert(std::ranges::find(arguments, "--"), {"--project", app.path().string()});
        arguments.insert(arguments.begin(), program("consoomer"));
        return arguments;
    }

    std::string cli(std::vector<std::string> arguments) const { // NOLINT(modernize-use-nodiscard)
        return run_checked(command(std::move(arguments)), SymfonyApp::options());
    }

    [[nodiscard]] std::size_t parked() const { return sql::Transport{bus.describe("failed").sql_dsn}.count().total(); }

private:
    SymfonyApp::Variables variables_for(const std::string& server, int retries) {
        const std::string table = "doctrine://default?table_name=" + unique_table();
        SymfonyApp::Variables variables{
            {"MESSENGER_TRANSPORT_DSN", server == "amqp" ? symfony_dsn(peer_.temporary_name("async")) : table},
            {"MESSENGER_FAILURE_DSN", table + "&queue_name=failed"},
            {"RETRIES", std::to_string(retries)},
            {"RETRY_DELAY", server == "amqp" ? "20" : "0"}};
        if (server != "sqlite") {
            variables["DATABASE_URL"] =
                server == "mariadb" ? shared_mysql().url() + "?charset=utf8mb4" : shared_postgres().url();
        }
        return variables;
    }

    [[nodiscard]] messenger::Config config() const {
        auto read = messenger::Config::from_project(app.path(), [](const std::string&) { return std::nullopt; });
        read.logger = log_.logger();
        return read;
    }

    RecordingLog log_;
    Peer peer_;

public:
    const SymfonyApp app;
    messenger::Bus bus;
};

TEST_CASE("A stock application and our worker each retry what the other failed", "[retry]") {
    const std::string server = GENERATE("amqp", "postgresql", "mariadb", "sqlite");
    CAPTURE(server);
    SharedQueues shared{server};

    // PHP sends it, and we park it.
    shared.app.console({"app:dispatch", order_in_php});
    CHECK_THAT(shared.work_in_php(true), ContainsSubstring("retry #1"));
    CHECK(shared.work_in_cpp(true) == 1);
    CHECK_THAT(shared.work_in_php(true), ContainsSubstring(order_as_printed) && ContainsSubstring("retry #3"));
    CHECK(shared.work_in_cpp(true) == 3);
    const std::string id =
        nlohmann::json::parse(shared.cli({"failed", "list", "failed", "--json"})).at(0).at("id").dump();
    CHECK_THAT(shared.console({"messenger:failed:show"}), ContainsSubstring("C++ failed"));
    CHECK_THAT(shared.console({"messenger:failed:show", id, "-vv"}), ContainsSubstring("App\\Message\\Order") &&
                                                                         ContainsSubstring("std::runtime_error") &&
                                                                         ContainsSubstring("async"));
    CHECK_THAT(shared.console({"messenger:failed:retry", id, "--force"}), ContainsSubstring(order_as_printed));
    CHECK(shared.parked() == 0);

    // We send it, and PHP parks it.
    shared.bus.dispatch(an_order);
    CHECK(shared.work_in_cpp(true) == 0);
    CHECK_THAT(shared.work_in_php(true), ContainsSubstring(order_as_printed) && ContainsSubstring("retry #2"));
    CHECK(shared.work_in_cpp(true) == 2);
    shared.work_in_php(true);
    CHECK_THAT(shared.cli({"failed", "list", "failed", "--type", "App\\Message\\Order"}),
               ContainsSubstring("async") && ContainsSubstring("Order") && ContainsSubstring("PHP failed"));
    CHECK_THAT(shared.cli({"failed", "list", "failed", "--group"}), ContainsSubstring("PHP failed"));
    CHECK_THAT(shared.cli({"failed", "show", "failed", "--all"}),
               ContainsSubstring("RuntimeException") && ContainsSubstring(R"("state":"Paid")"));
    shared.cli({"failed", "retry", "failed", "--all"});
    CHECK_THAT(shared.work_in_php(true), ContainsSubstring(order_as_printed) && ContainsSubstring("retry #1"));
    CHECK(shared.work_in_cpp() == 1);
    CHECK(shared.parked() == 0);
}

TEST_CASE("On SQL, a stock application's e-mails are left to it") {
    const std::string server = GENERATE("postgresql", "mariadb");
    CAPTURE(server);
    const SharedQueues shared{server};
    shared.app.console({"app:dispatch", email_in_php, "new App\\Message\\Ping(1)", order_in_php});
    CHECK(shared.work_in_cpp() == 0);
    CHECK_THAT(shared.work_in_php() + shared.work_in_php(), ContainsSubstring("SendEmailMessage was handled") &&
                                                                ContainsSubstring("handling Ping 1") &&
                                                                !ContainsSubstring("retry"));
}

TEST_CASE("A command is given a stock application's messages as JSON, and PHP sends an e-mail that it failed") {
    const SharedQueues shared{"amqp", 0};
    shared.app.console({"app:dispatch", order_in_php, email_in_php});
    CHECK_THAT(
        shared.cli({"work", "async", "--limit", "2", "--", "sh", "-c",
                    R"(cat; printf '%s\n' " $CONSOOMER_TYPE"; test "${CONSOOMER_TYPE%Order}" != "$CONSOOMER_TYPE")"}),
        ContainsSubstring(R"({"tenant":{"base64":"Y2Fm6Q=="},"id":"0190a1b2-c3d4-4e5f-8a6b-7c8d9e0f1a2b",)"
                          R"("state":"Paid","placedAt":"2026-07-01T09:30:00.250000+02:00","lines":[)") &&
            ContainsSubstring(R"("gift":{"sku":"b","price":2.0}} App\Message\Order)") &&
            ContainsSubstring("b@example.com"));
    REQUIRE(shared.parked() == 1);
    CHECK_THAT(shared.console({"messenger:failed:retry", "1", "--force", "-vv"}),
               ContainsSubstring("SendEmailMessage was handled"));
}

TEST_CASE("The command send writes JSON in the format of a stock application") {
    const SharedQueues shared{"sqlite"};
    const ProcessResult untyped = run(shared.command({"send", "failed", R"({"id":4})"}), SymfonyApp::options());
    CHECK(untyped.status == 1);
    CHECK_THAT(untyped.err, ContainsSubstring("not sent") && ContainsSubstring("type="));
    shared.cli({"send", "async", R"({"id":5,"text":""})", "-H", "type=App\\Message\\Ping"});
    CHECK_THAT(shared.work_in_php(), ContainsSubstring("handling Ping 5"));
}

TEST_CASE("PHP's worker and ours share an SQLite file that we created") {
    SharedQueues shared{"sqlite"};
    shared.bus.dispatch(an_order);
    Process php_worker{shared.app.command({"messenger:consume", "async", "--sleep=0.05"}), SymfonyApp::options()};
    REQUIRE(php_worker.wait_for_output(order_as_printed));

    constexpr std::size_t count = 150;
    messenger::Worker worker{shared.bus, {.transports = {"async"}}};
    worker.on<Order>([](const Order&) {});
    const std::jthread working{[&worker](const std::stop_token& stop) { worker.run(stop); }};
    for (std::size_t sent = 0; sent < count; ++sent) {
        shared.bus.dispatch(an_order);
    }
    const auto handled = [&] {
        const std::string printed = php_worker.out();
        std::size_t total = worker.metrics().handled;
        for (std::size_t at = 0; (at = printed.find(order_as_printed, at)) != std::string::npos; ++at) {
            ++total;
        }
        return total;
    };
    CHECK(wait_until([&] { return handled() > count || !php_worker.running(); }));
    INFO(php_worker.err());
    CHECK(php_worker.running());
    CHECK(handled() == count + 1);
}

TEST_CASE("An application whose name converter writes snake_case and our worker continue each other's retries") {
    SharedQueues shared{"sqlite", 2};
    shared.app.write("config/packages/serializer.yaml", R"(framework:
    property_access: true
    serializer: {enabled: true, name_converter: serializer.name_converter.camel_case_to_snake_case}
    messenger:
        serializer: {default_serializer: messenger.transport.symfony_serializer}
)");
    shared.cli({"send", "async", R"({"id":5})", "-H", "type=App\\Message\\Ping"});
    CHECK_THAT(shared.work_in_php(true), ContainsSubstring("retry #1"));
    CHECK(shared.cli({"work", "async", "--limit", "2", "--", "sh", "-c", "echo $CONSOOMER_RETRY_COUNT; exit 3"}) ==
          "1\n2\n");
    CHECK_THAT(shared.cli({"failed", "show", "failed", "--all"}),
               ContainsSubstring("original_receiver_name") && !ContainsSubstring("retryCount"));
    CHECK_THAT(shared.console({"messenger:failed:show"}), ContainsSubstring("exit 3"));
}

} // namespace
} // namespace consoomer::testing
