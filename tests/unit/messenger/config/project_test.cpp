#include "messenger/config/text_editing.hpp"
#include "support/paths.hpp"
#include "unit/messenger/rig.hpp"

#include <map>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

using Texts = std::map<std::string, std::string>;

constexpr const char* one_transport = "framework: {messenger: {transports: {a: '%env(DSN)%'}}}\n";

/// Unless the files have their own, a messenger.yaml whose transport has the DSN in the variable `DSN`.
Config read_project(Texts files, const Texts& variables = {}) {
    const TempDir folder;
    files.emplace("config/packages/messenger.yaml", one_transport);
    for (const auto& [name, text] : files) {
        std::filesystem::create_directories((folder.path() / name).parent_path());
        folder.write(name, text);
    }
    return Config::from_project(folder.path(), [&variables](const std::string& name) {
        return variables.contains(name) ? std::optional{variables.at(name)} : std::nullopt;
    });
}

/// Or why it has none.
std::string dsn_in(const Texts& files, const Texts& variables = {}) {
    const TransportConfig transport = read_project(files, variables).transports.at(0);
    return transport.source.unusable.empty() ? transport.dsn : transport.source.unusable;
}

} // namespace

TEST_CASE("a .env file gives the same values however it was saved") {
    const std::string text = "# the broker\nHOST=rabbit\n\nexport DSN=\"amqp://${HOST}/%2f\" # ours\n";
    using detail::messaging::replaced;
    for (const std::string& saved : {text, "\xEF\xBB\xBF" + text, replaced(text, "\n", "\r\n"),
                                     replaced(text, "\n", "\r"), replaced(text, "\n", " \t\n  "), text + "LAST="}) {
        CHECK(dsn_in({{".env", saved}}) == "amqp://rabbit/%2f");
    }
    CHECK(dsn_in({{".env.dist", text}}) == "amqp://rabbit/%2f");
}

TEST_CASE("a .env file that Symfony would refuse is refused with its line and without its values") {
    const auto [line, cause] = GENERATE(table<std::string, std::string>({{"DSN = s3cret", "before the '='"},
                                                                         {"DSN= s3cret", "after the '='"},
                                                                         {"DSN=my s3cret", "needs quotes"},
                                                                         {"DSN='s3cret", "never closed"},
                                                                         {R"(DSN="s3cret\")", "never closed"},
                                                                         {"DSN=${s3cret", "never closed"},
                                                                         {"DSN\xC2\xA0=s3cret", "no-break space"},
                                                                         {"DSN: s3cret", "NAME=value"}}));
    CHECK_THROWS_WITH(read_project({{".env", "A='1\n2'\n" + line}}),
                      ContainsSubstring(".env:3: ") && ContainsSubstring(cause) && !ContainsSubstring("s3cret"));
}

TEST_CASE("a value that only PHP can work out spoils only what uses it") {
    CHECK(dsn_in({{".env", "NOW=$(date +\"%F %T\")\nDSN=x"}}) == "x");
    CHECK_THAT(dsn_in({{".env", "HOST=$(hostname)\nDSN=amqp://$HOST"}}),
               ContainsSubstring(".env:1: 'HOST' is the output of a $(command)"));
    CHECK(dsn_in({{".env", "HOST=$(hostname)\nDSN=amqp://$HOST"}}, {{"HOST", "h"}}) == "amqp://h");
    CHECK_THAT(dsn_in({{"config/secrets/dev/dev.list.php", "<?php return ['DSN' => null];"}}),
               ContainsSubstring("secrets:decrypt-to-local"));
    CHECK_THAT(dsn_in({}), ContainsSubstring("'DSN' is not set, nor is it in the .env files for APP_ENV 'dev'"));
    CHECK_THROWS_WITH(read_project({{".env.local.php", "<?php\nreturn ['DSN' => getenv('X')];"}}),
                      ContainsSubstring(".env.local.php:2: only an array of plain values"));
}

TEST_CASE("Composer's files say how the .env files are read") {
    Texts files{{".env", "HOST=first\nDSN=$HOST"}, {".env.local", "HOST=last\nHOST=$HOST-one"}, {"other", "DSN=other"}};
    CHECK(dsn_in(files) == "first");
    for (const auto& [version, expected] :
         Texts{{"v6.4.34", "first"}, {"v6.4.35", "last-one"}, {"v7.3.11", "first"}, {"8.1.x-dev", "last-one"}}) {
        files["composer.lock"] = R"({"packages": [{"name": "symfony/dotenv", "version": ")" + version + "\"}]}";
        CHECK(dsn_in(files) == expected);
    }
    files["composer.json"] = R"({"extra": {"runtime": {"dotenv_path": "other", "dotenv_overload": true}}})";
    CHECK(dsn_in(files, {{"DSN", "real"}}) == "other");
    files["composer.json"] = R"({"extra": {"runtime": {"disable_dotenv": true}}})";
    CHECK_THAT(dsn_in(files), ContainsSubstring("not set"));
}

TEST_CASE("doctrine:// means the connection that doctrine.yaml describes") {
    const auto with_dbal = [](const std::string& dbal, const std::string& dsn = "doctrine://default") {
        return read_project({{"config/packages/doctrine.yaml", "doctrine: {dbal: " + dbal + "}"}},
                            {{"DSN", dsn}, {"DATABASE_URL", "pgsql://u:a%%40b@db/app_%kernel.environment%?x=1"}});
    };
    CHECK(with_dbal("{url: '%env(resolve:DATABASE_URL)%', dbname_suffix: _2}").database_url ==
          "pgsql://u:a%40b@db/app_dev_2?x=1");
    CHECK(with_dbal("{driver: pdo_pgsql, host: '::1', port: 6, user: u, password: 'a@b', dbname: d, sslmode: require}")
              .database_url == "pgsql://u:a%40b@[::1]:6/d?sslmode=require");
    CHECK_THAT(with_dbal("{url: 'sqlite:///var/a.db'}").database_url.value_or(""),
               Catch::Matchers::Matches("sqlite:///(/|[A-Z]%3A/).+/var/a.db")); // absolute, here or on Windows
    const std::string two = "{connections: {default: {url: '%env(UNSET)%'}, jobs: {url: 'pgsql://db/jobs?x=1'}}}";
    CHECK(with_dbal(two, "doctrine://jobs?queue_name=q").transports.at(0).dsn == "pgsql://db/jobs?x=1&queue_name=q");
    CHECK_THAT(with_dbal(two).transports.at(0).source.unusable, ContainsSubstring("'UNSET' is not set"));
    CHECK_THAT(with_dbal(two, "doctrine://gone").transports.at(0).source.unusable,
               ContainsSubstring("doctrine.dbal does not have"));
}

TEST_CASE("the application's secret signs its messages") {
    const Texts files{{".env", "DSN=x\nAPP_SECRET=stock\nOWN=own"}};
    CHECK(read_project(files).transports.at(0).signing.secrets == std::vector<std::string>{"stock"});
    Texts own = files;
    own["config/packages/framework.yaml"] = "framework: {secret: '%env(OWN)%'}";
    CHECK(read_project(own).transports.at(0).signing.secrets == std::vector<std::string>{"own"});
    CHECK(read_project(own, {{"OWN", ""}}).transports.at(0).signing.secrets.empty());
}

TEST_CASE("what cannot be read of an application is named") {
    const auto refused = [](const Texts& files, const std::string& reason) {
        CHECK_THROWS_WITH(read_project(files), ContainsSubstring(reason));
    };
    CHECK_THROWS_WITH(Config::from_project("/nowhere"), ContainsSubstring("holds bin and config"));
    refused({{"config/packages/messenger.yaml", "# nothing yet\n"}}, "gives the messenger a transport");
    refused({{"config/packages/dev/off.yaml", "framework: {messenger: false}"}}, "turned off for APP_ENV 'dev'");
    refused({{"config/packages/messenger.php", "<?php $framework->messenger()->transport('b');"}}, "debug:config");
    refused({{"config/services.yaml", "imports: [{resource: gone.yaml}]"}}, "services.yaml:1: imports: 'gone.yaml'");
    refused({{"config/services.yaml", "imports: [a.yaml]"}, {"config/a.yaml", "imports: [services.yaml]"}}, "circle");
    refused({{".env", std::string{"\xFF\xFE"
                                  "A\0=\0",
                                  6}}},
            "UTF-16");
    refused({{".env", "APP_ENV=../x"}}, "should be a word");

    const Config config = read_project({{"config/services.yaml", "imports: [{resource: '@Shop/config.yaml'}]"},
                                        {"config/packages/messenger.yml", one_transport},
                                        {"config/packages/routes.yaml", "framework: {messenger: {routing: {A: b}}}"},
                                        {"config/packages/other.yaml", "other: {broken"}},
                                       {{"DSN", "in-memory://"}});
    CHECK_THAT(config.transports.at(1).source.unusable, ContainsSubstring("'b' is not the name of a transport"));
    Config logged = config;
    const RecordingLog log;
    logged.logger = log.logger();
    CHECK_NOTHROW(Worker(Bus{logged}, {.transports = {"a"}}));
    CHECK(log.contains("'@Shop/config.yaml' is not read"));
    CHECK(log.contains("messenger.yml is not read"));

    const Texts decorated{{"config/services.yaml", "services: {Own: {decorates: messenger.default_serializer}}"}};
    CHECK_THAT(read_project(decorated).transports.at(0).source.foreign_format, ContainsSubstring("services.Own"));
}

TEST_CASE("a PHP file that only names one of the messenger's services does not count as its configuration") {
    const std::string mailer = "<?php return fn (FrameworkConfig $it) => "
                               "$it->mailer()->messageBus('messenger.bus.default')->transport('main', 'null://null');";
    CHECK(dsn_in({{"config/packages/mailer.php", mailer}}, {{"DSN", "sync://"}}) == "sync://");
}

TEST_CASE("a DSN in braces needs no quotes for its query") {
    const std::string yaml = "framework: {messenger: {transports: {a: {dsn: amqp://rabbit/?heartbeat=5&x=y?}}}}";
    CHECK(dsn_in({{"config/packages/messenger.yaml", yaml}}) == "amqp://rabbit/?heartbeat=5&x=y?");
}

TEST_CASE("an application's references and imports are bounded") {
    std::string doubling = "A=0123456789\n";
    Texts imports{{"config/services.yaml", "imports: [0.yaml]"}};
    for (int step = 0; step < 30; ++step) {
        doubling += "A=$A$A\n";
        const std::string next = std::to_string(step + 1) + ".yaml";
        imports["config/" + std::to_string(step) + ".yaml"] = "imports: [" + next + ", " + next + "]";
    }
    imports["config/30.yaml"] = "";
    CHECK_THROWS_WITH(read_project({{".env", doubling}}), ContainsSubstring("16 MiB"));
    CHECK_THROWS_WITH(read_project(imports), ContainsSubstring("2000 files"));
}
