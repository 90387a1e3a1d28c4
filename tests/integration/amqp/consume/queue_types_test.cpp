#include "integration/amqp/fixture.hpp"

#include <cstdint>

namespace consoomer::testing {

namespace {

const std::string stream = "queue_type=stream&";

std::uint64_t offset_of(const Envelope& envelope) {
    return received(envelope).stream_offset.value();
}

/// The next message, from a transport whose connection has been cut.
Envelope take_after_cut(Transport& transport) {
    try {
        return take_one(transport);
    } catch (const ConnectionError&) {
        return take_one(transport);
    }
}

} // namespace

TEST_CASE_METHOD(Fixture, "queue_type is the type that the broker makes", "[queue_types]") {
    const std::string type = GENERATE("classic", "quorum", "stream");
    const Transport transport = ready("queue_type=" + type);
    CHECK_THROWS_AS(peer.declare_queue(name, {.arguments = {{"x-queue-type", type == "quorum" ? "stream" : "quorum"}}}),
                    PeerRefused);
    CHECK_NOTHROW(peer.declare_queue(name, {.arguments = {{"x-queue-type", type}}}));
}

TEST_CASE_METHOD(Fixture, "a quorum queue counts deliveries, and a message that is sent on starts again",
                 "[queue_types]") {
    Transport transport = ready("queue_type=quorum");
    transport.send(Envelope{"counted"});
    for (std::uint64_t count = 0; count < 3; ++count) {
        const Envelope envelope = take_one(transport);
        CHECK(received(envelope).delivery_count == count);
        transport.requeue(envelope);
    }
    const Envelope worn = take_one(transport);
    transport.send(worn);
    CHECK(received(take_one(transport)).delivery_count == 0);
}

TEST_CASE_METHOD(Fixture, "a quorum queue dead-letters what is rejected or passes its delivery limit",
                 "[queue_types]") {
    Transport transport = ready(dead_letter_option() + "&queue_type=quorum&queue_arguments[x-delivery-limit]=1");
    transport.send(Envelope{"rejected"});
    transport.reject(take_one(transport));
    CHECK(peer.get(dead_letters).headers.text("x-first-death-reason") == "rejected");

    transport.send(Envelope{"worn out"});
    transport.requeue(take_one(transport));
    transport.requeue(take_one(transport));
    CHECK(peer.get(dead_letters).headers.text("x-first-death-reason") == "delivery_limit");
}

TEST_CASE_METHOD(Fixture, "a quorum queue gets a burst of settlements made just before closing", "[queue_types]") {
    constexpr std::size_t count = 400;
    const bool stopped_first = GENERATE(false, true);
    CAPTURE(stopped_first);
    Transport transport = ready("queue_type=quorum&max_unacked_messages=400");
    fill(count);
    const std::vector<Envelope> taken = take(transport, count);
    if (stopped_first) {
        transport.stop_consuming();
    }
    // The first stays unsettled, so each ack is a frame of its own, and its return shows that the channel has gone.
    const Duration settling = time_of([&] {
        for (std::size_t index = 1; index < count; ++index) {
            transport.ack(taken[index]);
        }
        transport.close();
    });

    if (stopped_first) { // only time helps then, and whether it is enough depends on the broker's disk
        CHECK(settling >= 250ms);
    } else {
        REQUIRE(wait_until([&] { return peer.message_count(name) > 0; }));
        CHECK(peer.message_count(name) == 1);
    }
}

TEST_CASE_METHOD(Fixture, "quorum queues can be counted and purged, and share a transport with other types",
                 "[queue_types]") {
    Transport transport{bare("queues[" + name + "][arguments][x-queue-type]=quorum&queues[]=" + other)};
    transport.setup();
    peer.publish_numbered(name, "", 3);
    CHECK(wait_until([&] { return transport.message_count() == 6; }));
    CHECK(transport.purge() == 6);
    peer.publish_numbered(name, "", 1);
    CHECK(ack_bodies(transport, 2) == Strings{"0", "0"});
}

TEST_CASE_METHOD(Fixture, "a stream is read from where stream_offset says", "[queue_types]") {
    Transport writer = ready(stream);
    for (const std::string& body : numbers(5)) {
        writer.send(Envelope{body}); // one at a time, so that each is a chunk of its own
    }
    const std::vector<std::pair<std::string, std::uint64_t>> starts{
        {"first", 0}, {"2", 2}, {"last", 4}, {"1h", 0}, {"2001-09-09T01:46:40Z", 0}};
    for (const auto& [start, offset] : starts) {
        INFO(start);
        Transport reader{usual(stream + "stream_offset=" + start)};
        const Envelope envelope = take_one(reader);
        CHECK(offset_of(envelope) == offset);
        CHECK(envelope.body() == std::to_string(offset));
    }
}

TEST_CASE_METHOD(Fixture, "by default a stream gives only what comes after the consumer", "[queue_types]") {
    Transport transport = ready(stream + GENERATE("", "stream_offset=next", "stream_offset=2200-01-01T00:00:00Z"));
    transport.send(Envelope{"old"});
    CHECK(transport.get().empty());
    transport.send(Envelope{"new"});
    CHECK(ack_bodies(transport, 1) == Strings{"new"});
}

TEST_CASE_METHOD(Fixture, "a publisher's x-stream-offset does not make a queue a stream", "[queue_types]") {
    Transport owner = ready();
    for (const std::string& body : numbers(3)) {
        owner.send(Envelope{body}.with_header("x-stream-offset", 7));
    }
    Transport reader{usual("auto_setup=0")};
    const Envelope first = take_one(reader);
    CHECK_FALSE(received(first).stream_offset);
    reader.requeue(first);
    reader.stop_consuming();
    CHECK(comes_to_hold(3));
    CHECK(log.contains("set queue_type=stream"));
}

TEST_CASE_METHOD(Fixture, "acks move a stream on past the prefetch, and leave its messages for others",
                 "[queue_types]") {
    Transport first = ready(stream + "stream_offset=first&max_unacked_messages=10");
    fill(300);
    CHECK(ack_bodies(first, 300) == numbers(300));
    Transport second = ready(stream + "stream_offset=first");
    CHECK(ack_bodies(second, 300) == numbers(300));
}

TEST_CASE_METHOD(Fixture, "after a cut a stream resumes at the first unacked offset", "[queue_types]") {
    Transport transport = ready(stream + "stream_offset=first");
    fill(10);
    const std::vector<Envelope> before = take(transport, 10);
    for (const std::size_t i : {0U, 1U, 2U, 4U}) {
        transport.ack(before[i]);
    }
    relay.cut();
    const Envelope resumed = take_after_cut(transport);
    CHECK(offset_of(resumed) == 3);
    CHECK(received(resumed).generation > received(before[0]).generation);
}

TEST_CASE_METHOD(Fixture, "a stream that was started at next misses nothing that came during an outage",
                 "[queue_types]") {
    Transport transport = ready(stream);
    CHECK(transport.get().empty());
    if (GENERATE(false, true)) {
        transport.send(Envelope{"before"});
        ack_bodies(transport, 1);
    }
    relay.refuse();
    relay.cut();
    peer.publish(name, "", {.body = "meanwhile"});
    relay.resume();
    CHECK(take_after_cut(transport).body() == "meanwhile");
}

TEST_CASE_METHOD(Fixture, "after stop_consuming() a stream goes on with what was not handed out", "[queue_types]") {
    Transport transport = ready(stream + "stream_offset=first");
    fill(10);
    CHECK(ack_bodies(transport, 2) == numbers(2));
    transport.stop_consuming();
    CHECK(offset_of(take_one(transport)) == 2);
}

TEST_CASE_METHOD(Fixture, "on a stream reject() moves on and purge() is refused, and the connection lives",
                 "[queue_types]") {
    Transport transport = ready(stream + "stream_offset=first&max_unacked_messages=1");
    transport.send(Envelope{"0"});
    transport.send(Envelope{"1"});
    CHECK(transport.reject(take_one(transport)));
    CHECK_THROWS_AS(transport.purge(), InvalidArgument);
    CHECK(ack_bodies(transport, 1) == Strings{"1"});
    CHECK(relay.count("connection.close") == 0);
}

TEST_CASE_METHOD(Fixture, "a stream's message is delivered again after requeue() or a failed handler",
                 "[queue_types]") {
    Transport transport = ready(stream + "stream_offset=first");
    fill(1);
    CHECK(transport.requeue(take_one(transport)));
    Journal calls;
    const Background consumer = consuming(transport, [&](const Envelope& envelope) {
        calls.add(envelope.body());
        if (calls.entries().size() == 1) {
            throw std::runtime_error{"not yet"};
        }
    });
    CHECK(calls.reaches(2));
    CHECK(relay.count("connection.close") == 0);
}

} // namespace consoomer::testing
