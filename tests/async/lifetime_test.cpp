#include "loop.hpp"

#include <asio/experimental/awaitable_operators.hpp>

namespace consoomer::testing {

namespace {

/// One operation of each kind that waits, behind a relay that passes nothing to the broker.
struct OpenOperations {
    OpenOperations(Scene& scene, AsyncTransport& transport) {
        scene.declare();
        transport.transport().send_async(Envelope{}.with(AmqpStamp{.routing_key = "none", .mandatory = false})).wait();
        REQUIRE(transport.transport().get(1ms).empty());
        scene.relay.stall(Direction::to_broker);
        transport.async_send(Envelope{"written"}, written);
        REQUIRE(wait_until([&] { return transport.metrics().unconfirmed == 1; }));
        transport.async_send(Envelope{"in line"}, in_line);
        transport.async_request(Envelope{"request"}, patience, request);
        transport.async_flush(flush);
        transport.async_setup(setup);
        transport.async_get(Duration::max(), get);
        transport.async_consume(Handler{[](const Envelope&) { return pause_for(1ms); }}, {.concurrency = 2}, consume);
    }

    [[nodiscard]] bool all(const std::function<bool(const Result&)>& holds) const {
        return holds(written) && holds(in_line) && holds(request) && holds(flush) && holds(setup) && holds(get) &&
               holds(consume);
    }

    Result written, in_line, request, flush, setup, get, consume;
};

} // namespace

TEST_CASE("every operation can be cancelled, and a send that had not been written never is") {
    Scene scene;
    Loop loop;
    AsyncTransport transport = loop.transport(scene, "max_unconfirmed=1");
    const OpenOperations open{scene, transport};

    open.in_line.cancel(asio::cancellation_type::total); // which a send cannot promise
    for (const Result* result : {&open.flush, &open.in_line, &open.request, &open.setup, &open.get}) {
        CHECK(result->calls() == 0);
        result->cancel();
        CHECK_FALSE(loop.failure<Cancelled>(*result).may_have_arrived());
    }
    open.written.cancel();
    CHECK(loop.failure<Cancelled>(open.written).may_have_arrived());
    open.consume.cancel();
    scene.relay.resume();
    loop.await(open.consume);

    loop.send(transport, "after");
    CHECK(scene.peer.drain_bodies(scene.name) == Bodies{"written", "after"});
    CHECK(open.all(&Result::is_released));
}

TEST_CASE("a close, or the destructor, ends every open operation once and blocks nothing") {
    Scene scene;
    Loop loop;
    std::optional transport{loop.transport(scene, "max_unconfirmed=1&rpc_timeout=1")};
    const OpenOperations open{scene, *transport};

    SECTION("close") {
        const Result closed;
        const Result late;
        transport->async_close(closed);
        transport->async_send(Envelope{}, late);
        loop.failure<Closed>(late);
        loop.await(closed);
    }
    SECTION("destructor") {
        transport.reset();
    }

    CHECK(loop.failure<Closed>(open.written).may_have_arrived());
    CHECK_FALSE(loop.failure<Closed>(open.in_line).may_have_arrived());
    loop.failure<Closed>(open.request);
    loop.failure<Closed>(open.setup);
    loop.failure<Closed>(open.get);
    loop.await(open.flush);
    loop.await(open.consume);
    CHECK(open.all(&Result::is_released));
    CHECK(loop.kept_ticking());
}

TEST_CASE("destroying the io_context destroys the handlers of open operations") {
    Scene scene;
    auto io = std::make_unique<asio::io_context>();
    std::optional<AsyncTransport> transport{std::in_place, io->get_executor(), scene.options("max_unconfirmed=1")};
    const OpenOperations open{scene, *transport};
    io->poll();
    scene.relay.resume();
    REQUIRE(wait_until([&] { return transport->metrics().confirmed == 4; })); // these handlers are now queued

    if (GENERATE(true, false)) {
        transport.reset();
    }
    io.reset();
    transport.reset();

    CHECK(open.all([](const Result& result) { return result.calls() == 0 && result.is_released(); }));
    CHECK(wait_until([&] { return scene.relay.open_connections() == 0; }));
    CHECK(missing({"written", "in line"}, scene.peer.drain_bodies(scene.name)) == Bodies{});
}

TEST_CASE("a transport in a suspended coroutine goes with the io_context, and no delivery is lost") {
    Scene scene;
    scene.declare();
    scene.peer.publish_numbered("", scene.name, 10);
    int suspended = 0;
    const Handler handler = [&](const Envelope& envelope) -> Coroutine {
        if (envelope.body() != "0") {
            ++suspended;
            co_await pause_for(1h);
        }
    };
    const auto serve = [&]() -> Coroutine {
        const auto executor = co_await asio::this_coro::executor;
        AsyncTransport transport{executor, scene.options()};
        co_await transport.async_consume(handler, AsyncConsumeOptions{4}, use_awaitable);
    };

    {
        Loop loop;
        asio::co_spawn(loop.io, serve(), Result{});
        loop.until([&] { return suspended == 4; });
    }

    CHECK(scene.queue_reaches(9));
}

TEST_CASE("a get that is cancelled after its message came leaves that message to the next") {
    Scene scene;
    scene.declare();
    Loop loop;
    AsyncTransport transport = loop.transport(scene, "batch_size=2");
    const Result cancelled;

    transport.async_get(patience, cancelled);
    scene.peer.publish_numbered("", scene.name, 2);
    REQUIRE(wait_until([&] { return transport.metrics().received > 0; }));
    cancelled.cancel(asio::cancellation_type::total);
    loop.failure<Cancelled>(cancelled);

    const Envelope first = loop.receive(transport);
    CHECK(first.body() == "0");
    CHECK_FALSE(first.stamp<ReceivedStamp>()->redelivered);
    CHECK(transport.ack(first));
}

TEST_CASE("gets that race a timer with || lose no message") {
    using namespace asio::experimental::awaitable_operators;
    Scene scene;
    scene.declare();
    Loop loop;
    AsyncTransport transport = loop.transport(scene, "max_unacked_messages=1");
    Bodies bodies;
    const auto race = [&]() -> Coroutine {
        const auto idle = co_await (transport.async_get(Duration::max(), use_awaitable) || pause_for(10ms));
        CHECK(idle.index() == 1);
        scene.peer.publish_numbered("", scene.name, 100);
        for (int round = 0; bodies.size() < 100; ++round) {
            const auto won =
                co_await (transport.async_get(Duration::max(), use_awaitable) || pause_for(round % 20 * 50us));
            if (won.index() == 0) {
                bodies.push_back(std::get<0>(won).at(0).body());
                transport.ack(std::get<0>(won).at(0));
            }
        }
    };
    const Result ended;

    asio::co_spawn(loop.io, race(), ended);
    loop.await(ended);

    CHECK(bodies == numbered(100));
}

} // namespace consoomer::testing
