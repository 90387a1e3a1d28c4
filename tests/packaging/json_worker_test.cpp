#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"

#include <csignal>
#include <string>

using namespace consoomer::testing;

TEST_CASE("the JSON worker example bills an order, parks what it cannot, and ends on SIGTERM") {
    Peer peer;
    const std::string name = peer.temporary_name("example");
    const std::string dsn = shared_broker().dsn(name, "exchange_type=topic&binding_keys[]=order.*&queue=" + name);
    Process worker{{program("example_json_worker")}, {.env = {{"CONSOOMER_DSN", dsn}}}};
    REQUIRE(wait_until([&] { return peer.queue_exists(name) && peer.consumer_count(name) == 1; }));

    for (const char* body : {"no JSON", R"({"id":1,"cents":0})", R"({"id":2,"cents":250})"}) {
        peer.publish(name, "order.created", {.body = body});
    }
    CHECK(worker.wait_for_output("billed order 2"));
    const auto parked_in = [&peer](const std::string& queue) {
        REQUIRE(wait_until([&] { return peer.queue_exists(queue); }));
        return peer.get(queue).body;
    };
    CHECK(parked_in(name + ".failed") == R"({"id":1,"cents":0})");
    CHECK(parked_in(name + ".failed.undecodable") == "no JSON");
    worker.signal(SIGTERM);
    const ProcessResult result = worker.wait();

    CHECK(result.status == 0);
    CHECK(result.out == "billed order 2\n");
    CHECK_THAT(result.err, !ContainsSubstring("PHP") && !ContainsSubstring("Symfony"));
    peer.delete_queue(name + ".failed");
    peer.delete_queue(name + ".failed.undecodable");
}
