#include "fixture.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <thread>

namespace consoomer::testing {

namespace {

std::string traceparent(char span) {
    return "00-0123456789abcdef0123456789abcdef-" + std::string(16, span) + "-01";
}

/// Writes "kind destination parent" when it starts, and "ok" or "failed" when it ends.
class JournalSpan : public Span {
public:
    JournalSpan(Journal& journal, const SpanStart& start)
        : journal_{&journal}, id_{start.kind == SpanKind::send ? 'b' : 'c'} {
        journal.add((start.kind == SpanKind::send ? "send " : "handle ") + std::string{start.destination} + " " +
                    (start.parent ? start.parent->traceparent : "none"));
    }
    [[nodiscard]] std::optional<TraceContext> context() const override { return TraceContext{traceparent(id_), "k=v"}; }
    void end(const std::exception_ptr& failure) noexcept override { journal_->add(failure ? "failed" : "ok"); }

private:
    Journal* journal_;
    char id_;
};

Options traced(Options options, Journal& journal) {
    options.tracer = [&journal](const SpanStart& start) { return std::make_unique<JournalSpan>(journal, start); };
    return options;
}

} // namespace

TEST_CASE_METHOD(Fixture, "events, health and metrics follow a connection that is lost and comes back") {
    Journal events;
    Options options = usual("mandatory=0");
    options.events.connected = [&](const ConnectionEvent& event) {
        events.add((event.direction == consoomer::Direction::publishing ? "publishing to " : "consuming from ") +
                   event.host + ":" + std::to_string(event.port));
    };
    options.events.lost = [&](const ConnectionEvent& event) { events.add(event.reason.empty() ? "lost?" : "lost"); };
    Transport transport{options};
    transport.send(Envelope{"before"});
    CHECK(transport.health().connected);

    relay.refuse();
    relay.cut();
    REQUIRE(events.reaches(2));
    CHECK_FALSE(transport.health().connected);
    relay.resume();
    transport.send(Envelope{"after"});
    CHECK(transport.get().empty());

    REQUIRE(events.reaches(4));
    const std::string address = "127.0.0.1:" + std::to_string(relay.port());
    CHECK(events.entries() ==
          Strings{"publishing to " + address, "lost", "publishing to " + address, "consuming from " + address});
    CHECK(transport.health().connected);
    CHECK_FALSE(transport.health().blocked);
    CHECK(transport.metrics().reconnects == 1);
}

TEST_CASE_METHOD(Fixture, "send_failed gets the envelope, and may send it again with its message_id") {
    Journal ids;
    std::optional<Transport> transport;
    Options options = usual("publisher_confirms=0");
    options.events.send_failed = [&](const Envelope& envelope, const Error& error) {
        if (dynamic_cast<const Unroutable*>(&error) != nullptr) {
            transport->send_async(envelope.with(AmqpStamp{.routing_key = ""})).wait();
            ids.add(envelope.properties().message_id.value_or("none"));
        }
    };
    transport.emplace(options).setup();
    CHECK_THROWS_AS(transport->send_async(keyed("waited for")).wait(), Unroutable);
    transport->send(keyed("not waited for"));

    const PeerMessage again = peer.get(name);
    CHECK(again.body == "not waited for");
    REQUIRE(ids.reaches(1));
    CHECK(again.properties.message_id == ids.entries().at(0));
    CHECK_THROWS_AS(transport->flush(), Unroutable);
}

TEST_CASE_METHOD(Fixture, "an event callback that blocks or throws does not hold up messages") {
    std::atomic<bool> released = false;
    Options options = usual();
    options.events.connected = [&](const ConnectionEvent&) {
        (void)wait_until([&] { return released.load(); });
        throw std::runtime_error{"a careless callback"};
    };
    Transport transport{options};
    transport.setup();
    transport.send(Envelope{"flows"});
    CHECK(ack_bodies(transport, 1) == Strings{"flows"});
    CHECK_FALSE(log.contains("a careless callback"));

    released = true;
    CHECK(wait_until([&] { return log.count("a careless callback") == 2; }));
}

TEST_CASE_METHOD(Fixture, "an event callback may close its transport") {
    Journal calls;
    std::optional<Transport> transport;
    Options options = usual();
    options.events.lost = [&](const ConnectionEvent&) {
        transport->close();
        calls.add("closed");
    };
    transport.emplace(options).connect();
    relay.cut();
    REQUIRE(calls.reaches(1));
    CHECK_THROWS_AS(transport->connect(), Closed);
}

TEST_CASE_METHOD(Fixture, "metrics count what happened to each message") {
    Transport transport = ready();
    CHECK_FALSE(transport.health().last_activity);
    const auto start = std::chrono::system_clock::now();
    for (const std::string& body : numbers(4)) {
        transport.send(Envelope{body});
    }
    CHECK_THROWS_AS(transport.send(keyed("nowhere")), Unroutable);
    CHECK_THROWS_AS(transport.send(Envelope{}.with(PriorityStamp{-1})), InvalidArgument);
    const std::vector<Envelope> envelopes = take(transport, 4);
    transport.stop_consuming();
    transport.ack(envelopes[0]);
    transport.reject(envelopes[1]);
    transport.requeue(envelopes[2]);

    const Metrics metrics = transport.metrics();
    CHECK(metrics.sent == 5);
    CHECK(metrics.confirmed == 4);
    CHECK(metrics.failed == 1);
    CHECK(metrics.unconfirmed == 0);
    CHECK(metrics.received == 4);
    CHECK(metrics.acked == 1);
    CHECK(metrics.rejected == 1);
    CHECK(metrics.requeued == 1);
    CHECK(metrics.unacked == 1);
    CHECK(metrics.retries + metrics.reconnects + metrics.poisoned == 0);
    CHECK(metrics.confirm_time.count == 4);
    CHECK(metrics.confirm_time.sum > 0s);
    CHECK(metrics.health.connected);
    CHECK((metrics.health.last_activity >= start));
}

TEST_CASE_METHOD(Fixture, "metrics time each handler") {
    Transport transport = ready();
    fill(2);
    Background consumer = consuming(transport, [](const Envelope&) { std::this_thread::sleep_for(10ms); });
    REQUIRE(wait_until([&] { return transport.metrics().acked == 2; }));
    consumer.stop_and_join();
    CHECK(transport.metrics().handler_time.count == 2);
    CHECK(transport.metrics().handler_time.sum >= 20ms);
}

TEST_CASE_METHOD(Fixture, "a valid traceparent passes from a handler's message to what it sends, through a delay too") {
    Transport transport = ready("delay.queue_type=classic");
    peer.declare_queue(other);
    const Envelope result = Envelope{"result"}.with(AmqpStamp{.queue = other});
    const Background consumer =
        consuming(transport, [&](const Envelope&) { transport.send(result.with(DelayStamp{1ms})); });

    transport.send(Envelope{"traced", {{"traceparent", traceparent('a')}, {"tracestate", "k=v"}}});
    const Table headers = peer.get(other).headers;
    CHECK(headers.text("traceparent") == traceparent('a'));
    CHECK(headers.text("tracestate") == "k=v");

    transport.send(Envelope{"untraced", {{"traceparent", "nonsense"}}});
    CHECK_FALSE(peer.get(other).headers.contains("traceparent"));
}

TEST_CASE_METHOD(Fixture, "the tracer gets a span around each handler and send, and their contexts travel") {
    Journal spans;
    Transport transport{traced(usual(), spans)};
    transport.setup();
    peer.declare_queue(other);
    peer.bind(other, name, "out");
    peer.publish(name, "", {.headers = {{"traceparent", traceparent('a')}}});
    const Background consumer = consuming(transport, [&](const Envelope&) {
        transport.send(keyed("out"));
        throw Reject{};
    });

    CHECK(peer.get(other).headers.text("traceparent") == traceparent('b'));
    REQUIRE(spans.reaches(4));
    CHECK(spans.entries() ==
          Strings{"handle " + name + " " + traceparent('a'), "send " + name + " " + traceparent('c'), "ok", "failed"});
}

TEST_CASE_METHOD(Fixture, "every kind of send has a span, which ends with its failure") {
    Journal spans;
    Transport transport{traced(usual(), spans)};
    transport.setup();
    CHECK_THROWS_AS(transport.send(keyed("nowhere")), Unroutable);
    CHECK(spans.entries() == Strings{"send " + name + " none", "failed"});

    transport.send_async(Envelope{"pipelined"}).wait();
    CHECK(peer.get(name).headers.text("traceparent") == traceparent('b'));
    const PendingReply pending = transport.request_async(Envelope{"question"}, patience);
    const Envelope request = take_one(transport);
    CHECK(request.headers().text("traceparent") == traceparent('b'));
    transport.reply(request, Envelope{"answer"});
    CHECK(pending.wait().headers().text("traceparent") == traceparent('b'));
}

} // namespace consoomer::testing
