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
    for (const std::string& saved :
         {text, "\xEF\xBB\xBF" + text, "---\n" + text + "---\n", utf16, each_line_ending_in("\r\n"),
          each_line_ending_in("\r"), each_line_ending_in("  \n\n")}) {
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
    const auto at = [](const std::string& place) { return ContainsSubstring("messenger.yaml:" + place); };

    CHECK_THROWS_WITH(bus.describe("mail"), at("49") && ContainsSubstring("'MAILER_QUEUE_DSN' is not set"));
    CHECK_THROWS_WITH(bus.setup("cache"), at("50") && ContainsSubstring("'redis'") && !ContainsSubstring("secret"));
    CHECK_THROWS_WITH(Worker(bus, {.transports = {"throttled"}}), ContainsSubstring("throttled.rate_limiter"));
    CHECK_NOTHROW(Worker(bus, {.transports = {"inbox", "deliver", "old", "failed"}}));

    const auto unworkable = [](const std::string& settings, const std::string& reason) {
        const Bus one{parse(with_transport(settings))};
        CHECK_THROWS_WITH(Worker(one, {.transports = {"a"}}),
                          ContainsSubstring("messenger.yaml:") && ContainsSubstring(reason));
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
    unworkable("{dsn: 'in-memory://', retry_strategy: App\\Own}", "PHP service");
    unworkable("{dsn: 'in-memory://', retry_strategy: {max_retry: 1}}", "did you mean 'max_retries'");
    unworkable("{dsn: 'in-memory://', claim_check: {cache_pool: big, max_size: 9}}", "only PHP can read");
    unworkable("{dsn: 'in-memory://', inbox: true}", "record of handled messages");
    unworkable("in-memory://\n      b: {dsn: 'in-memory://', outbox: a}", "for PHP to forward");
    unworkable("'%env(require:MESSENGER_TRANSPORT_DSN)%'", "'require', which needs PHP");
    unworkable("'%env(json:MESSENGER_TRANSPORT_DSN)%'", "is not a JSON object or list");
    unworkable("'%env(key:x:url:MESSENGER_TRANSPORT_DSN)%'", "has no key 'x'");
    unworkable("'%env(json:X)%'", "'X' is not set");
    unworkable("'%database_url%'", "'database_url' is not defined");
}

TEST_CASE("a worker refuses a failure transport from which PHP would delete its messages") {
    const Bus bus{parse(
        with_transport("{dsn: 'in-memory://', failure_transport: b}\n      b: {dsn: 'amqp://', serializer: own}"))};
    CHECK_THROWS_WITH(Worker(bus, {.transports = {"a"}}),
                      ContainsSubstring("the failure transport of 'a'") && ContainsSubstring("transports.b"));
}

TEST_CASE("the format is the one that Symfony would choose") {
    const auto format = [](const std::string& settings) {
        return Bus{parse(with_transport(settings))}.describe("a").format;
    };
    const std::string json_by_default =
        "\n    serializer: {default_serializer: messenger.transport.symfony_serializer}";
    CHECK(format("amqp://") == Format::php);
    CHECK(format("{dsn: 'amqp://', serializer: messenger.transport.symfony_serializer}") == Format::symfony_json);
    CHECK(format("amqp://" + json_by_default) == Format::symfony_json);
    CHECK(format("{dsn: 'amqp://', serializer: messenger.default_serializer}" + json_by_default) ==
          Format::symfony_json);
    CHECK(format("{dsn: 'amqp://', serializer: messenger.transport.native_php_serializer}" + json_by_default) ==
          Format::php);

    SECTION("but JSON in memory, also where a test puts that in place of the file's DSN") {
        Config config = parse(with_transport("amqp://"));
        config.transports.at(0).dsn = "in-memory://";
        CHECK(Bus{config}.describe("a").format == Format::symfony_json);
    }
    SECTION("and a program can name the format of the application's own serializer") {
        Config config = parse(with_transport("{dsn: 'amqp://', serializer: App\\Own}"));
        config.transports.at(0).format = Format::plain;
        CHECK_NOTHROW(Worker{Bus{config}});
    }
}

TEST_CASE("a program's own retry strategy stands in for a PHP service") {
    Config config = parse(with_transport("{dsn: 'in-memory://', retry_strategy: {service: App\\Own}}"));
    config.transports.at(0).retry_strategy = retries(5);
    CHECK_NOTHROW(Worker{Bus{config}});
}

TEST_CASE("a second query after auto_setup is ignored as PHP ignores it, with a warning") {
    const Config config = parse(with_transport("'doctrine://default?auto_setup=1?queue_name=failed&table_name=t'"));
    CHECK(config.transports.at(0).dsn == "doctrine://default?auto_setup=0&table_name=t");
    CHECK_THAT(config.warnings.at(0), ContainsSubstring("a second '?'"));
}

TEST_CASE("a when@ section replaces each option and each route whole") {
    const Config config = parse(with_transport("{dsn: x, options: {exchange: {name: e, type: topic}, heartbeat: 5}}") +
                                "      b: y\n    routing: {A: [a, b], B: a}\n"
                                "when@prod:\n  framework:\n    messenger:\n      routing: {A: {senders: [b]}}\n"
                                "      transports: {a: {options: {exchange: {name: f}}}, b: ~}\n");
    CHECK(
        (config.transports.at(0).options == Table{{"exchange", Table{{"name", "f"}}}, {"heartbeat", std::int64_t{5}}}));
    CHECK(config.transports.at(1).dsn == "y");
    CHECK(config.routing == decltype(config.routing){{"A", {"b"}}, {"B", {"a"}}});
}

TEST_CASE("the keys of Symfony 7.4 to 8.2 are read") {
    const Config config = parse(R"(
serializer: {name_converter: serializer.name_converter.camel_case_to_snake_case}
messenger:
    reject_redelivered_messages: true
    identity_stamps: true
    serializer: {default_serializer: messenger.transport.symfony_serializer, signing_secret: [new, '%env(OLD)%']}
    transports:
        a:
            dsn: amqp://
            priority: -3
            sign: true
            inbox: false
            cooldown_strategy: {delay: 250}
            options:
                queues: false
                delay: {granularity: 100}
                exchange: {bindings: {shop: {binding_keys: ['#'], binding_arguments: {x-match: any}}}}
)",
                                {{"OLD", "old"}});
    const TransportConfig& transport = config.transports.at(0);
    CHECK(config.reject_redelivered_messages);
    CHECK(transport.source.unworkable.empty());
    CHECK(transport.priority == -3);
    CHECK(transport.signing.all_types);
    CHECK(transport.signing.secrets == std::vector<std::string>{"new", "old"});
    CHECK(transport.snake_case_stamps);
    CHECK(transport.cooldown_strategy.failure_threshold == 5);
    CHECK(transport.cooldown_strategy.pauses == RetryStrategy{.delay = 250ms, .max_delay = 1min});
    const TopologyOptions topology = Bus{config}.describe("a").amqp->topology;
    CHECK(topology.queues.empty());
    CHECK(topology.exchange_bindings == std::vector<ExchangeBinding>{{"shop", {"#"}, {{"x-match", "any"}}}});
}

TEST_CASE("a rate limiter is read, unless its storage may be shared") {
    const auto with_limiter = [](const std::string& limiter, const std::string& cache = "{}") {
        return parse(with_transport("{dsn: x, rate_limiter: slow}") + "  rate_limiter: {slow: {" + limiter +
                     "}}\n  cache: " + cache + "\n");
    };
    const std::string window = "policy: sliding_window, limit: 10, interval: '1 hour 30 minutes'";
    const Config config = with_limiter(window);
    CHECK(config.transports.at(0).rate_limiter == "slow");
    CHECK(config.rate_limiters.at("slow").rate.count == 10);
    CHECK(config.rate_limiters.at("slow").rate.period == 90min);
    const RateLimiterConfig bucket =
        with_limiter("policy: token_bucket, limit: 50, rate: {interval: 2 seconds, amount: 5}")
            .rate_limiters.at("slow");
    CHECK(std::tuple{bucket.rate.count, bucket.rate.period, bucket.burst} == std::tuple{5U, 2s, 50U});
    CHECK(with_limiter("policy: no_limit").rate_limiters.at("slow").rate.count == 0);

    const auto verdict = [&](const std::string& limiter, const std::string& cache = "{}") {
        return with_limiter(limiter, cache).transports.at(0).source.unworkable;
    };
    const std::string redis = "{app: cache.adapter.redis, pools: {near: {adapter: cache.adapter.apcu}, far: ~}}";
    CHECK(verdict(window + ", cache_pool: near", redis).empty());
    CHECK_THAT(verdict(window + ", cache_pool: far", redis), ContainsSubstring("may share"));
    CHECK_THAT(verdict(window, redis), ContainsSubstring("may share"));
    CHECK_THAT(verdict(window + ", storage_service: app.storage"), ContainsSubstring("may share"));
    CHECK_THAT(verdict("policy: fixed_window, limit: 1, interval: 5 parsecs"), ContainsSubstring("'15 minutes'"));
    CHECK_THAT(verdict("policy: fixed_window, interval: 1 day"), ContainsSubstring("limit is missing"));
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
        {"'%env(defined:EMPTY)%'", false},
        {"'%env(defined:N)%'", true},
        {"'%env(urlencode:PAD)%'", "%20text%20%0A"},
        {"'%env(default:name:file:RAW)%'", "box"},
        {"'%env(shuffle:csv:RAW)%'", Array{"%name%"}},
        {"'%kernel.environment%'", "prod"}};
    for (const auto& [yaml, expected] : cases) {
        INFO(yaml);
        CHECK((value(yaml) == expected));
    }
}

TEST_CASE("DATABASE_URL comes from the given environment alone, with the kernel's parameters filled in") {
    const TempDir folder;
    const std::filesystem::path packages = folder.path() / "my#app/config/packages";
    std::filesystem::create_directories(packages);
    std::filesystem::copy(sample, packages);
    const auto url = [&](const Variables& variables) {
        return load((packages / "messenger.yaml").string(), variables).database_url.value_or("the process's");
    };
    CHECK(url({}).empty());
    CHECK(url({{"DATABASE_URL", "pgsql://u:%ab%cd%%@db/app"}}) == "pgsql://u:%ab%cd%%@db/app");
    CHECK(url({{"DATABASE_URL", "pgsql://u:a%%40b%%2F@db/app"}}) == "pgsql://u:a%40b%2F@db/app");
    const std::string stock =
        url({{"DATABASE_URL", "sqlite:///%kernel.project_dir%/var/data_%kernel.environment%.db"}});
#ifdef _WIN32
    CHECK(stock.starts_with("sqlite:///" + folder.file("").substr(0, 1) + "%3A/"));
#else
    CHECK(stock.starts_with("sqlite:////"));
#endif
    CHECK(stock.ends_with("/my%23app/var/data_prod.db"));
}

TEST_CASE("a file that cannot be read says where and why") {
    const auto refused = [](const std::string& text, const std::string& reason) {
        CHECK_THROWS_WITH(parse(text), ContainsSubstring("messenger.yaml") && ContainsSubstring(reason));
    };
    CHECK_THROWS_WITH(load("/nowhere/messenger.yaml"), ContainsSubstring("No such file"));
    CHECK_THROWS_WITH(load(source_path("tests")), ContainsSubstring("Is a directory"));
    refused("# nothing\n", "empty");
    refused("transports: {}\n", "no 'framework:'");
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
