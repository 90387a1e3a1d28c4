#include "loop.hpp"

#include "support/random.hpp"
#include "support/socket.hpp"

namespace consoomer::testing {

namespace {

/// Sets up, sends, receives and closes across one cut. Without `retry` one operation may fail, and with it none.
void converse_across_cut(Scene& scene, bool retry) {
    Loop loop;
    AsyncTransport transport = loop.transport(scene, retry ? "retry=1&retry_delay=1000" : "retry=0");
    int failures_allowed = retry ? 0 : 1;
    const auto insist = [&](const std::function<void(const Result&)>& begin) {
        for (;;) {
            const Result result;
            begin(result);
            std::vector<Envelope> messages;
            const std::optional<Error> failure = failure_of([&] { messages = loop.await(result); });
            if (!failure) {
                return messages;
            }
            INFO(failure->what());
            REQUIRE(failure->retryable());
            REQUIRE(failures_allowed-- > 0);
        }
    };

    insist([&](const Result& done) { transport.async_setup(done); });
    insist([&](const Result& done) { transport.async_send(Envelope{"kept"}, done); });
    const std::vector<Envelope> unsettled = insist([&](const Result& done) { transport.async_get(patience, done); });
    insist([&](const Result& done) { transport.async_close(done); });

    CHECK(unsettled.size() == 1);
    CHECK(scene.peer.get(scene.name).body == "kept");
    const Metrics metrics = transport.metrics();
    CHECK(metrics.confirmed == 1);
    CHECK(metrics.sent == metrics.confirmed + metrics.failed);
}

} // namespace

TEST_CASE("asynchronous operations recover from a cut after any frame, or fail cleanly", "[sweep]") {
    const bool retry = GENERATE(false, true);
    const bool outbound = GENERATE(true, false);

    std::size_t frame = 1;
    for (;; ++frame) {
        CAPTURE(retry, outbound, frame);
        Scene scene;
        scene.relay.cut_after_frames(outbound ? Direction::to_broker : Direction::to_client, frame);
        converse_across_cut(scene, retry);
        if (!scene.relay.has_cut()) {
            break;
        }
    }
    CHECK(frame > 15);
}

TEST_CASE("the loop ticks through a silent port and a stuck name lookup, and each operation ends by its deadline") {
    const Socket silent = Socket::listen();
    const std::string host = GENERATE(true, false) ? "stuck.invalid" : "127.0.0.1:" + std::to_string(silent.port());
    const RecordingLog log;
    Loop loop;
    AsyncTransport transport{
        loop.io.get_executor(),
        parse_dsn("amqp-consoomer://" + host + "/%2f/orders?queue=q&connect_timeout=1", {.logger = log.logger()})};
    const std::vector<Result> results(5);
    const Stopwatch watch;

    transport.async_connect(results[0]);
    transport.async_setup(results[1]);
    transport.async_send(Envelope{}, results[2]);
    transport.async_get(results[3]);
    transport.async_request(Envelope{}, patience, results[4]);

    for (const Result& result : results) {
        CHECK(loop.failure<ConnectionError>(result).retryable());
    }
    CHECK(watch.elapsed() < 1s + watch.slack());
    CHECK(loop.kept_ticking());
}

TEST_CASE("a producer that outruns the broker is held back, and then refused, while the loop ticks") {
    Scene scene;
    scene.declare();
    Loop loop;
    AsyncTransport transport = loop.transport(scene, "max_unconfirmed=1&write_timeout=1");
    loop.send(transport, "first");
    scene.relay.stall();
    const Envelope mebibyte{std::string(std::size_t{1} << 20U, 'x')};
    const std::vector<Result> sends(300);
    const Stopwatch watch;

    for (const Result& sent : sends) {
        transport.async_send(mebibyte, sent);
    }

    CHECK_THAT(loop.failure<Timeout>(sends.back()).what(), ContainsSubstring("256 MiB"));
    const auto waited = loop.failure<Timeout>(sends[200]);
    CHECK_THAT(waited.what(), ContainsSubstring("write_timeout=1"));
    CHECK_FALSE(waited.may_have_arrived());
    CHECK(watch.elapsed() >= 1s);
    CHECK(watch.elapsed() < 1s + watch.slack());
    loop.failure<Timeout>(sends[250]);
    CHECK(loop.kept_ticking());

    loop.until([&] { return transport.metrics().unconfirmed == 1 && sends[255].calls() == 1; });
    scene.relay.resume();
    loop.await(sends.front());
    CHECK(scene.peer.message_count(scene.name) == 2);
}

TEST_CASE("an ack from before a cut is withheld, and the next get has the message again") {
    Scene scene;
    scene.declare();
    scene.put("order");
    Loop loop;
    AsyncTransport transport = loop.transport(scene);
    const Envelope stale = loop.receive(transport);

    scene.relay.cut();
    REQUIRE(scene.lost.reaches(1));
    const Envelope again = loop.receive(transport);

    CHECK_FALSE(transport.ack(stale));
    CHECK(again.stamp<ReceivedStamp>()->redelivered);
    CHECK(transport.ack(again));
}

TEST_CASE("an outage fails a get after its retries, and only a permanent error ends async_consume") {
    Scene scene;
    Loop loop;
    AsyncTransport transport = loop.transport(scene, "auto_setup=0&retry=1&retry_delay=1000");
    const Result got;
    const Result ended;
    scene.relay.refuse();

    transport.async_get(got);
    loop.failure<RetryExhausted>(got);
    transport.async_consume(Handler{[](const Envelope&) { return pause_for(1ms); }}, {.concurrency = 10}, ended);
    loop.until([&] { return scene.log.contains("will keep trying"); });
    CHECK(ended.calls() == 0);
    scene.relay.resume();

    CHECK(loop.failure<BrokerError>(ended).reply_code() == 404);
}

TEST_CASE("the loop ticks through a memory alarm and a restart, and nothing confirmed is lost", "[sick_broker]") {
    const PrivateBroker broker;
    const std::string name = unique_name("async");
    const RecordingLog log;
    Loop loop;
    AsyncTransport transport{
        loop.io.get_executor(),
        parse_dsn(broker.dsn(name, "confirm_timeout=2&write_timeout=2&queue=" + name), {.logger = log.logger()})};
    Bodies confirmed;
    Bodies handled;
    std::string failures;
    bool sending = true;
    const Handler handler = [&](const Envelope& envelope) -> Coroutine {
        handled.push_back(envelope.body());
        co_return;
    };
    const auto produce = [&]() -> Coroutine {
        co_await transport.async_setup(use_awaitable);
        std::size_t number = 0;
        while (sending) {
            const Envelope envelope{std::to_string(number++)};
            try {
                co_await transport.async_send(envelope, use_awaitable);
                confirmed.push_back(envelope.body());
            } catch (const Error& error) {
                CHECK(error.retryable());
                failures += error.what();
            }
            co_await pause_for(20ms);
        }
    };
    const auto await_traffic = [&] {
        loop.until([&, before = confirmed.size()] { return confirmed.size() > before + 5; });
    };
    const Result produced;
    const Result consumed;
    asio::co_spawn(loop.io, produce(), produced);
    transport.async_consume(handler, {.concurrency = 10}, consumed);
    await_traffic();

    loop.beside([&] { broker.raise_memory_alarm(); });
    loop.until([&] { return failures.find("memory") != std::string::npos; });
    loop.beside([&] { broker.clear_memory_alarm(); });
    await_traffic();
    loop.beside([&] {
        broker.kill();
        broker.start();
    });
    await_traffic();

    sending = false;
    loop.await(produced);
    loop.until([&] { return missing(confirmed, handled).empty(); });
    CHECK(consumed.calls() == 0);
    CHECK(transport.metrics().reconnects >= 2);
    CHECK(loop.kept_ticking());
}

} // namespace consoomer::testing
