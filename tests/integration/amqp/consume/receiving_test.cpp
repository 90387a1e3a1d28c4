#include "integration/amqp/fixture.hpp"

#include <algorithm>
#include <optional>

namespace consoomer::testing {

namespace {

struct NumberSerializer {
    static int decode(const Envelope& envelope) {
        if (envelope.body() == "garbage") {
            throw DecodeError{"not a number"};
        }
        return std::stoi(envelope.body());
    }
};

/// Starts consuming, and waits until that many deliveries are buffered.
void buffer(Transport& transport, std::size_t count, const std::function<void()>& publish) {
    REQUIRE(transport.get(0s).empty());
    publish();
    REQUIRE(wait_until([&] { return transport.metrics().unacked == count; }));
}

} // namespace

TEST_CASE_METHOD(Fixture, "a received envelope says where it came from, and carries no stamp of its send") {
    Transport transport = ready("routing_key=eu");
    transport.send(keyed("eu").with(PriorityStamp{3}).with(DelayStamp{0ms}));
    transport.send(keyed("eu"));
    const std::vector<Envelope> envelopes = take(transport, 2);

    const ReceivedStamp& stamp = received(envelopes[0]);
    CHECK(stamp.queue == name);
    CHECK(stamp.exchange == name);
    CHECK(stamp.routing_key == "eu");
    CHECK_FALSE(stamp.redelivered);
    CHECK(stamp.delivery_count == 0);
    CHECK_FALSE(stamp.stream_offset);
    CHECK(stamp.delivery_tag != received(envelopes[1]).delivery_tag);
    CHECK(stamp.generation == received(envelopes[1]).generation);
    CHECK(envelopes[0].stamp<AmqpStamp>() == nullptr);
    CHECK(envelopes[0].stamp<DelayStamp>() == nullptr);
    CHECK(envelopes[0].stamp<PriorityStamp>() == nullptr);
    CHECK(relay.count("basic.get") == 0);
}

TEST_CASE_METHOD(Fixture, "get() waits for its timeout once, however many queues there are", "[waits]") {
    std::string query = "timeout=0.3&durable=0&queue_flags=8";
    for (const std::string& number : numbers(50)) {
        query += "&queues[]=" + name + number;
    }
    Transport transport{bare(query)};
    CHECK(transport.get(0s).empty());
    const Stopwatch watch;
    CHECK(transport.get().empty());
    CHECK(watch.elapsed() >= 300ms);
    CHECK(watch.elapsed() < 300ms + watch.slack());
    CHECK(time_of([&] { CHECK(transport.get(400ms).empty()); }) >= 400ms);
}

TEST_CASE_METHOD(Fixture, "a waiting get() ends at the first message or its stop token, not at a full batch") {
    Transport transport = ready("batch_size=10&timeout=3600");
    std::vector<Envelope> batch;
    const auto get = [&](const std::stop_token& stop) { batch = transport.get(stop); };
    Background stopped{get};
    REQUIRE(wait_until([&] { return peer.consumer_count(name) == 1; }));
    stopped.stop_and_join();
    CHECK(batch.empty());

    Background served{get};
    fill(1);
    served.join();
    CHECK(batch.size() == 1);
}

TEST_CASE_METHOD(Fixture, "get() returns at most batch_size messages, in order") {
    Transport transport = ready("batch_size=4");
    buffer(transport, 6, [&] { fill(6); });
    const std::vector<Envelope> first = transport.get();
    const std::vector<Envelope> second = transport.get(0s);
    REQUIRE(first.size() == 4);
    REQUIRE(second.size() == 2);
    CHECK(first.back().body() == "3");
    CHECK(second.front().body() == "4");
}

TEST_CASE_METHOD(Fixture, "max_unacked_messages is divided among the queues, at least one each") {
    const auto [budget, share] = GENERATE(table<std::string, std::size_t>({{"6", 3}, {"1", 1}}));
    Transport transport{bare("queues[]=" + name + "&queues[]=" + other + "&max_unacked_messages=" + budget)};
    transport.setup();
    peer.publish_numbered(name, "", 10);
    const std::vector<Envelope> held = take(transport, 2 * share);
    CHECK(transport.get().empty());
    CHECK(peer.message_count(name) == 10 - share);
    CHECK(peer.message_count(other) == 10 - share);

    transport.ack(held.front());
    CHECK(received(take_one(transport)).queue == received(held.front()).queue);
}

TEST_CASE_METHOD(Fixture, "queues are served in turn") {
    Transport transport{bare("queues[]=" + name + "&queues[]=" + other)};
    buffer(transport, 10, [&] {
        fill(5);
        peer.publish_numbered("", other, 5);
    });
    const std::vector<Envelope> all = take(transport, 10);
    for (std::size_t i = 1; i < all.size(); ++i) {
        CHECK(received(all[i]).queue != received(all[i - 1]).queue);
    }
}

TEST_CASE_METHOD(Fixture, "consumer_arguments give a consumer priority over another") {
    Transport plain = ready();
    Transport preferred = ready("consumer_arguments[x-priority]=10");
    CHECK(plain.get(0s).empty());
    buffer(preferred, 10, [&] { fill(10); });
    CHECK(plain.metrics().unacked == 0);
}

TEST_CASE_METHOD(Fixture, "ack() removes, reject() dead-letters, and requeue() delivers again") {
    Transport transport = ready(dead_letter_option());
    fill(3);
    const std::vector<Envelope> envelopes = take(transport, 3);
    CHECK(transport.ack(envelopes[0]));
    CHECK(transport.reject(envelopes[1]));
    CHECK(transport.requeue(envelopes[2]));

    const Envelope again = take_one(transport);
    CHECK(again.body() == "2");
    CHECK(received(again).redelivered);
    CHECK(received(again).delivery_count == 1);
    CHECK(peer.get(dead_letters).body == "1");
    CHECK(transport.ack(again));
    transport.close();
    CHECK(peer.message_count(name) == 0);
}

TEST_CASE_METHOD(Fixture, "a message is settled once, through any of its copies") {
    Transport transport = ready();
    fill(2);
    const Envelope envelope = take_one(transport);
    CHECK(transport.ack(envelope.with_header("seen", true)));
    CHECK_FALSE(transport.ack(envelope));
    CHECK_FALSE(transport.reject(envelope));
    CHECK_FALSE(transport.requeue(envelope));

    CHECK(ack_bodies(transport, 1) == Strings{"1"});
    CHECK(relay.count("channel.close", Direction::to_client) == 0);
}

TEST_CASE_METHOD(Fixture, "a settled envelope that is kept stays as it was, and a later one inherits nothing") {
    Transport transport = ready();
    std::vector<Envelope> kept;
    for (int number = 0; number < 60; ++number) {
        const std::string text = std::to_string(number);
        const bool plain = number % 2 == 0;
        transport.send(plain ? Envelope{text} : Envelope{text, {{"n", text}}, {.correlation_id = text}});
        transport.requeue(take_one(transport));
        const Envelope again = take_one(transport);
        CHECK(again.headers().contains("n") == !plain);
        CHECK(again.properties().correlation_id.has_value() == !plain);
        CHECK(transport.ack(again));
        if (number % 3 == 0) {
            kept.push_back(again);
        }
    }
    transport.send(Envelope{"fresh"});
    const Envelope fresh = take_one(transport);
    CHECK(received(fresh).delivery_count == 0);
    for (std::size_t i = 0; i < kept.size(); ++i) {
        CHECK(kept[i].body() == std::to_string(3 * i));
        CHECK_FALSE(transport.ack(kept[i]));
    }
    CHECK(transport.ack(fresh));
}

TEST_CASE_METHOD(Fixture, "an envelope that the transport did not deliver cannot be settled by it") {
    Transport transport = ready();
    Transport stranger = ready();
    fill(1);
    const Envelope envelope = take_one(transport);
    CHECK_THROWS_AS(stranger.ack(envelope), InvalidArgument);
    CHECK_THROWS_AS(stranger.reject(envelope), InvalidArgument);
    CHECK_THROWS_AS(transport.requeue(Envelope{"home-made"}), InvalidArgument);
    CHECK(transport.ack(envelope));
}

TEST_CASE_METHOD(Fixture, "an ack is written with no further call, even behind an unsettled message") {
    Transport transport = ready();
    fill(3);
    const std::vector<Envelope> envelopes = take(transport, 3);
    transport.ack(envelopes[1]);
    REQUIRE(wait_until([&] { return relay.count("basic.ack", Direction::to_broker) == 1; }));
    CHECK_FALSE(relay.methods("basic.ack", Direction::to_broker).at(0).multiple());
}

TEST_CASE_METHOD(Fixture, "a run of acks takes fewer frames than messages, and settles them all") {
    Transport transport = ready("max_unacked_messages=500");
    fill(500);
    for (const Envelope& envelope : take(transport, 500)) {
        transport.ack(envelope);
    }
    transport.close();
    CHECK(relay.count("basic.ack", Direction::to_broker) < 500);
    CHECK(holds_for([&] { return peer.message_count(name) == 0; }, a_while));
}

TEST_CASE_METHOD(Fixture, "a dropped envelope comes back after a pause, with a warning", "[waits]") {
    Transport transport = ready();
    fill(1);
    std::optional<Envelope> copy = take_one(transport).with_body("a copy holds it too");
    CHECK(transport.get(400ms).empty());

    const Duration pause = time_of([&] {
        copy.reset();
        CHECK(ack_bodies(transport, 1) == Strings{"0"});
    });
    CHECK(pause >= 100ms);
    CHECK(log.count("warning") == 1);
    CHECK(transport.metrics().requeued == 1);
}

TEST_CASE_METHOD(Fixture, "a delivery above max_body_bytes is rejected unread, and 0 lifts the limit") {
    const std::string dead_letter = dead_letter_option();
    Transport guarded = ready(dead_letter + "&max_body_bytes=1000");
    peer.publish(name, "", {.body = std::string(300'000, 'x')});
    peer.publish(name, "", {.body = std::string(1000, 'x')});
    CHECK(ack_bodies(guarded, 1).at(0).size() == 1000);
    CHECK(peer.get(dead_letters).body.size() == 300'000);
    CHECK(guarded.metrics().poisoned == 1);
    CHECK(log.contains("max_body_bytes"));
    guarded.close();

    Transport unguarded = ready(dead_letter + "&max_body_bytes=0");
    unguarded.send(Envelope{std::string(300'000, 'x')});
    CHECK(ack_bodies(unguarded, 1).at(0).size() == 300'000);
}

TEST_CASE_METHOD(Fixture, "get(serializer) rejects what cannot be decoded, and the batch goes on") {
    Transport transport = ready(dead_letter_option() + "&batch_size=3");
    buffer(transport, 3, [&] {
        for (const char* body : {"1", "garbage", "3"}) {
            transport.send(Envelope{body});
        }
    });
    const std::vector<Decoded<int>> batch = transport.get(NumberSerializer{});
    REQUIRE(batch.size() == 2);
    CHECK(batch[0].message == 1);
    CHECK(batch[1].message == 3);
    CHECK(transport.ack(batch[1].envelope));
    CHECK(peer.get(dead_letters).body == "garbage");
}

TEST_CASE_METHOD(Fixture, "any other exception from a serializer propagates, and the batch comes back") {
    Transport transport = ready("batch_size=2");
    buffer(transport, 2, [&] {
        transport.send(Envelope{"1"});
        transport.send(Envelope{"one"});
    });
    CHECK_THROWS_AS(transport.get(NumberSerializer{}, patience), std::invalid_argument);
    Strings bodies = ack_bodies(transport, 2);
    std::ranges::sort(bodies);
    CHECK(bodies == Strings{"1", "one"});
}

TEST_CASE_METHOD(Fixture, "a DecodeError propagates if its message can no longer be rejected") {
    Transport transport = ready();
    fill(1);
    struct ClosingSerializer {
        Transport* owner;
        [[nodiscard]] int decode(const Envelope& /*envelope*/) const {
            owner->close();
            throw DecodeError{"too late"};
        }
    };
    CHECK_THROWS_AS(transport.get(ClosingSerializer{&transport}, patience), DecodeError);
    CHECK(comes_to_hold(1));
}

TEST_CASE_METHOD(Fixture, "stop_consuming() gives back what was not handed out, and the rest can be settled") {
    Transport transport = ready();
    fill(10);
    const Envelope held = take_one(transport);
    transport.stop_consuming();
    CHECK(peer.consumer_count(name) == 0);
    CHECK(comes_to_hold(9));
    CHECK(transport.ack(held));

    CHECK(ack_bodies(transport, 9).front() == "1");
    transport.close();
    CHECK(peer.message_count(name) == 0);
}

} // namespace consoomer::testing
