#include "support/paths.hpp"
#include "unit/messenger/rig.hpp"

#include <map>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

using Variables = std::map<std::string, std::string>;

Config load(const std::string& file, Variables variables = {}) {
    variables.emplace("MESSENGER_TRANSPORT_DSN", "amqp://app:secret@localhost:5672/%2f/messages");
    return Config::from_yaml(file, [&](const std::string& name) {
        const auto found = variables.find(name);
        return found != variables.end() ? std::optional{found->second} : std::nullopt;
    });
}

Config parse(const std::string& text, const Variables& variables = {}) {
    const TempDir folder;
    return load(folder.write("messenger.yaml", text), variables);
}

std::string with_transport(const std::string& settings) {
    return "framework:\n  messenger:\n    transports:\n      a: " + settings + "\n";
}

const std::string sample = source_path("tests/unit/messenger/fixtures/messenger.yaml");

void check_sample(const Config& config) {
    const Bus bus{config};
    CHECK(bus.transport_names() ==
          std::vector<std::string>{"sync", "inbox", "deliver", "old", "mail", "cache", "throttled", "failed", "dead"});
    CHECK(config.bus_name == "messenger.bus.default");
    CHECK(config.routing == decltype(config.routing){{R"(App\Message\Contracts\InboxInterface)", {"inbox"}},
                                                     {ping_class, {"deliver", "inbox"}},
                                                     {R"(App\Message\Legacy)", {"old"}}});
    const TransportInfo inbox = bus.describe("inbox");
    CHECK(inbox.retry_strategy == RetryStrategy{5, 5min, 4, 1280min, 0});
    CHECK(inbox.failure_transport == "failed");
    CHECK(inbox.amqp->connection.password == "secret");
    CHECK(inbox.amqp->connection.persistent);
    CHECK(inbox.amqp->topology.exchange == "inbox");
    CHECK(inbox.amqp->topology.queues.at(0).arguments.integer("x-queue-version") == 2);
    CHECK(bus.describe("deliver").retry_strategy == RetryStrategy{.max_retries = 5, .multiplier = 1.5});
    CHECK(bus.describe("deliver").amqp->topology.exchange_type == "direct");
    CHECK(bus.describe("failed").failure_transport == "dead");
    CHECK(bus.describe("dead").failure_transport.empty());
}

} // namespace

TEST_CASE("a messenger.yaml is read as it stands, however it was saved") {
    const std::string text = read_file(sample);
    const auto each_line_ending_in = [&](const std::string& ending) {
        std::string result;
        for (const char c : text) {
            result += c == '\n' ? ending : std::string{c};
        }
        return result;
    };
    std::string utf16 = "\xFF\xFE";
    for (const char c : text) {
        utf16 += {c, '\0'};
    }
    for (const std::string& saved : {text, "\xEF\xBB\xBF" + text, "---\n" + text + "---\n", utf16,
                                     each_line_ending_in("\r\n"), each_line_ending_in("  \n\n")}) {
        check_sample(parse(saved));
    }
}

TEST_CASE("a when@ section is laid over the rest") {
    const TransportInfo inbox = Bus{load(sample, {{"APP_ENV", "test"}})}.describe("inbox");
    CHECK(inbox.kind == TransportKind::in_memory);
    CHECK(inbox.retry_strategy.max_retries == 5);
}

TEST_CASE("what we cannot honour fails when its transport is used, naming the file and key") {
    Bus bus{load(sample)};
    bus.declare<Ping>(R"(App\Message\Legacy)");
    const auto at = [](const std::string& place) { return ContainsSubstring("messenger.yaml:" + place); };

    CHECK_THROWS_WITH(bus.dispatch(Ping{}),
                      at("44: framework.messenger.transports.old") && ContainsSubstring("PHP would delete"));
    CHECK_THROWS_WITH(Worker(bus, {.transports = {"old"}}), ContainsSubstring("PHP's own"));
    CHECK(bus.describe("old").kind == TransportKind::amqp);
    CHECK_THROWS_WITH(bus.describe("mail"), at("49") && ContainsSubstring("'MAILER_QUEUE_DSN' is not set"));
    CHECK_THROWS_WITH(bus.setup("cache"), at("50") && ContainsSubstring("'redis'") && !ContainsSubstring("secret"));
    CHECK_THROWS_WITH(Worker(bus, {.transports = {"throttled"}}), ContainsSubstring("throttled.rate_limiter"));
    CHECK_NOTHROW(Worker(bus, {.transports = {"inbox", "deliver", "failed"}}));

    const auto unworkable = [](const std::string& settings, const std::string& reason) {
        const Bus one{parse(with_transport(settings))};
        CHECK_THROWS_WITH(Worker(one, {.transports = {"a"}}),
                          ContainsSubstring("messenger.yaml:4") && ContainsSubstring(reason));
    };
    unworkable("~", "dsn is missing");
    unworkable("doctrine://default", "sql::transports()");
    unworkable("{dsn: 'amqp://', options: {exchange: {nmae: x}}}", "nmae");
    unworkable("{dsn: 'amqp://', serializer: App\\Own}", "'App\\Own'");
    unworkable("{dsn: 'in-memory://', retry_stratgy: {}}", "a.retry_stratgy: unknown key");
    unworkable("{dsn: 'in-memory://', retry_strategy: {service: App\\Own}}", "PHP service");
    unworkable("{dsn: 'in-memory://', retry_strategy: {delay: 5s}}", "delay: expected a whole number of milliseconds");
    unworkable("{dsn: 'in-memory://', retry_strategy: {multiplier: '1,5'}}", "multiplier: expected a number");
    unworkable("{dsn: 'in-memory://', retry_strategy: {max_retries: 1.5}}", "max_retries: expected a whole number");
    unworkable("{dsn: 'in-memory://', failure_transport: gone}", "'gone' is not the name of a transport");
    unworkable("{dsn: !php/const App\\Kernel::DSN }", "only PHP can work out");
    unworkable("'%env(json:X)%'", "'X' is not set");
    unworkable("'%database_url%'", "'database_url' is not defined");
}

TEST_CASE("a worker refuses a failure transport from which PHP would delete its messages") {
    const Bus bus{parse(with_transport("{dsn: 'in-memory://', failure_transport: b}\n      b: 'amqp://'"))};
    CHECK_THROWS_WITH(Worker(bus, {.transports = {"a"}}),
                      ContainsSubstring("the failure transport of 'a'") && ContainsSubstring("transports.b"));
}

TEST_CASE("the default serializer counts, unless its format is not JSON") {
    const std::string text = with_transport("'amqp://'") +
                             "    serializer:\n      default_serializer: messenger.transport.symfony_serializer\n";
    CHECK_NOTHROW(Worker(Bus{parse(text)}, {.transports = {"a"}}));
    CHECK_THROWS_WITH(Worker(Bus{parse(text + "      symfony_serializer: {format: xml}\n")}, {.transports = {"a"}}),
                      ContainsSubstring("symfony_serializer.format"));
}

TEST_CASE("values keep YAML's types, and placeholders are filled in") {
    const TempDir folder;
    const Variables variables{{"N", " 12"},      {"YES", "On"},       {"EMPTY", ""},
                              {"RAW", "%name%"}, {"PAD", " text \n"}, {"FILE", folder.write("secret", "kept\n")}};
    const auto value = [&](const std::string& yaml) {
        const Config config = parse(
            "parameters: {name: box, count: 3}\n" + with_transport("{dsn: x, options: {v: " + yaml + " }}"), variables);
        INFO(config.transports.at(0).source.unusable);
        REQUIRE(config.transports.at(0).options.contains("v"));
        return config.transports.at(0).options.at("v");
    };
    const std::vector<std::pair<std::string, Field>> cases{
        {"2", std::int64_t{2}},
        {"-2", std::int64_t{-2}},
        {"0x10", std::int64_t{16}},
        {"'2'", "2"},
        {"!!str 2", "2"},
        {"007", "007"},
        {"1.5e3", 1500.0},
        {"1.2.3", "1.2.3"},
        {"True", true},
        {"no", "no"},
        {"nan", "nan"},
        {"~", nullptr},
        {"[a, 1]", Array{"a", std::int64_t{1}}},
        {"'%count%'", std::int64_t{3}},
        {"'%name%-%count%-100%%'", "box-3-100%"},
        {"'amqp://u:p%40s%C3%A9@h/%2f/%name%'", "amqp://u:p%40s%C3%A9@h/%2f/box"},
        {"'%env(N)%'", " 12"},
        {"'%env(int:N)%'", std::int64_t{12}},
        {"'%env(float:N)%'", 12.0},
        {"'%env(bool:YES)%'", true},
        {"'%env(not:YES)%'", false},
        {"'%env(RAW)%'", "%name%"},
        {"'%env(resolve:RAW)%'", "box"},
        {"'%env(trim:PAD)%'", "text"},
        {"'%env(trim:file:FILE)%'", "kept"},
        {"'%env(default:name:EMPTY)%'", "box"},
        {"'%env(int:default:count:UNSET)%'", std::int64_t{3}},
        {"'%env(default::UNSET)%'", nullptr},
        {"'%kernel.environment%'", "prod"}};
    for (const auto& [yaml, expected] : cases) {
        INFO(yaml);
        CHECK((value(yaml) == expected));
    }
}

TEST_CASE("DATABASE_URL comes from the given environment alone, with the kernel's parameters filled in") {
    const TempDir folder;
    const std::filesystem::path packages = folder.path() / "my?app/config/packages";
    std::filesystem::create_directories(packages);
    std::filesystem::copy(sample, packages);
    const auto url = [&](const Variables& variables) {
        return load(packages / "messenger.yaml", variables).database_url.value_or("the process's");
    };
    CHECK(url({}).empty());
    CHECK(url({{"DATABASE_URL", "pgsql://u:%ab%cd%%@db/app"}}) == "pgsql://u:%ab%cd%%@db/app");
    const std::string stock =
        url({{"DATABASE_URL", "sqlite:///%kernel.project_dir%/var/data_%kernel.environment%.db"}});
    CHECK(stock.starts_with("sqlite:////"));
    CHECK(stock.ends_with("/my%3Fapp/var/data_prod.db"));
}

TEST_CASE("a file that cannot be read says where and why") {
    const auto refused = [](const std::string& text, const std::string& reason) {
        CHECK_THROWS_WITH(parse(text), ContainsSubstring("messenger.yaml") && ContainsSubstring(reason));
    };
    CHECK_THROWS_WITH(load("/nowhere/messenger.yaml"), ContainsSubstring("No such file"));
    CHECK_THROWS_WITH(load(source_path("tests")), ContainsSubstring("Is a directory"));
    refused("# nothing\n", "empty");
    refused("messenger:\n  transports: {}\n", "no 'framework:'");
    refused("framework:\n  messenger: [\n", ":3: not valid YAML");
    refused("framework:\n\tmessenger:\n\t\t# all\n\t\ttransports:\n\t\t\ta: x\n", "has tabs");
    refused(with_transport("x\n    failure_transport:\xC2\xA0x\n    routing: {}"), "no-break space");
    refused(with_transport("x\n      a: y"), ":5: framework.messenger.transports.a: this key is given twice");
    refused(with_transport("x\n    failure_transprot: a"), "failure_transprot: unknown key");
    refused(with_transport("x\n    routing: {A: b}"), "routing.A: 'b' is not the name of a transport");
    refused(with_transport("x") + "---\n" + with_transport("y"), "more than one YAML document");
    refused("a: &a [*a]\n", "aliases expanded");
    refused(std::string(2'000'000, '#'), "larger than 1 MiB");

    std::string laughs = "a0: &a0 [x]\n";
    for (int i = 1; i < 40; ++i) {
        const std::string previous = "*a" + std::to_string(i - 1);
        laughs += "a" + std::to_string(i) + ": &a" + std::to_string(i) + " [" + previous + ", " + previous + "]\n";
    }
    refused(laughs, "aliases expanded");
    CHECK_THAT(parse("parameters: {p: '%q%', q: '%p%'}\n" + with_transport("'%p%'")).transports.at(0).source.unusable,
               ContainsSubstring("in a circle"));
}
