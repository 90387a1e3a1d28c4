// Config::from_project against what a real application says of itself.
#include "symfony.hpp"
#include "symfony_app.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <atomic>
#include <sstream>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

using Json = nlohmann::json;

messenger::Config config_of(const SymfonyApp& app, const SymfonyApp::Variables& variables = {}) {
    return messenger::Config::from_project(app.path(), [&variables](const std::string& name) {
        return variables.contains(name) ? std::optional{variables.at(name)} : std::nullopt;
    });
}

/// As PHP would encode it, to which an empty map is an empty list.
Json json_of_field(const Field& field) { // NOLINT(misc-no-recursion)
    Json json = Json::array();
    if (const auto* table = field.get_if<Table>()) {
        json = table->empty() ? json : Json::object();
        for (const auto& [name, value] : *table) {
            json[name] = json_of_field(value);
        }
    } else if (const auto* list = field.get_if<Array>()) {
        for (const Field& item : *list) {
            json.push_back(json_of_field(item));
        }
    } else if (const auto text = field.text()) {
        json = *text;
    } else if (const auto whole = field.integer()) {
        json = *whole;
    } else if (const auto* real = field.get_if<double>()) {
        json = *real;
    } else {
        json = field == Field{} ? Json{} : Json(field == Field{true});
    }
    return json;
}

Json debug_config(const SymfonyApp& app, const SymfonyApp::Variables& variables) {
    const std::string text = app.console({"debug:config", "framework", "messenger"}, variables);
    const char* to_json = "require 'Symfony/Component/Yaml/autoload.php';"
                          "echo json_encode(Symfony\\Component\\Yaml\\Yaml::parse(stream_get_contents(STDIN)));";
    return Json::parse(run_checked({"php", "-r", to_json}, {.input = text.substr(text.rfind("==\n") + 3)}));
}

/// The column "Value", for values of one word.
std::map<std::string, std::string> debug_dotenv(const SymfonyApp& app, const SymfonyApp::Variables& variables) {
    std::istringstream lines{app.console({"debug:dotenv"}, variables)};
    std::map<std::string, std::string> values;
    for (std::string line; std::getline(lines, line);) {
        std::istringstream words{line};
        if (std::string name; words >> name && name.starts_with("V_")) {
            words >> values[name];
        }
    }
    return values;
}

/// Gives the transport `probe` an option for each env() expression.
void probe(const SymfonyApp& app, const std::vector<std::string>& expressions) {
    std::string options;
    for (const std::string& expression : expressions) {
        options += "'" + expression + "': '%env(" + expression + ")%', ";
    }
    app.write("config/packages/probe.yaml",
              "parameters: {word: box, probed: {" + options +
                  "}}\nframework: {messenger: {transports: {probe: {dsn: 'in-memory://', options: '%probed%'}}}}");
}

Json our_probe(const SymfonyApp& app, const SymfonyApp::Variables& variables = {}) {
    const messenger::TransportConfig transport = config_of(app, variables).transports.back();
    REQUIRE(transport.source.unusable == "");
    return json_of_field(transport.options);
}

Json symfonys_probe(const SymfonyApp& app) {
    return Json::parse(app.console({"app:parameter", "probed"}));
}

} // namespace

TEST_CASE("an application's files are merged as debug:config shows", "[project]") {
    const SymfonyApp app;
    app.write("config/packages/messenger.yaml", R"(
imports:
    - { resource: ../extra/ }
    - { resource: '../parts/{a,b}*.yaml' }
    - { resource: missing.yaml, ignore_errors: not_found }
parameters: { exchange: first, limits: { max_retries: 7 } }
framework:
    messenger:
        failure-transport: failed
        transports:
            async:
                dsn: 'amqp://localhost/shop/%exchange%'
                options: { heartbeat: 5, exchange: { name: '%exchange%', type: topic }, queues: { a: ~, b: ~ } }
                retry_strategy: { max_retries: 1, delay: 10 }
            failed: 'doctrine://default?queue_name=failed'
            imported: { retry_strategy: '%limits%' }
        routing:
            App\Message\Ping: [async, imported]
            '*': async
when@prod:
    imports: [{ resource: ../prod_only.yaml }]
    framework:
        messenger:
            transports:
                async: { options: { exchange: { type: direct }, heartbeat: ~ }, retry-strategy: { delay: 20 } }
                failed: ~
)");
    const auto with_messenger = [&app](const std::string& file, const std::string& settings) {
        app.write("config/" + file, "framework: {messenger: {" + settings + "}}\n");
    };
    with_messenger("extra/deep/one.yaml",
                   "transports: {imported: 'in-memory://', async: {failure_transport: imported}}");
    with_messenger("parts/a9.yaml", "transports: {ordered: 'in-memory://nine'}");
    with_messenger("parts/a10.yaml", "transports: {ordered: 'in-memory://ten'}");
    with_messenger("parts/c.yaml", "transports: {unmatched: 'sync://'}");
    with_messenger("prod_only.yaml", "transports: {async: {retry_strategy: {delay: 30, multiplier: 1.5}}}");
    with_messenger("packages/a_early.yaml", "transports: {async: {dsn: 'sync://', options: {vhost: v}}}");
    with_messenger("packages/z_late.yaml", R"(routing: {App\Message\Ping: {senders: [failed]}})");
    with_messenger("packages/ignored.yml", "transports: {ignored: 'sync://'}");
    with_messenger("packages/prod/queues.yaml", "transports: {async: {options: {queues: {c: ~}}}}");
    with_messenger("packages/dev/sync.yaml", "failure_transport: ~, transports: {async: 'sync://'}, routing: []");
    app.write("config/packages/empty.yaml", "# nothing\n");
    app.write("config/services_prod.yaml", "parameters: {exchange: last}\n");

    const SymfonyApp::Variables variables{{"APP_ENV", GENERATE("prod", "dev")}};
    const Json theirs = debug_config(app, variables);
    const messenger::Config ours = config_of(app, variables);
    const auto text_of = [](const Json& json) { return json.is_null() ? "" : json.get<std::string>(); };
    CHECK(ours.failure_transport == text_of(theirs.at("failure_transport")));
    CHECK(ours.transports.size() == theirs.at("transports").size());
    for (const messenger::TransportConfig& transport : ours.transports) {
        CAPTURE(transport.name, transport.source.unusable, transport.source.unworkable);
        const Json& expected = theirs.at("transports").at(transport.name);
        const messenger::RetryStrategy& strategy = transport.retry_strategy;
        CHECK(transport.dsn == text_of(expected.at("dsn")));
        CHECK(transport.failure_transport == text_of(expected.at("failure_transport")));
        CHECK(transport.format == messenger::Format::php);
        CHECK(json_of_field(transport.options).dump() == expected.at("options").dump());
        CHECK(expected.at("retry_strategy").at("max_retries").get<std::size_t>() == strategy.max_retries);
        CHECK(expected.at("retry_strategy").at("delay").get<std::int64_t>() == strategy.delay.count());
        CHECK(expected.at("retry_strategy").at("multiplier").get<double>() == strategy.multiplier);
    }
    CHECK(ours.routing.size() == theirs.at("routing").size());
    for (const auto& [type, senders] : ours.routing) {
        CHECK(senders == theirs.at("routing").at(type).at("senders").get<std::vector<std::string>>());
    }
}

TEST_CASE("the .env files take turns as debug:dotenv shows", "[project]") {
    const SymfonyApp app;
    const std::vector<std::string> files{".env",      ".env.local",      ".env.prod", ".env.prod.local",
                                         ".env.test", ".env.test.local", ".env.stage"};
    std::vector<std::string> names;
    for (std::size_t index = files.size(); index-- > 0;) { // each has its own variable, and those of the later files
        names.push_back("V_" + std::to_string(index));
        std::string text = index == 0 ? read_file(app.path() / ".env") : "";
        for (const std::string& name : names) {
            text += name + "=from" + files[index] + '\n';
        }
        app.write(files[index], text);
    }
    probe(app, names);
    const auto compare = [&](const SymfonyApp::Variables& variables) {
        CHECK(our_probe(app, variables).dump() == Json(debug_dotenv(app, variables)).dump());
    };
    compare({});
    compare({{"APP_ENV", "test"}});
    app.write(".env.local", read_file(app.path() / ".env.local") + "APP_ENV=stage\n");
    compare({});
    CHECK(our_probe(app, {{"V_6", "real"}}).at("V_6").get<std::string>() == "real");

    const char* dump = "$all = ['APP_ENV' => 'prod', 'APP_SECRET' => 's'];"
                       "foreach (range(0, 6) as $i) { $all[\"V_$i\"] = \"it's\\\\dumped\\$$i\"; }"
                       "echo \"<?php\\n\\n// generated\\n\\nreturn \", var_export($all, true), \";\\n\";";
    app.write(".env.local.php", run_checked({"php", "-r", dump}));
    compare({});
    CHECK(our_probe(app, {{"APP_ENV", "test"}}).at("V_5").get<std::string>() == "from.env.test.local");
}

TEST_CASE("values in .env files and env() processors mean what they mean to Symfony", "[project]") {
    const SymfonyApp app;
    const std::vector<std::string> values{"plain",
                                          "",
                                          "#comment",
                                          "a#b # comment",
                                          R"('a "b" $V0 \n' # c)",
                                          R"("a\"b\nc\\d")",
                                          R"(a\'b\\c)",
                                          "'two\nlines'",
                                          R"(a'b c'"d $V0"e)",
                                          "$V0/${V0}x/$V0}",
                                          R"(\$V0\\$V0)",
                                          "${UNSET:-a b}",
                                          "${NEW:=set}$NEW",
                                          "${V1:-empty}",
                                          "pa$word$1$}$",
                                          R"x("\$(date)")x",
                                          "${APP_ENV}-$LATE",
                                          R"("tab\t%word%")",
                                          "\"z\xC3\xBCrich \" "};
    std::string text = R"(
TEXT='a b/c@d'
NUMBER=' 12.7'
CSV='a,"b,""c""",, d'
JSON='{"a": [1, 2.5, null, true], "b": {"c": "d"}}'
BASE64=PD8_Pz4-eA
URL='amqp://user:secret@[::1]:5673/vhost/name?a=1&b[]=x+y&b[]=z&c[d]=%41#end'
PERCENT='%word% 100%% %kernel.environment%'
FLAG=AMQP_DURABLE
)";
    std::vector<std::string> expressions{
        "int:NUMBER",      "float:NUMBER",  "bool:NUMBER",     "not:TEXT",
        "trim:NUMBER",     "csv:CSV",       "json:JSON",       "key:c:key:b:json:JSON",
        "key:1:csv:CSV",   "base64:BASE64", "url:URL",         "query_string:URL",
        "resolve:PERCENT", "const:FLAG",    "default:word:V1", "default:word:key:x:json:JSON"};
    for (std::size_t index = 0; index < values.size(); ++index) {
        expressions.push_back("V" + std::to_string(index));
        text += expressions.back() + '=' + values[index] + '\n';
    }
    app.write(".env.local", text + "LATE=too\n");
    probe(app, expressions);

    const Json ours = our_probe(app);
    const Json theirs = symfonys_probe(app);
    for (const std::string& expression : expressions) {
        CAPTURE(expression);
        CHECK(ours.at(expression).dump() == theirs.at(expression).dump());
    }
}

TEST_CASE("an application's exchange bindings, rate limiter and rejection of redeliveries work on RabbitMQ",
          "[project]") {
    Peer peer;
    const std::string source = peer.temporary_name();
    const std::string name = peer.temporary_name();
    const SymfonyApp app{{{"SOURCE", source}, {"DSN", symfony_dsn(name)}}};
    app.write("config/packages/messenger.yaml", R"(
framework:
    rate_limiter: { slow: { policy: fixed_window, limit: 2, interval: 300 milliseconds } }
    messenger:
        reject_redelivered_messages: true
        serializer: { default_serializer: messenger.transport.symfony_serializer }
        transports:
            async:
                dsn: '%env(DSN)%'
                rate_limiter: slow
                retry_strategy: { delay: 0 }
                options:
                    exchange:
                        bindings: { '%env(SOURCE)%': { binding_keys: [''], binding_arguments: { shop: eu } } }
)");
    Transport producer{"amqp-consoomer://127.0.0.1:" + std::to_string(shared_broker().port()) + "/%2f/" + source +
                       "?exchange_type=headers&mandatory=0"};
    producer.setup();
    messenger::Bus bus{config_of(app)};
    bus.setup("async");
    for (const char* shop : {"us", "eu", "eu", "eu", "eu"}) {
        producer.send(Envelope{"{}", {{"type", R"(App\Message\Ping)"}, {"shop", shop}}});
    }
    REQUIRE(wait_until([&] { return peer.message_count(name) == 4; }));
    {
        Options one_at_a_time = bus.describe("async").amqp.value_or(Options{});
        one_at_a_time.connection.persistent = false;
        one_at_a_time.consume.max_unacked_messages = 1;
        Transport crashing{one_at_a_time};
        std::vector<Envelope> held;
        REQUIRE(wait_until([&] { return !(held = crashing.get()).empty(); }));
        crashing.close();
    }
    REQUIRE(wait_until([&] { return peer.message_count(name) == 4; }));

    messenger::Worker worker{bus, {.threads = 2, .message_limit = 5, .time_limit = patience}};
    std::atomic<std::size_t> retries_seen{0};
    worker.on_any([&](const messenger::Context& context) { retries_seen += context.retry_count; });
    const Clock::time_point start = Clock::now();
    CHECK(worker.run().reason == messenger::StopReason::message_limit);
    CHECK(Clock::now() - start >= 600ms);
    CHECK(worker.metrics().handled == 4);
    CHECK(retries_seen == 1);
}
