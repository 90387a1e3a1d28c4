#include "fixtures.hpp"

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
        words.insert(words.begin() + 1, {"--project", folder.path().string()});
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
)"};
    const ProcessResult all = shop.run({"check", "--json"});
    CHECK(all.status == 2);
    REQUIRE(json_size(all.out) == 10);
    for (std::size_t index = 0; index < 10; ++index) {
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
}
