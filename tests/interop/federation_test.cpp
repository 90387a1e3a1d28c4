#include "symfony.hpp"

namespace consoomer::testing {
namespace {

TEST_CASE("The federation example takes each message along its road") {
    const std::optional<std::string> database_url =
        GENERATE(false, true) ? std::optional{shared_postgres().url() + "?serverVersion=15&charset=utf8"}
                              : std::nullopt;
    const std::string broker = "amqp://guest:guest@127.0.0.1:" + std::to_string(shared_broker().port()) + "/%2f";
    const ProcessResult result =
        run({program("example_federation")},
            {.env = {{"MESSENGER_TRANSPORT_DSN", broker}, {"DATABASE_URL", database_url}}}, 90s);
    CAPTURE(result.out, result.err);
    CHECK(result.status == 0);
    CHECK_THAT(result.out, ContainsSubstring(database_url ? "postgresql://" : "sqlite://"));
    for (const char* line :
         {"receive  accepted", "resolve  fetched", "inbox    stored note/1", "inbox    stored note/2",
          "deliver  delivered post/1 to https://a.example", "deliver  delivered post/1 to https://flaky.example",
          "async    indexed", "old      imported", "moved to failed", "moved to dead", "https://down.example"}) {
        CHECK_THAT(result.out, ContainsSubstring(line));
    }
}

} // namespace
} // namespace consoomer::testing
