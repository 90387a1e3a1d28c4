#include "support/peer.hpp"
#include "support/random.hpp"
#include "unit/messenger/rig.hpp"

#include <fmt/core.h>

#include <mutex>
#include <numeric>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// The transports "async" and "failed" on the shared broker, for any user.
struct Site {
    Site() = default;
    Site(const Site&) = delete;
    Site& operator=(const Site&) = delete;
    ~Site() {
        for (const std::string& queue : {async + ".suspect", async + ".undecodable", failed + ".undecodable"}) {
            peer.delete_queue(queue);
        }
    }

    [[nodiscard]] Config config(const RetryStrategy& strategy, const std::string& query = {},
                                const std::string& user = "guest") const {
        const auto dsn = [&](const std::string& name) {
            return fmt::format("amqp-consoomer://{0}:{0}@127.0.0.1:{1}/%2f/{2}?queue={2}&delay.queue_type=classic{3}",
                               user, shared_broker().port(), name, query);
        };
        return {.transports = {{.name = "async", .dsn = dsn(async), .retry_strategy = strategy},
                               {.name = "failed", .dsn = dsn(failed)}},
                .failure_transport = "failed"};
    }

    Peer peer;
    std::string async = peer.temporary_name("async");
    std::string failed = peer.temporary_name("failed");
};

/// A new user, whose password is its name, with no right to configure.
std::string user_who_may(const std::string& write, const std::string& read) {
    std::string user = unique_name("worker");
    shared_broker().ctl({"eval", fmt::format(R"(N = <<"{}">>, rabbit_auth_backend_internal:add_user(N, N, N),
        rabbit_auth_backend_internal:set_permissions(N, <<"/">>, <<"^$">>, <<"{}">>, <<"{}">>, N).)",
                                             user, write, read)});
    return user;
}

void fail_if_negative(const Ping& ping) {
    if (ping.id < 0) {
        always_fail(ping);
    }
}

} // namespace

TEST_CASE_METHOD(Site, "twelve failing messages with the largest headers are retried, parked and can be sent back") {
    Rig rig{config(retries(1, 20ms))};
    for (int i = 0; i < 12; ++i) {
        rig.bus.dispatch(Ping{-1}, HeaderStamp{"filler", std::string((112 * 1024) - 50, 'x')});
    }
    rig.bus.dispatch(Ping{1});
    Worker worker{rig.bus, {.transports = {"async"}, .message_limit = 25}};
    worker.on<Ping>(fail_if_negative);
    Running{worker}.wait();
    CHECK(worker.metrics().handled == 1);
    CHECK(worker.metrics().retried == 12);
    REQUIRE(peer.message_count(failed) == 12);

    const PeerMessage parked = peer.get(failed);
    CHECK(rig.bus.send_back(Envelope{parked.body, parked.headers}) == "async");
    CHECK(peer.message_count(async) == 1);
}

TEST_CASE_METHOD(Site, "a body above max_body_bytes with nowhere to be parked is rejected and counted") {
    Config settings = config({}, "&max_body_bytes=100");
    settings.failure_transport.clear();
    Rig rig{settings};
    rig.bus.setup("async");
    peer.publish("", async, {.body = std::string(1000, 'x')});
    Worker worker{rig.bus, {.transports = {"async"}, .message_limit = 1}};
    Running{worker}.wait();
    CHECK(worker.metrics().rejected == 1);
    CHECK(worker.metrics().undecodable == 1);
}

TEST_CASE_METHOD(Site, "messages that the failure transport refuses for good stay in their own side queue") {
    peer.declare_queue(failed, {.arguments = {{"x-max-priority", 5}}});
    Rig rig{config(retries(0))};
    for (int i = 0; i < 12; ++i) {
        rig.bus.dispatch(Ping{-1});
    }
    rig.bus.dispatch(Ping{1});
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>(fail_if_negative);
    const Running running{worker};
    REQUIRE(wait_until([&] { return worker.metrics().parked == 12 && worker.metrics().handled == 1; }));
    REQUIRE(peer.message_count(async + ".undecodable") == 12);
    const PeerMessage parked = peer.get(async + ".undecodable");
    CHECK_THAT(history_of(Envelope{parked.body, parked.headers}).error->message,
               ContainsSubstring("no luck") && ContainsSubstring("x-max-priority"));
}

TEST_CASE_METHOD(Site, "a message that PHP parked goes back to one queue, which must be named if there are several") {
    const std::string other = peer.temporary_name("other");
    Rig rig{{.transports = {
                 {.name = "async", .dsn = shared_broker().dsn(async, "queues[]=" + async + "&queues[]=" + other)}}}};
    const Envelope parked =
        raw_ping("{}", {{stamp_header("SentToFailureTransportStamp"), R"([{"originalReceiverName":"async"}])"}});
    CHECK_THROWS_WITH(rig.bus.send_back(parked), ContainsSubstring("name the queue") && ContainsSubstring(other));
    CHECK_THROWS_WITH(rig.bus.send_back_to(parked, "typo"), ContainsSubstring("has no queue 'typo'"));
    CHECK(rig.bus.send_back_to(parked, other) == "async");
    CHECK(peer.message_count(other) == 1);
    CHECK(peer.message_count(async) == 0);
}

TEST_CASE_METHOD(Site, "with no right to configure, a worker retries and parks once its queues are set up",
                 "[rights]") {
    const std::string query = GENERATE("&auto_setup=0", "&auto_setup=0&delay.strategy=ladder");
    const RetryStrategy strategy{.max_retries = 2, .delay = 20ms, .jitter = 0.5};
    Rig administrator{config(strategy, query)};
    administrator.bus.setup_for_worker("async");
    for (int i = 0; i < 20; ++i) {
        administrator.bus.dispatch(Ping{-1});
    }
    peer.publish("", async, {.body = "{"});

    const std::string write =
        "^(amq.default|" + async + ".delay" + (query.ends_with("ladder") ? "|" + async : "") + ")$";
    Rig rig{config(strategy, query, user_who_may(write, ".*"))};
    Worker worker{rig.bus, {.transports = {"async"}, .message_limit = 61, .crash_limit = 1}};
    worker.on<Ping>(always_fail);
    CAPTURE(query);
    Running{worker}.wait();
    INFO(rig.log.text());
    CHECK(worker.metrics().retried == 40);
    CHECK(peer.message_count(failed) == 20);
    CHECK(peer.message_count(failed + ".undecodable") == 1);
}

TEST_CASE_METHOD(Site, "with no right to write, a worker stops and says so, and loses nothing", "[rights]") {
    Rig administrator{config({})};
    administrator.bus.setup_all();
    Config settings = config(retries(1), "&auto_setup=0", user_who_may("^$", ".*"));
    SECTION("at its start, if it parks on the broker") {
        const Rig rig{settings};
        Worker worker{rig.bus, {.transports = {"async"}}};
        CHECK_THROWS_WITH(Running{worker}.wait(),
                          ContainsSubstring("'amq.default'") && ContainsSubstring("write right"));
    }
    SECTION("or once a message can go nowhere") {
        administrator.bus.dispatch(Ping{});
        settings.failure_transport.clear();
        const Rig rig{settings};
        Worker worker{rig.bus, {.transports = {"async"}}};
        worker.on<Ping>(always_fail);
        CHECK_THROWS_AS(Running{worker}.wait(), BrokerError);
        CHECK(worker.metrics().given_back == 1);
        CHECK(wait_until([&] { return peer.message_count(async) == 1; }));
    }
}

TEST_CASE_METHOD(Site, "without auto_setup, a missing suspect queue is still declared") {
    Rig rig{config({}, "&auto_setup=0")};
    rig.bus.setup_all();
    Worker worker{rig.bus, {.transports = {"async"}, .crash_limit = 1}};
    const Running running{worker};
    CHECK(wait_until(
        [&] { return peer.queue_exists(async + ".suspect") && peer.consumer_count(async + ".suspect") == 1; }));
}

TEST_CASE_METHOD(Site, "the standby of a single active consumer begins where a stopped worker ended, after it ended") {
    const std::string type = GENERATE("classic", "quorum");
    Config settings = config({});
    settings.transports[0].dsn +=
        "&queue_arguments[x-single-active-consumer]=true&queue_arguments[x-queue-type]=" + type;
    Rig first_rig{settings};
    const Rig second_rig{settings};
    constexpr int count = 30;
    for (int id = 0; id < count; ++id) {
        first_rig.bus.dispatch(Ping{id});
    }
    std::mutex mutex;
    std::vector<int> finished;
    const auto finish = [&](const Ping& ping) {
        const std::lock_guard lock{mutex};
        finished.push_back(ping.id);
    };
    Worker standby{second_rig.bus, {.transports = {"async"}}};
    standby.on<Ping>(finish);
    Worker active{first_rig.bus, {.transports = {"async"}}};
    active.on<Ping>([&](const Ping& ping, const Context& context) {
        static_cast<void>(wait_until([&] { return context.stopping.stop_requested(); }));
        static_cast<void>(holds_for([&] { return standby.metrics().handled == 0; }, 300ms));
        finish(ping);
    });
    Running first{active};
    REQUIRE(wait_until([&] { return active.metrics().in_flight == 1; }));
    Running second{standby};
    // A quorum queue may leave waiting consumers out of its count.
    REQUIRE(
        wait_until([&] { return type == "quorum" ? standby.health().connected : peer.consumer_count(async) == 2; }));
    first.stop();
    REQUIRE(wait_until([&] { return standby.metrics().handled == count - 1; }));
    second.stop();
    std::vector<int> in_order(count);
    std::iota(in_order.begin(), in_order.end(), 0);
    CHECK(finished == in_order);
}
