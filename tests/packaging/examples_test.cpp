#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"

#include <csignal>
#include <string>

using namespace consoomer::testing;

namespace {

ProcessOptions with_dsn(const std::string& dsn) {
    return {.env = {{"CONSOOMER_DSN", dsn}}};
}

struct Example {
    Peer peer;
    std::string name = peer.temporary_name("example");
    std::string query = "confirm_timeout=30&queue=" + name;
    std::string dsn = shared_broker().dsn(name, query);

    [[nodiscard]] std::string output_of(const char* example) const {
        return run_checked({program(example)}, with_dsn(dsn), 2min);
    }
};

} // namespace

TEST_CASE_METHOD(Example, "the consumer example handles what the publisher example sent, and stops on SIGTERM") {
    CHECK(output_of("example_publisher") == "the broker has 100 orders\n");
    CHECK(peer.message_count(name) == 100);
    peer.publish("", name, {.body = ""});
    peer.publish("", name, {.body = "the last"});

    Process consumer{{program("example_consumer")}, with_dsn(dsn)};
    REQUIRE(consumer.wait_for_output("charged the last"));
    consumer.signal(SIGTERM);
    const ProcessResult result = consumer.wait();
    CHECK(result.status == 0);
    CHECK_THAT(result.out, ContainsSubstring(R"(charged {"id":100})") && ContainsSubstring("stopped\n"));
    CHECK(peer.consumer_count(name) == 0);
    CHECK(peer.message_count(name) == 0);
}

TEST_CASE_METHOD(Example, "the example of delays and priorities") {
    CHECK(output_of("example_delays_and_priorities") == "urgent\nroutine\na second later\n");
}

TEST_CASE_METHOD(Example, "the example of several queues") {
    dsn = shared_broker().dsn(name, "confirm_timeout=30");
    CHECK_THAT(output_of("example_several_queues"), ContainsSubstring("order.us came from " + name + ".orders") &&
                                                        ContainsSubstring("refund.eu came from " + name + ".refunds"));
    peer.delete_queue(name + ".orders");
    peer.delete_queue(name + ".refunds");
}

TEST_CASE_METHOD(Example, "the TLS example logs in with a password or a certificate, and refuses plain text") {
    CHECK(run({program("example_tls")}, with_dsn(dsn)).status == 2);

    const std::string by_certificate =
        "&sasl_method=external&ssl_cert=" + certificate("client.pem") + "&ssl_key=" + certificate("client.key");
    for (const std::string& login : {std::string{}, by_certificate}) {
        dsn = shared_broker().tls_dsn(name, query + login);
        CHECK(output_of("example_tls") == "sent over TLS\n");
        CHECK(peer.get(name).body == "for your eyes only");
    }
}

TEST_CASE_METHOD(Example, "the stream example") {
    CHECK(output_of("example_stream") == "0: opened\n1: paid\n2: shipped\n1: paid\n2: shipped\n");
}

TEST_CASE_METHOD(Example, "the example of a poll loop") {
    dsn += "&max_unconfirmed=50";
    CHECK(output_of("example_poll_loop") == "1000 confirmed, 1000 received\n");
    CHECK(peer.message_count(name) == 0);
}

TEST_CASE_METHOD(Example, "the RPC example") {
    CHECK(output_of("example_rpc") == "hello, world\nhello, north\nhello, south\n");
}

TEST_CASE_METHOD(Example, "the demo leaves the queue of the DSN alone") {
    peer.declare_queue(name);
    peer.publish("", name, {.body = "real work"});

    const std::string output = output_of("example_demo");
    CHECK(output.find("received   urgent") < output.find("received   order 1"));
    CHECK_THAT(output, ContainsSubstring("received   reminder") && ContainsSubstring("All 4 messages"));
    CHECK(peer.message_count(name) == 1);
}

TEST_CASE("an example says what is wrong with its DSN") {
    const std::string example =
        GENERATE("consumer", "delays_and_priorities", "demo", "publisher", "rpc", "several_queues", "stream", "tls");
    const ProcessResult unset = run({program("example_" + example)}, {.env = {{"CONSOOMER_DSN", {}}}});
    CHECK(unset.status == 2);
    CHECK_THAT(unset.err, ContainsSubstring("CONSOOMER_DSN"));

    const ProcessResult wrong = run({program("example_" + example)}, with_dsn(shared_broker().dsn("x", "qeue=y")));
    CHECK(wrong.status == 1);
    CHECK_THAT(wrong.err, ContainsSubstring("qeue"));
}
