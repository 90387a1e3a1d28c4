// A helper that does not do what it says would let the tests that rely on it pass for nothing.

#include "support/broker.hpp"
#include "support/catch.hpp"
#include "support/peer.hpp"
#include "support/process.hpp"
#include "support/relay.hpp"
#include "support/socket.hpp"

#include <csignal>
#include <future>

using namespace consoomer;
using namespace consoomer::testing;

TEST_CASE("a process gets its input and environment, and reports its output and end") {
    const ProcessResult result =
        run({"sh", "-c", "cat; echo $WORD >&2; exit 3"}, {.env = {{"WORD", "hi"}}, .input = "in"});
    CHECK(result.status == 3);
    CHECK(result.out == "in");
    CHECK(result.err == "hi\n");

    Process cat{{"cat"}, {.keep_input_open = true}};
    cat.write("line\n");
    CHECK(cat.wait_for_output("line"));
    CHECK_THROWS_WITH(cat.wait(10ms), ContainsSubstring("still running"));
    cat.signal(SIGTERM);
    CHECK(cat.wait().status == 128 + SIGTERM);
}

TEST_CASE("a peer carries every field type and outlives a refusal") {
    Peer peer;
    const std::string queue = peer.temporary_name();
    CHECK_FALSE(peer.queue_exists(queue));
    peer.declare_queue(queue);
    CHECK_THROWS_AS(peer.declare_queue(queue, {.arguments = {{"x-max-length", 1}}}), PeerRefused);

    const Array numbers{
        std::int8_t{-1}, std::uint8_t{2}, std::int16_t{-3}, std::uint16_t{4}, -5, 6U, std::int64_t{-7}, 1.5F, 2.5,
        Decimal{2, 314}, Timestamp{9}};
    const PeerMessage sent{
        .body = std::string(300'000, 'x'),
        .headers = {{"a", numbers}, {"b", Table{{"c", true}, {"d", Field{}}}}, {"e", Bytes{"\xff"}}, {"f", "text"}},
        .properties = {.priority = 3, .expiration = 1min, .type = "kind"}};
    peer.publish("", queue, sent);
    peer.publish_numbered("", queue, 2);
    CHECK(peer.message_count(queue) == 3);
    const PeerMessage received = peer.get(queue);
    CHECK((received.body == sent.body));
    CHECK((received.headers == sent.headers));
    CHECK((received.properties == sent.properties));
    CHECK(peer.drain_bodies(queue) == std::vector<std::string>{"0", "1"});
}

TEST_CASE("pika and a peer understand each other") {
    Peer peer;
    const std::string queue = peer.temporary_name();
    const std::string script = source_path("tests/support/peer.py");
    const std::string port = std::to_string(shared_broker().port());
    peer.declare_queue(queue);

    run_checked({"/usr/bin/python3", script, port, "publish", "", queue},
                {.input = "{'body': b'one', 'properties': {'headers': {'n': 1}}}"});
    CHECK(peer.get(queue).headers.integer("n") == 1);
    peer.publish_numbered("", queue, 2);
    CHECK_THAT(run_checked({"/usr/bin/python3", script, port, "get", queue}), ContainsSubstring("'body': b'0'"));
    CHECK(peer.drain_bodies(queue) == std::vector<std::string>{"1"});
}

TEST_CASE("a relay makes the fault that was asked for") {
    Peer direct;
    const std::string queue = direct.temporary_name();
    direct.declare_queue(queue);
    Relay relay{shared_broker().port()};
    Peer relayed{relay.port()};
    const auto publish = [&] { relayed.publish("", queue, {.body = "x"}); };
    const auto queued = [&](std::size_t count) { return [&, count] { return direct.message_count(queue) == count; }; };
    publish();
    REQUIRE(relay.methods("basic.ack", Direction::to_client).at(0).delivery_tag() == 1);
    REQUIRE(relay.count("connection.tune-ok") == 1);

    SECTION("a cut or reset ends open connections only") {
        GENERATE(true, false) ? relay.cut() : relay.reset();
        CHECK_THROWS(publish());
        publish();
        CHECK(relay.connections() == 2);
    }
    SECTION("a refusal ends with resume") {
        relay.refuse();
        CHECK_FALSE(Socket::connect(relay.port()));
        publish();
        relay.resume();
        CHECK(Socket::connect(relay.port()));
    }
    SECTION("a stall loses nothing") {
        relay.stall();
        auto sending = std::async(std::launch::async, publish);
        CHECK(holds_for(queued(1), 100ms));
        relay.resume();
        sending.get();
        CHECK(wait_until(queued(2)));
    }
    SECTION("silence in one direction hides the confirm") {
        relay.go_silent(Direction::to_client);
        auto sending = std::async(std::launch::async, publish);
        CHECK(wait_until(queued(2)));
        CHECK(sending.wait_for(100ms) == std::future_status::timeout);
        relay.cut();
        CHECK_THROWS(sending.get());
    }
    SECTION("a cut falls after the frame that was named") {
        const std::size_t before = relay.frames(Direction::to_broker);
        relay.cut_after_frames(Direction::to_broker, 2);
        CHECK_THROWS(publish());
        CHECK(relay.has_cut());
        CHECK(relay.frames(Direction::to_broker) == before + 2);
        CHECK(holds_for(queued(1), 50ms));
    }
    SECTION("a cut falls after the byte that was named") {
        const std::size_t before = relay.bytes(Direction::to_client);
        relay.cut_after_bytes(Direction::to_client, 5);
        CHECK_THROWS(publish());
        CHECK(relay.bytes(Direction::to_client) == before + 5);
    }
    SECTION("a cut takes the place of a method") {
        relay.cut_before("basic.ack");
        CHECK_THROWS(publish());
        CHECK(wait_until(queued(2)));
    }
}

TEST_CASE("each test certificate fails for its own reason") {
    const auto [name, verdict] =
        GENERATE(table<std::string, std::string>({{"server", "Verification: OK"},
                                                  {"expired", "certificate has expired"},
                                                  {"wrong-name", "ostname mismatch"},
                                                  {"stranger", "unable to get local issuer"}}));
    const TlsFront front{name, shared_broker().port()};
    const ProcessResult result =
        run({"openssl", "s_client", "-connect", "127.0.0.1:" + std::to_string(front.port()), "-servername", "localhost",
             "-verify_hostname", "localhost", "-CAfile", certificate("ca.pem")});
    CHECK_THAT(result.out + result.err, ContainsSubstring(verdict));
    CHECK(front.saw_server_name("localhost"));
}
