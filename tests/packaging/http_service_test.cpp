#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"
#include "support/relay.hpp"

#include <csignal>
#include <string>

namespace consoomer::testing {

TEST_CASE("the HTTP example answers 202 only after the confirm, bills the order, and stops on SIGTERM") {
    Peer peer;
    const std::string name = peer.temporary_name("example");
    Relay relay{shared_broker().port()};
    Process service{{program("example_http_service")},
                    {.env = {{"CONSOOMER_DSN", relay.dsn(name, "queue=" + name)}, {"PORT", "0"}}}};
    REQUIRE(wait_until([&] { return service.out().ends_with('\n'); }));
    const std::string port = std::to_string(std::stoi(service.out().substr(service.out().rfind(' '))));
    const auto status_of_post = [&](const std::string& body) {
        return run_checked({"curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}", "--data", body,
                            "http://127.0.0.1:" + port + "/orders"});
    };

    CHECK(status_of_post("order 1") == "202");
    CHECK(service.wait_for_output("billed order 1"));

    relay.cut_before("basic.publish");
    CHECK(status_of_post("order 2") == "503");
    CHECK(status_of_post("order 3") == "202");
    CHECK(service.wait_for_output("billed order 3"));

    service.signal(SIGTERM);
    const ProcessResult result = service.wait();
    CHECK(result.status == 0);
    CHECK_THAT(result.out, ContainsSubstring("stopped\n"));
    CHECK(peer.message_count(name) == 0);
}

} // namespace consoomer::testing
