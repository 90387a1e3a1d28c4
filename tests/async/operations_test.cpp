#include "loop.hpp"

#include <asio/bind_executor.hpp>
#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <asio/use_future.hpp>
#if ASIO_VERSION >= 102400
#include <asio/deferred.hpp>
#else
#include <asio/experimental/deferred.hpp>
namespace asio {
using experimental::deferred;
}
#endif

#include <thread>

namespace consoomer::testing {

TEST_CASE("a coroutine sets up, sends, gets, requests and closes, and the loop runs until it has") {
    Scene scene;
    asio::io_context io;
    AsyncTransport transport{io.get_executor(), scene.options()};
    Bodies bodies;
    const auto converse = [&]() -> Coroutine {
        co_await transport.async_connect(use_awaitable);
        co_await transport.async_setup(use_awaitable);
        const Result answered;
        transport.async_request(Envelope{"question"}, patience, answered);
        for (const Envelope& request : co_await transport.async_get(patience, use_awaitable)) {
            bodies.push_back(request.body());
            co_await transport.async_reply(request, Envelope{"answer"}, use_awaitable);
            transport.ack(request);
        }
        while (answered.calls() == 0) {
            const std::vector<Envelope> none = co_await transport.async_get(use_awaitable);
            CHECK(none.empty());
        }
        bodies.push_back(answered.value().at(0).body());
        co_await transport.async_send(Envelope{"later"}.with(DelayStamp{50ms}), use_awaitable);
        const std::vector<Envelope> delayed = co_await transport.async_get(patience, use_awaitable);
        bodies.push_back(delayed.at(0).body());
        transport.ack(delayed.at(0));
        co_await transport.async_close(use_awaitable);
    };
    const Result ended;

    asio::co_spawn(io, converse(), ended);
    io.run();

    REQUIRE(ended.calls() == 1);
    CHECK_NOTHROW(ended.value());
    CHECK(bodies == Bodies{"question", "answer", "later"});
    CHECK(scene.peer.message_count(scene.name) == 0);
}

TEST_CASE("errors go to the handler, never from within the call, and a deferred send begins when it is called") {
    Scene scene;
    scene.declare();
    Loop loop;
    AsyncTransport transport = loop.transport(scene);
    const Result invalid;
    const Result unroutable;
    const Result unanswered;
    const Result deferred;

    auto later = transport.async_send(Envelope{"second"}, asio::deferred);
    transport.async_send(Envelope{}.with(PriorityStamp{999}), invalid);
    transport.async_send(Envelope{}.with(AmqpStamp{.routing_key = "nowhere"}), unroutable);
    transport.async_request(Envelope{"first"}, 200ms, unanswered);
    std::move(later)(deferred);

    CHECK(invalid.calls() == 0);
    loop.failure<InvalidArgument>(invalid);
    loop.failure<Unroutable>(unroutable);
    loop.failure<Timeout>(unanswered);
    loop.await(deferred);
    CHECK(scene.peer.drain_bodies(scene.name).back() == "second");
}

TEST_CASE("sends far beyond the window leave in order, and a flush fails for a detached one") {
    Scene scene;
    scene.declare();
    Loop loop;
    AsyncTransport transport = loop.transport(scene, "max_unconfirmed=20");
    const auto flush = [&] {
        const Result flushed;
        transport.async_flush(flushed);
        loop.until([&] {
            if (transport.metrics().unconfirmed > 20) {
                FAIL("the window has overflowed");
            }
            return flushed.calls() > 0;
        });
        (void)flushed.value();
    };

    for (const std::string& body : numbered(500)) {
        transport.async_send(Envelope{body}, asio::detached);
    }
    flush();
    CHECK(scene.peer.drain_bodies(scene.name) == numbered(500));

    transport.async_send(Envelope{}.with(AmqpStamp{.routing_key = "nowhere"}), asio::detached);
    CHECK_THROWS_AS(flush(), Unroutable);
    transport.async_send(Envelope{}.with(PriorityStamp{999}), asio::detached);
    CHECK_THROWS_AS(flush(), InvalidArgument);
    CHECK_NOTHROW(flush());
}

TEST_CASE("async_consume runs as many handlers as it may, and no more") {
    Scene scene;
    scene.declare();
    scene.peer.publish_numbered("", scene.name, 60);
    Loop loop;
    AsyncTransport transport = loop.transport(scene);
    int running = 0;
    int most = 0;
    Bodies handled;
    const Handler handler = [&](const Envelope& envelope) -> Coroutine {
        most = std::max(most, ++running);
        do {
            co_await pause_for(1ms);
        } while (most < 20);
        --running;
        handled.push_back(envelope.body());
    };
    const Result ended;

    transport.async_consume(handler, {.concurrency = 20}, ended);
    loop.until([&] { return handled.size() == 60; });
    ended.cancel();
    loop.await(ended);

    CHECK(most == 20);
    CHECK(missing(numbered(60), handled) == Bodies{});
    CHECK(transport.metrics().acked == 60);
    CHECK(wait_until([&] { return scene.peer.consumer_count(scene.name) == 0; }));
}

TEST_CASE("async_consume settles by the rules of consume(), and passes the trace on") {
    Scene scene;
    scene.declare();
    const std::string onward = scene.peer.temporary_name();
    scene.peer.declare_queue(onward);
    const std::string trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    Loop loop;
    AsyncTransport transport = loop.transport(scene);
    std::map<std::string, int> calls;
    const Handler handler = [&](const Envelope& envelope) -> Coroutine {
        const bool first = ++calls[envelope.body()] == 1;
        co_await pause_for(1ms);
        if (envelope.body() == "reject") {
            throw Reject{};
        }
        if (envelope.body() == "throw" && first) {
            throw std::runtime_error{"not yet"};
        }
        if (envelope.body() == "forward") {
            transport.async_send(Envelope{}.with(AmqpStamp{.queue = first ? "missing" : onward}), asio::detached);
        }
    };
    scene.put("reject");
    scene.put("throw");
    scene.peer.publish("", scene.name, {.body = "forward", .headers = {{"traceparent", trace}}});
    const Result ended;
    const Result stopped;

    transport.async_consume(handler, {.concurrency = 3}, ended);
    loop.until([&] { return transport.metrics().acked == 2; });
    transport.async_stop_consuming(stopped);
    loop.await(stopped);
    loop.await(ended);

    CHECK(calls == std::map<std::string, int>{{"forward", 2}, {"reject", 1}, {"throw", 2}});
    CHECK(transport.metrics().rejected == 1);
    CHECK(scene.peer.get(onward).headers.text("traceparent") == trace);
    CHECK(wait_until([&] { return scene.log.contains("a message that the handler sent has failed"); }));
}

TEST_CASE("a handler that never waits leaves the executor its turns, and none starts after a stop") {
    Scene scene;
    scene.declare();
    scene.peer.publish_numbered("", scene.name, 100);
    Loop loop;
    AsyncTransport transport = loop.transport(scene);
    Bodies handled;
    std::size_t handled_before_other_work = 0;
    const Result stopped;
    const Handler handler = [&](const Envelope& envelope) -> Coroutine {
        handled.push_back(envelope.body());
        if (handled.size() == 1) {
            asio::post(loop.io, [&] { handled_before_other_work = handled.size(); });
            CHECK(wait_until([&] { return transport.metrics().unacked == 100; }));
            CHECK(holds_for([&] { return handled_before_other_work == 0; }, 1ms));
        } else if (handled.size() == 50) {
            transport.async_stop_consuming(stopped);
        }
        co_return;
    };
    const Result ended;

    transport.async_consume(handler, ended);
    loop.await(ended);
    loop.await(stopped);

    CHECK(handled_before_other_work == 1);
    CHECK(handled == numbered(50));
    CHECK(scene.queue_reaches(50));
}

TEST_CASE("health shows how long a coroutine handler has run") {
    Scene scene;
    scene.declare();
    scene.put("slow");
    Loop loop;
    AsyncTransport transport = loop.transport(scene);
    bool released = false;
    const Handler handler = [&](const Envelope&) -> Coroutine {
        while (!released) {
            co_await pause_for(1ms);
        }
    };

    transport.async_consume(handler, Result{});
    loop.until([&] { return transport.health().longest_handler > 20ms; });
    released = true;
    loop.until([&] { return transport.metrics().acked == 1; });

    CHECK(transport.health().longest_handler == 0ms);
}

TEST_CASE("four threads run coroutines, futures and a strand on one transport") {
    constexpr std::size_t each = 50;
    Scene scene;
    scene.declare();
    asio::io_context io;
    const asio::any_io_executor strand = asio::make_strand(io);
    AsyncTransport transport{io.get_executor(), scene.options("max_unconfirmed=5")};
    Journal<std::string> handled;
    std::size_t confirmed = 0; // under no lock but the strand's
    const Handler handler = [&](const Envelope& envelope) -> Coroutine {
        co_await pause_for(100us);
        handled.add(envelope.body());
    };
    const auto produce = [&](std::size_t first) -> Coroutine {
        for (std::size_t number = first; number < first + each; ++number) {
            const Envelope envelope{std::to_string(number)};
            co_await transport.async_send(envelope, use_awaitable);
            ++confirmed;
        }
    };
    std::future<void> consuming = transport.async_consume(handler, {.concurrency = 16}, asio::use_future);
    std::vector<Result> producers(8);
    for (std::size_t index = 0; index < producers.size(); ++index) {
        asio::co_spawn(strand, produce(index * each), producers[index]);
    }
    std::vector<std::jthread> threads(4);
    std::ranges::generate(threads, [&] { return std::jthread{[&] { io.run(); }}; });

    CHECK(handled.reaches(8 * each));
    CHECK_NOTHROW(transport.async_flush(asio::use_future).get());
    CHECK_NOTHROW(transport.async_stop_consuming(asio::use_future).get());
    CHECK_NOTHROW(consuming.get());
    threads.clear();

    CHECK(confirmed == 8 * each);
    CHECK(missing(numbered(8 * each), handled.all()) == Bodies{});
    CHECK(transport.metrics().acked == 8 * each);
}

} // namespace consoomer::testing
