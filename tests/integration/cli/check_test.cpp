#include "fixtures.hpp"

#include <algorithm>
#include <filesystem>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// Its broker is the shared one, and its database a file.
struct ShopProject {
    explicit ShopProject(const std::string& more_transports = {}) {
        std::filesystem::create_directories(folder.path() / "config/packages");
        folder.write(".env", "SHOP_DSN=amqp://guest:guest@127.0.0.1:" + std::to_string(shared_broker().port()) +
                                 "/%2f/" + queue + "\nSHOP_DB=sqlite:///%kernel.project_dir%/shop.db\n");
        folder.write("config/packages/doctrine.yaml", "doctrine: {dbal: {url: '%env(resolve:SHOP_DB)%'}}\n");
        folder.write("config/packages/messenger.yaml", R"(
framework:
    messenger:
        failure_transport: failed
        transports:
            async: '%env(SHOP_DSN)%'
            failed: 'doctrine://default?queue_name=failed'
            broadcast: {dsn: '%env(SHOP_DSN)%', options: {queues: []}}
            cache: 'redis://:s3cret@cache/messages'
            sync: 'sync://'
)" + more_transports);
    }

    [[nodiscard]] ProcessResult run(Words words) const {
        words.insert(std::ranges::find(words, "--"), {"--project", folder.path().string()});
        return cli(words);
    }

    Peer peer;
    std::string queue = peer.temporary_name("cli");
    TempDir folder;
};

} // namespace

TEST_CASE("check with no target reports on every transport of an application") {
    const ShopProject shop;
    const ProcessResult result = shop.run({"check"});
    CHECK(result.status == 0);
    CHECK_THAT(result.out, ContainsSubstring("async      php     yes      yes   yes   127.0.0.1:") &&
                               ContainsSubstring("shop.db, table messenger_messages") &&
                               ContainsSubstring("broadcast  php     yes      yes   no") &&
                               ContainsSubstring("cache: cannot be used: ") && !ContainsSubstring("s3cret"));
    CHECK(result.err.empty());
    CHECK(shop.run({"check", "--config", "messenger.yaml"}).status == 2);
    CHECK_THAT(cli({"check", "--config", shop.folder.path().string()}).err, ContainsSubstring("--project DIR"));
}

TEST_CASE("check says of each transport what work does") {
    const ShopProject shop{R"(
            typo: {dsn: 'doctrine://default', retry_strategy: {max_retry: 1}}
            lost: {dsn: 'doctrine://default', failure_transport: gone}
            own: {dsn: 'doctrine://default', serializer: App\Own}
            looping: 'doctrine://default?queue_name=failed'
            unset: '%env(SHOP_UNSET)%'
            signed: {dsn: 'doctrine://default?queue_name=signed', sign: true}
            unsigned: {dsn: 'doctrine://default', failure_transport: signed}
)"};
    const ProcessResult all = shop.run({"check", "--json"});
    CHECK(all.status == 2);
    REQUIRE(json_size(all.out) == 12);
    for (std::size_t index = 0; index < 12; ++index) {
        const auto field = [&](const char* name) { return json_at(all.out, '/' + std::to_string(index) + '/' + name); };
        const std::string name = field("transport");
        const ProcessResult work = shop.run({"work", name, "--time-limit", "1ms", "--", "true"});
        CAPTURE(name, work.err);
        CHECK(field("work") == (index < 2 ? "true" : "false"));
        CHECK(work.status == (index < 2 ? 0 : 2));
        CHECK(shop.run({"check", name}).status == (index < 3 ? 0 : 2));
        if (index >= 2) {
            CHECK_THAT(work.err, ContainsSubstring(field("why_not_work")));
        }
    }
    CHECK(json_at(all.out, "/7/inspect") == "true");
    CHECK(json_at(all.out, "/7/send") == "false");
    CHECK_THAT(json_at(all.out, "/10/why_not_send"), ContainsSubstring("APP_SECRET"));
}

TEST_CASE("check and work give a DSN's warning once") {
    const ShopProject shop{"            odd: '%env(SHOP_DSN)%?connection_timeout=3'\n"};
    for (const Words& words : {Words{"check"}, Words{"work", "odd", "--time-limit", "1ms", "--", "true"}}) {
        const std::string remarks = shop.run(words).err;
        CHECK_THAT(remarks, ContainsSubstring("connection_timeout"));
        CHECK(remarks.find("connection_timeout") == remarks.rfind("connection_timeout"));
    }
}

TEST_CASE("no command puts a message on an application's transport whose serializer could not read it") {
    const ShopProject shop{R"(
            php: 'doctrine://default?queue_name=php'
            json: {dsn: 'doctrine://default?queue_name=json', serializer: messenger.transport.symfony_serializer}
)"};
    const auto [from, to] = GENERATE(table<std::string, std::string>({{"php", "json"}, {"json", "php"}}));
    CHECK(shop.run({"send", "php", "{}"}).status == 1);
    REQUIRE(shop.run({"send", from, "{}", "-H", "type=Ping"}).status == 0);
    const std::string backup = shop.run({"peek", from, "--json"}).out;

    for (const Words& words : {Words{"move", from, to}, Words{"failed", "retry", from, "--all", "--to", to},
                               Words{"send", to, "--json", backup}}) {
        const ProcessResult result = shop.run(words);
        CHECK(result.status == 1);
        CHECK_THAT(result.err, ContainsSubstring("Symfony would delete it"));
    }
    CHECK(shop.run({"peek", from, "--json"}).out == backup);
    CHECK(shop.run({"peek", to}).out.empty());
}

TEST_CASE("a lone file that names no serializer still serves for queues that hold anything") {
    const TempDir folder;
    const std::string table = "sqlite:///" + folder.file("app.db");
    const std::string config = folder.write("messenger.yaml", "framework: {messenger: {transports: {jobs: '" + table +
                                                                  "', failed: '" + table + "?queue_name=failed'}}}\n");
    for (const char* type : {"other=1", "type=App/Ping", "type=Ping"}) {
        const ProcessResult sent = cli({"send", "failed", "text", "-H", type, "-c", config});
        CHECK(sent.status == 0);
        CHECK_THAT(sent.err, ContainsSubstring("a Symfony worker would delete it"));
    }
    cli_ok({"send", table + "?queue_name=failed", R"({"id":7})", "-H", "type=Ping"});

    cli_ok({"failed", "retry", "failed", "--all", "--to", "jobs", "-c", config});
    CHECK(cli_ok({"consume", "jobs", "--count", "4", "-c", config}) == "text\ntext\ntext\n{\"id\":7}\n");
}
