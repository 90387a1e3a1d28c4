#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"
#include "support/random.hpp"

#include <csignal>

using namespace consoomer::testing;

TEST_CASE("the worker example handles a message, parks a hopeless one, and ends on SIGTERM") {
    Peer peer;
    const std::string dsn = "amqp://guest:guest@127.0.0.1:" + std::to_string(shared_broker().port()) + "/%2f";
    const std::string prefix = unique_name("example");
    const ProcessOptions options{.env = {{"MESSENGER_TRANSPORT_DSN", dsn}, {"QUEUE_PREFIX", prefix}}};
    const std::string example = program("example_worker");
    const std::string config = source_path("examples/worker/messenger.yaml");

    run_checked({example, config, "nobody", "ada@example.org"}, options);
    Process worker{{example, config}, options};
    CHECK(worker.wait_for_output("welcome, ada@example.org"));
    CHECK(worker.wait_for_output("not a mail address: nobody"));
    worker.signal(SIGTERM);
    CHECK(worker.wait().status == 0);
    CHECK(peer.get(prefix + ".failed").body == R"({"address":"nobody"})");

    for (const std::string& name : {prefix + ".mail", prefix + ".failed"}) {
        peer.delete_queue(name);
        peer.delete_exchange(name);
    }
}
