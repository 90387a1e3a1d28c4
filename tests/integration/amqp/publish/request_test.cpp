#include "integration/amqp/fixture.hpp"

#include <algorithm>
#include <optional>

namespace consoomer::testing {

TEST_CASE_METHOD(Fixture, "request() returns the reply that a handler gives") {
    Transport server = ready();
    const Background serving = consuming(server, [&](const Envelope& request) {
        server.reply(request, Envelope{request.body() + "!", {{"ok", true}}});
    });
    Transport client{bare()};
    for (const char* word : {"ping", "pong"}) {
        const Envelope reply = client.request(Envelope{word}, patience);
        CHECK(reply.body() == word + std::string{"!"});
        CHECK(reply.headers().at("ok") == Field{true});
    }
    client.close();
    CHECK(log.count("warning") == 0);
}

TEST_CASE_METHOD(Fixture, "any client can answer a request, and be answered") {
    Transport transport = ready();
    const PendingReply pending = transport.request_async(Envelope{"question"}, patience);
    const Properties asked = peer.get(name).properties;
    CHECK_THAT(asked.reply_to.value(), ContainsSubstring("amq.rabbitmq.reply-to"));
    CHECK_FALSE(pending.ready());
    peer.publish("", *asked.reply_to, {.body = "answer", .properties = {.correlation_id = asked.correlation_id}});
    CHECK(pending.wait().body() == "answer");
    CHECK(pending.ready());
    CHECK(pending.wait().body() == "answer");

    peer.declare_queue(other);
    peer.publish(name, "", {.body = "question", .properties = {.correlation_id = "7", .reply_to = other}});
    const Envelope request = take_one(transport);
    transport.reply(request, Envelope{"answer"});
    CHECK(peer.get(other).properties.correlation_id == "7");
    CHECK(transport.ack(request));
}

TEST_CASE_METHOD(Fixture, "many open calls each get their own reply, in whatever order they are answered") {
    Transport server = ready("max_unacked_messages=300&publisher_confirms=0");
    Transport client{bare("max_unconfirmed=10")};
    std::vector<PendingReply> calls;
    for (const std::string& number : numbers(300)) {
        calls.push_back(client.request_async(Envelope{number}, patience));
    }
    std::vector<Envelope> requests = take(server, 300);
    std::ranges::reverse(requests);
    for (const Envelope& request : requests) {
        server.reply(request, Envelope{request.body()});
        server.ack(request);
    }
    Strings answers;
    for (const PendingReply& call : calls) {
        answers.push_back(call.wait().body());
    }
    CHECK(answers == numbers(300));
}

TEST_CASE_METHOD(Fixture, "a reply that comes after its timeout, or twice, is not taken for another's", "[waits]") {
    Transport server = ready();
    Transport client{bare()};
    (void)client.request_async(Envelope{"dropped"}, patience);
    const Envelope dropped = take_one(server);
    CHECK(time_of([&] { CHECK_THROWS_AS(client.request(Envelope{"slow"}, 300ms), Timeout); }) >= 300ms);
    const Envelope slow = take_one(server);

    const PendingReply pending = client.request_async(Envelope{"next"}, patience);
    const Envelope next = take_one(server);
    server.reply(dropped, Envelope{"unwanted"});
    server.reply(slow, Envelope{"late"});
    server.reply(next, Envelope{"right"});
    server.reply(next, Envelope{"again"});
    CHECK(pending.wait().body() == "right");
    CHECK_NOTHROW(client.close());
    CHECK_NOTHROW(server.reply(next, Envelope{"to a caller who has gone"}));
}

TEST_CASE_METHOD(Fixture, "a lost connection fails the open calls, which are not sent again, and new calls work") {
    Transport server{shared_broker().dsn(name, "queue=" + name)};
    server.setup();
    Transport client{bare("retry=1")};
    const PendingReply first = client.request_async(Envelope{"0"}, 1h);
    const PendingReply second = client.request_async(Envelope{"1"}, 1h);
    ack_bodies(server, 2);
    relay.cut();
    REQUIRE(wait_until([&] { return first.ready() && second.ready(); }));
    CHECK(thrown<ConnectionError>([&] { (void)first.wait(); }).may_have_arrived());
    CHECK_THROWS_AS(second.wait(), ConnectionError);

    const PendingReply third = client.request_async(Envelope{"2"}, patience);
    const Envelope request = take_one(server);
    server.reply(request, Envelope{request.body()});
    server.ack(request);
    CHECK(third.wait().body() == "2");
}

TEST_CASE_METHOD(Fixture, "a request that nobody can get fails at once, and only there") {
    Transport client{bare()};
    CHECK_THROWS_AS(client.request(keyed("nowhere"), patience), Unroutable);
    CHECK_NOTHROW(client.flush());
}

TEST_CASE_METHOD(Fixture, "a request's timeout covers connecting", "[waits]") {
    Transport client{bare("connect_timeout=60")};
    relay.stall();
    const Stopwatch watch;
    CHECK_THROWS_AS(client.request(Envelope{}, 500ms), Timeout);
    CHECK(watch.elapsed() < 500ms + watch.slack());
    relay.resume();
}

TEST_CASE_METHOD(Fixture, "an open call survives a cancelled wait, and ends with its transport") {
    std::optional<Transport> transport = ready();
    const PendingReply pending = transport->request_async(Envelope{"unanswered"}, 1h);
    std::stop_source stop;
    stop.request_stop();
    CHECK_THROWS_AS(pending.wait(stop.get_token()), Cancelled);
    CHECK_FALSE(pending.ready());

    transport.reset();
    REQUIRE(pending.ready());
    CHECK_THROWS_AS(pending.wait(), Closed);
}

TEST_CASE_METHOD(Fixture, "reply() refuses a message that is no request") {
    Transport transport = ready();
    fill(1);
    const Envelope envelope = take_one(transport);
    CHECK_THAT(thrown<InvalidArgument>([&] { transport.reply(envelope, Envelope{}); }).what(),
               ContainsSubstring("reply_to"));
    CHECK(transport.ack(envelope));
}

} // namespace consoomer::testing
