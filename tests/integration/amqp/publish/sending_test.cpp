#include "integration/amqp/fixture.hpp"

#include <deque>
#include <limits>
#include <optional>

namespace consoomer::testing {

TEST_CASE_METHOD(Fixture, "the routing key is the stamp's, or the one it came with, or the default") {
    Transport transport = ready("exchange_type=fanout&default_publish_routing_key=default");
    transport.send(Envelope{"plain"});
    transport.send(keyed("stamped"));
    transport.send(keyed(""));
    const std::vector<Envelope> first = take(transport, 3);
    transport.send(first[1]);
    transport.send(first[1].with(AmqpStamp{.routing_key = "changed"}));
    const std::vector<Envelope> second = take(transport, 2);

    CHECK(received(first[0]).routing_key == "default");
    CHECK(received(first[1]).routing_key == "stamped");
    CHECK(received(first[2]).routing_key.empty());
    CHECK(received(second[0]).routing_key == "stamped");
    CHECK(received(second[1]).routing_key == "changed");
}

TEST_CASE_METHOD(Fixture, "messages are persistent unless delivery_mode or the message says otherwise") {
    const auto mode_of = [&](const std::string& query, std::optional<DeliveryMode> own) {
        ready(query).send(Envelope{"", {}, {.delivery_mode = own}});
        return peer.get(name).properties.delivery_mode;
    };
    CHECK(mode_of("", {}) == DeliveryMode::persistent);
    CHECK(mode_of("", DeliveryMode::transient) == DeliveryMode::transient);
    CHECK(mode_of("delivery_mode=1", {}) == DeliveryMode::transient);
    CHECK(mode_of("delivery_mode=1", DeliveryMode::persistent) == DeliveryMode::persistent);
}

TEST_CASE_METHOD(Fixture, "each send gets a message_id of its own, unless it has one") {
    Transport transport = ready();
    const Envelope envelope{"twice"};
    transport.send(envelope);
    transport.send(envelope);
    transport.send(Envelope{"named", {}, {.message_id = "order-1"}});
    const std::string first = peer.get(name).properties.message_id.value_or("");
    CHECK(first.size() == 36);
    CHECK(peer.get(name).properties.message_id.value_or(first) != first);
    CHECK(peer.get(name).properties.message_id == "order-1");
}

TEST_CASE_METHOD(Fixture, "a priority queue hands out the highest priority first, and the stamp beats the property") {
    Transport transport = ready("queue_arguments[x-max-priority]=9");
    transport.send(Envelope{"low", {}, {.priority = 9}}.with(PriorityStamp{0}));
    transport.send(Envelope{"middle", {}, {.priority = 5}});
    transport.send(Envelope{"high"}.with(PriorityStamp{9}));
    CHECK(ack_bodies(transport, 3) == Strings{"high", "middle", "low"});
}

TEST_CASE_METHOD(Fixture, "an unroutable message fails unless mandatory is off, and the stamp beats the option") {
    Transport strict = ready();
    const auto error = thrown<Unroutable>([&] { strict.send(keyed("nowhere")); });
    CHECK_THAT(error.what(), ContainsSubstring("nowhere") && ContainsSubstring(name));
    CHECK_FALSE(error.retryable());
    CHECK_FALSE(error.may_have_arrived());
    CHECK_NOTHROW(strict.send(Envelope{}.with(AmqpStamp{.routing_key = "nowhere", .mandatory = false})));

    Transport lax = ready("mandatory=0");
    CHECK_NOTHROW(lax.send(keyed("nowhere")));
    CHECK_THROWS_AS(lax.send(Envelope{}.with(AmqpStamp{.routing_key = "nowhere", .mandatory = true})), Unroutable);
}

TEST_CASE_METHOD(Fixture, "a message for one queue skips its siblings, and keeps its first exchange and key") {
    Transport transport = ready("exchange_type=fanout");
    peer.declare_queue(other);
    peer.bind(other, name);
    transport.send(keyed("eu"));
    transport.send(take_one(transport).with(AmqpStamp{.queue = name}));
    transport.send(Envelope{"fresh"}.with(AmqpStamp{.queue = other}));

    const Envelope again = take_one(transport);
    CHECK(received(again).exchange == name);
    CHECK(received(again).routing_key == "eu");
    CHECK(again.headers().empty());
    CHECK(peer.drain_bodies(other) == Strings{"eu", "fresh"});
    CHECK_THROWS_AS(transport.send(Envelope{}.with(AmqpStamp{.queue = dead_letters})), Unroutable);
}

TEST_CASE_METHOD(Fixture, "send() waits for the confirm only with publisher_confirms or a positive confirm_timeout") {
    const auto [query, waits] =
        GENERATE(table<std::string, bool>({{"", false},
                                           {"confirm_timeout=0", false},
                                           {"confirm_timeout=30", true},
                                           {"publisher_confirms=1", true},
                                           {"publisher_confirms=0&confirm_timeout=30", false}}));
    Transport transport{bare(query)};
    if (waits) {
        CHECK_THROWS_AS(transport.send(keyed("nowhere")), Unroutable);
    } else {
        transport.send(keyed("nowhere"));
        CHECK_THROWS_AS(transport.flush(), Unroutable);
    }
    CHECK_NOTHROW(transport.flush());
}

TEST_CASE_METHOD(Fixture, "a confirm that misses confirm_timeout leaves the outcome open", "[waits]") {
    Transport transport = ready("confirm_timeout=0.3");
    // Its confirm must not be stalled too, or its timeout would end the next send early.
    (void)transport.send_async(Envelope{"warm"});
    REQUIRE(wait_until([&] { return transport.metrics().unconfirmed == 0; }));
    relay.stall(Direction::to_client);
    const Stopwatch watch;
    CHECK(thrown<Timeout>([&] { transport.send(Envelope{"stored"}); }).may_have_arrived());
    CHECK(watch.elapsed() >= 300ms);
    CHECK(watch.elapsed() < 300ms + watch.slack());
    CHECK(comes_to_hold(2));
    relay.resume();
}

TEST_CASE_METHOD(Fixture, "with max_unconfirmed in flight, a send waits write_timeout and is not written", "[waits]") {
    Transport transport = ready("publisher_confirms=0&max_unconfirmed=3&write_timeout=0.3");
    transport.send(Envelope{"0"});
    transport.flush();
    relay.stall(Direction::to_client);
    for (const char* body : {"1", "2", "3"}) {
        transport.send(Envelope{body});
    }
    CHECK(transport.metrics().unconfirmed == 3);
    CHECK(time_of([&] { CHECK_FALSE(thrown<Timeout>([&] { transport.send(Envelope{"4"}); }).may_have_arrived()); }) >=
          300ms);

    relay.resume();
    transport.flush();
    CHECK(peer.drain_bodies(name) == numbers(4));
}

TEST_CASE_METHOD(Fixture, "pipelined sends keep their order, and each has its own outcome") {
    Transport transport = ready("max_unconfirmed=50");
    std::vector<Confirmation> confirmations;
    for (const std::string& body : numbers(300)) {
        confirmations.push_back(transport.send_async(Envelope{body}));
    }
    const Confirmation unroutable = transport.send_async(keyed("nowhere"));
    for (const Confirmation& confirmation : confirmations) {
        confirmation.wait();
    }
    CHECK(confirmations.back().ready());
    CHECK_THROWS_AS(unroutable.wait(), Unroutable);
    CHECK_THROWS_AS(unroutable.wait(), Unroutable);
    CHECK_NOTHROW(transport.flush());
    CHECK(peer.drain_bodies(name) == numbers(300));
}

TEST_CASE_METHOD(Fixture, "a send is written with no further call, and its confirmation outlives the transport") {
    std::optional<Transport> transport = ready();
    transport->send(Envelope{"warm"});
    relay.stall(Direction::to_client);
    const Confirmation confirmation = transport->send_async(Envelope{"alone"});
    CHECK(comes_to_hold(2));
    CHECK_FALSE(confirmation.ready());

    relay.resume();
    transport.reset();
    CHECK(confirmation.ready());
    CHECK_NOTHROW(confirmation.wait());
}

TEST_CASE_METHOD(Fixture, "a failure that nobody waited for is logged, and thrown by its own thread's flush()") {
    Transport transport = ready("publisher_confirms=0");
    transport.send(keyed("nowhere"));
    (void)transport.send_async(keyed("nowhere"));
    transport.send(Envelope{"fine"});

    CHECK_NOTHROW(Background{[&](const auto& stop) { transport.flush(stop); }}.join());
    CHECK_THAT(thrown<Unroutable>([&] { transport.flush(); }).what(), ContainsSubstring("nowhere"));
    CHECK_NOTHROW(transport.flush());
    CHECK(wait_until([&] { return log.count("nowhere") == 2; }));
}

TEST_CASE_METHOD(Fixture, "close() throws for any thread's unreported failure, and the destructor logs it") {
    Transport transport = ready("publisher_confirms=0");
    Background{[&](const auto& stop) { transport.send(keyed("nowhere"), stop); }}.join();
    CHECK_THROWS_AS(transport.close(), Unroutable);
    CHECK_NOTHROW(transport.close());

    ready("publisher_confirms=0").send(keyed("elsewhere"));
    CHECK(log.contains("elsewhere"));
}

TEST_CASE_METHOD(Fixture, "threads that send at once each keep their order") {
    Transport transport = ready();
    std::deque<Background> senders;
    for (const std::string& sender : numbers(4)) {
        senders.emplace_back([&transport, sender](const auto& stop) {
            for (const std::string& body : numbers(25)) {
                transport.send(Envelope{body, {}, {.app_id = sender}}, stop);
            }
        });
    }
    for (Background& sender : senders) {
        sender.join();
    }
    std::vector<Strings> bodies(4);
    for (const PeerMessage& message : peer.drain(name)) {
        bodies.at(std::stoul(message.properties.app_id.value())).push_back(message.body);
    }
    CHECK(bodies == std::vector<Strings>(4, numbers(25)));
}

TEST_CASE_METHOD(Fixture, "a received envelope is sent on without what the broker added or would act on twice") {
    Transport source = ready(dead_letter_option() + "&routing_key=eu");
    peer.publish(name, "eu",
                 {.body = "b", .headers = {{"CC", Array{"copy"}}, {"own", 1}}, .properties = {.message_id = "id"}});
    source.reject(take_one(source));
    Transport dead{bare("auto_setup=0&queue=" + dead_letters)};
    const Envelope buried = take_one(dead);
    REQUIRE(buried.headers().contains("x-death"));
    peer.declare_queue(other);
    peer.bind(other, name, "copy");

    source.stop_consuming();
    source.send(buried);
    const PeerMessage again = peer.get(name);
    CHECK(again.headers == Table{{"own", 1}});
    CHECK(again.properties.message_id == "id");
    CHECK(again.routing_key == "eu");
    CHECK(peer.message_count(other) == 0);
    CHECK(dead.ack(buried));
}

TEST_CASE_METHOD(Fixture, "expiration reaches the broker, and is dropped when a received envelope is sent on") {
    Transport transport = ready(dead_letter_option());
    transport.send(Envelope{"expires", {}, {.expiration = 1ms}});
    CHECK(peer.get(dead_letters).body == "expires");

    transport.send(Envelope{"stays", {}, {.expiration = 1h, .user_id = "guest"}}.with(PriorityStamp{3}));
    const Envelope first = take_one(transport);
    CHECK(first.properties().expiration == std::chrono::milliseconds{1h});
    transport.stop_consuming();
    transport.send(first);
    const Properties again = peer.get(name).properties;
    CHECK_FALSE(again.expiration);
    CHECK(again.user_id == "guest");
    CHECK(again.priority == 3);
}

TEST_CASE_METHOD(Fixture, "a bad message is refused by name before anything is written, and the transport goes on") {
    const std::string too_long(256, 'x');
    const std::vector<std::pair<Envelope, std::string>> cases{
        {Envelope{std::string(101, 'x')}, "max_body_bytes"},
        {Envelope{}.with(AmqpStamp{.routing_key = too_long}), "routing key"},
        {keyed("\xff"), "routing key"},
        {Envelope{}.with(AmqpStamp{.queue = ""}), "queue"},
        {Envelope{}.with(PriorityStamp{256}), "priority"},
        {Envelope{}.with(PriorityStamp{-1}), "priority"},
        {Envelope{"", {{"ratio", Array{std::numeric_limits<double>::infinity()}}}}, "ratio"},
        {Envelope{"", {{"CC", "key"}}}, "CC"},
        {Envelope{"", {}, {.type = too_long}}, "type"},
        {Envelope{"", {}, {.expiration = -1ms}}, "expiration"},
        {Envelope{"", {}, {.expiration = 1s}}.with(DelayStamp{1s}), "expiration"},
        {Envelope{}.with(DelayStamp{std::chrono::milliseconds::max()}), "delay"},
        {keyed("a b").with(DelayStamp{1s}), "a b"},
        {Envelope{}.with(AmqpStamp{.routing_key = std::string(255, 'k')}).with(DelayStamp{1s}), "queue_name_pattern"}};
    Transport transport = ready("max_body_bytes=100");
    transport.send(Envelope{"0"});
    const std::size_t written = relay.frames(Direction::to_broker);

    for (const auto& each : cases) {
        CHECK_THAT(thrown<InvalidArgument>([&] { transport.send(each.first); }).what(), ContainsSubstring(each.second));
        CHECK_THROWS_AS(transport.send_async(each.first), InvalidArgument);
    }
    CHECK(relay.frames(Direction::to_broker) == written);
    transport.send(Envelope{std::string(100, 'x')});
    transport.flush();
    CHECK(peer.message_count(name) == 2);
}

TEST_CASE_METHOD(Fixture, "bad options are refused by the constructor, and a call that needs a queue says so") {
    CHECK_THROWS_AS(Transport{relay.dsn(name, "hartbeat=1")}, InvalidArgument);
    CHECK_THROWS_AS(Transport{Options{}}, InvalidArgument);

    Transport producer{bare("mandatory=0")};
    CHECK_THAT(thrown<InvalidArgument>([&] { (void)producer.get(); }).what(), ContainsSubstring("queue"));
    CHECK_THROWS_AS(producer.consume([](const Envelope&) {}), InvalidArgument);
    CHECK(relay.connections() == 0);
    producer.send(Envelope{"still usable"});
    producer.flush();
}

} // namespace consoomer::testing
