#include "integration/amqp/fixture.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace consoomer::testing {

TEST_CASE_METHOD(Fixture, "consume() acks on return, and stops consuming when it is stopped") {
    Transport transport = ready();
    fill(300);
    std::stop_source stop;
    Strings bodies;
    transport.consume(
        [&](const Envelope& envelope) {
            bodies.push_back(envelope.body());
            if (bodies.size() == 250) {
                stop.request_stop();
            }
        },
        stop.get_token());

    CHECK(bodies == numbers(250));
    CHECK(peer.consumer_count(name) == 0);
    CHECK(comes_to_hold(50));
    transport.close();
    CHECK(peer.message_count(name) == 50);
}

TEST_CASE_METHOD(Fixture, "consume() handles no more of a batch once it is stopped") {
    Transport transport = ready("batch_size=10");
    fill(10);
    std::stop_source stop;
    transport.consume([&](const Envelope&) { stop.request_stop(); }, stop.get_token());
    CHECK(comes_to_hold(9));
}

TEST_CASE_METHOD(Fixture, "Reject and DecodeError from a handler dead-letter the message") {
    Transport transport = ready(dead_letter_option());
    fill(2);
    const Background consumer = consuming(transport, [](const Envelope& envelope) {
        if (envelope.body() == "0") {
            throw Reject{};
        }
        throw DecodeError{"unreadable"};
    });
    CHECK(peer.get(dead_letters).body == "0");
    CHECK(peer.get(dead_letters).body == "1");
}

TEST_CASE_METHOD(Fixture, "another exception is logged, and the message comes back after growing pauses", "[waits]") {
    Transport transport = ready();
    fill(2);
    Journal handled;
    std::vector<Clock::time_point> attempts;
    Background consumer = consuming(transport, [&](const Envelope& envelope) {
        if (envelope.body() == "0") {
            attempts.push_back(Clock::now());
            if (attempts.size() == 1) {
                throw std::runtime_error{"the database is down"};
            }
            if (attempts.size() == 2) {
                throw 42; // not even a std::exception
            }
        }
        handled.add(envelope.body());
    });
    REQUIRE(handled.reaches(2));
    consumer.stop_and_join();

    CHECK(handled.entries() == Strings{"1", "0"});
    CHECK(attempts.at(1) - attempts.at(0) >= 200ms);
    CHECK(attempts.at(2) - attempts.at(1) >= 400ms);
    CHECK(log.contains("the database is down"));
}

TEST_CASE_METHOD(Fixture, "a message is acked only once what its handler sent is confirmed") {
    Transport transport = ready("publisher_confirms=0");
    peer.declare_queue(other);
    const Envelope result = Envelope{"result"}.with(AmqpStamp{.queue = other});
    transport.send(result);
    transport.flush();
    fill(1);
    const Background consumer = consuming(transport, [&](const Envelope&) {
        relay.stall(Direction::to_client);
        transport.send(result);
    });

    CHECK(comes_to_hold(2, other));
    CHECK(holds_for([&] { return relay.count("basic.ack", Direction::to_broker) == 0; }, a_while));
    relay.resume();
    CHECK(wait_until([&] { return relay.count("basic.ack", Direction::to_broker) == 1; }));
}

TEST_CASE_METHOD(Fixture, "a message is kept if what its handler sent is unroutable") {
    Transport transport = ready("publisher_confirms=0");
    fill(1);
    Journal calls;
    Background consumer = consuming(transport, [&](const Envelope& envelope) {
        if (!received(envelope).redelivered) {
            transport.send(keyed("nowhere"));
        }
        calls.add(envelope.body());
    });
    CHECK(calls.reaches(2));
    consumer.stop_and_join();
    CHECK(transport.metrics().acked == 1);
}

TEST_CASE_METHOD(Fixture, "a message is not rejected either while what its handler sent has failed") {
    Transport transport = ready("publisher_confirms=0&" + dead_letter_option());
    fill(1);
    const Background consumer = consuming(transport, [&](const Envelope& envelope) {
        if (!received(envelope).redelivered) {
            transport.send(keyed("nowhere"));
        }
        throw Reject{};
    });
    CHECK(peer.get(dead_letters).body == "0");
    CHECK(transport.metrics().requeued == 1);
}

TEST_CASE_METHOD(Fixture, "a consumer that is stopped as it starts is cancelled only after the broker has answered") {
    Transport transport = ready();
    constexpr std::size_t rounds = 30;
    for (std::size_t round = 0; round < rounds; ++round) {
        Background consumer = consuming(transport, [](const Envelope&) {});
        const auto deadline = Clock::now() + 30s;
        while (relay.count("basic.consume") == round && Clock::now() < deadline) {
        }
        consumer.stop_and_join();
    }
    REQUIRE(wait_until([&] { return relay.count("basic.cancel-ok") == rounds; }));
    int cancellable = 0;
    for (const RelayedMethod& method : relay.methods()) {
        cancellable += method.name == "basic.consume-ok" ? 1 : 0;
        cancellable -= method.name == "basic.cancel" ? 1 : 0;
        REQUIRE(cancellable >= 0);
    }
}

TEST_CASE_METHOD(Fixture, "a consume() that begins as the last one ends goes on") {
    Transport transport = ready();
    for (std::size_t round = 0; round < 30; ++round) {
        Journal handled;
        const auto handler = [&](const Envelope& envelope) { handled.add(envelope.body()); };
        Background leaves = consuming(transport, handler);
        REQUIRE(wait_until([&] { return peer.consumer_count(name) == 1; }));
        const Background stays = consuming(transport, handler);
        leaves.stop_and_join();
        fill(1);
        REQUIRE(wait_until([&] { return !handled.entries().empty() || !stays.running(); }));
        REQUIRE(stays.running());
    }
}

TEST_CASE_METHOD(Fixture, "a handler may call the transport: to count, to settle, to stop or to close") {
    Transport transport = ready(dead_letter_option());
    fill(1);
    const bool closes = GENERATE(false, true);
    std::size_t consumers = 0;
    consuming(transport, [&](const Envelope& envelope) {
        consumers = transport.queue_stats().at(0).consumers;
        transport.reject(envelope);
        closes ? transport.close() : transport.stop_consuming();
    }).join();

    CHECK(consumers == 1);
    CHECK(peer.get(dead_letters).body == "0");
    CHECK(transport.metrics().acked == 0);
}

TEST_CASE_METHOD(Fixture, "several threads consume at once, and each message is handled once") {
    Transport transport = ready();
    fill(300);
    Journal handled;
    std::atomic<int> inside = 0;
    const auto handler = [&](const Envelope& envelope) {
        if (++inside <= 3 && !wait_until([&] { return inside >= 3; })) {
            return;
        }
        handled.add(envelope.body());
    };
    Background first = consuming(transport, handler);
    Background second = consuming(transport, handler);
    Background third = consuming(transport, handler);
    REQUIRE(handled.reaches(300));
    transport.stop_consuming();
    first.join();
    second.join();
    third.join();

    Strings bodies = handled.entries();
    std::ranges::sort(bodies, {}, [](const std::string& body) { return std::stoi(body); });
    CHECK(bodies == numbers(300));
}

TEST_CASE_METHOD(Fixture, "stopping one of two consume() calls leaves the other at work") {
    Transport transport = ready();
    Journal handled;
    const auto handler = [&](const Envelope& envelope) { handled.add(envelope.body()); };
    Background leaves = consuming(transport, handler);
    const Background stays = consuming(transport, handler);
    REQUIRE(wait_until([&] { return peer.consumer_count(name) == 1; }));
    CHECK(holds_for([&] { return stays.running(); }, a_while));
    leaves.stop_and_join();

    fill(1);
    CHECK(wait_until([&] { return !handled.entries().empty() || !stays.running(); }));
    CHECK(stays.running());
}

TEST_CASE_METHOD(Fixture, "consume() waits out a broker that is down at the start, and ends on a permanent error") {
    Transport transport{usual("auto_setup=0")};
    relay.refuse();
    Background consumer = consuming(transport, [](const Envelope&) {});
    CHECK(holds_for([&] { return consumer.running(); }, a_while));
    relay.resume();
    CHECK(thrown<BrokerError>([&] { consumer.join(); }).reply_code() == 404);
}

} // namespace consoomer::testing
