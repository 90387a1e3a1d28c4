#include "integration/amqp/fixture.hpp"
#include "support/random.hpp"
#include "support/socket.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <iterator>
#include <optional>

namespace consoomer::testing {

namespace {

/// A vhost, and a user who may use it as guest may. One call makes each change, since rabbitmqctl is slow to start.
struct Tenant {
    Tenant() {
        shared_broker().ctl({"eval", fmt::format(R"(N = <<"{}">>, A = <<".*">>, rabbit_vhost:add(N, N),
            rabbit_auth_backend_internal:add_user(N, <<"p/?#@:%+ w">>, N),
            [ok = rabbit_auth_backend_internal:set_permissions(U, N, A, A, A, N) || U <- [N, <<"guest">>]].)",
                                                 id)});
    }
    Tenant(const Tenant&) = delete;
    Tenant& operator=(const Tenant&) = delete;
    ~Tenant() {
        CHECK_NOTHROW(shared_broker().ctl(
            {"eval",
             fmt::format(R"(N = <<"{}">>, rabbit_vhost:delete(N, N), rabbit_auth_backend_internal:delete_user(N, N).)",
                         id)}));
    }

    const std::string id = unique_name("tenant");
};

} // namespace

TEST_CASE_METHOD(Fixture, "a transport opens nothing until it is used, then one connection for each direction") {
    const std::ptrdiff_t threads_before = thread_count();
    Transport transport{usual("mandatory=0")};
    CHECK_FALSE(transport.health().connected);
    CHECK(transport.metrics().sent == 0);
    CHECK(transport.options().topology.queue == name);
    CHECK(thread_count() <= threads_before);
    CHECK(relay.connections() == 0);

    transport.send(Envelope{"out"});
    CHECK(relay.connections() == 1);
    CHECK(transport.get().empty());
    CHECK(relay.connections() == 2);
    CHECK(relay.methods("basic.publish").at(0).connection != relay.methods("basic.consume").at(0).connection);
    CHECK(wait_until([&] { return thread_count() <= threads_before + 1; }));

    transport.close();
    CHECK(wait_until([&] { return relay.open_connections() == 0; }));
    CHECK(relay.count("connection.close", Direction::to_broker) == 2);
}

TEST_CASE_METHOD(Fixture, "connect() fails early, and declares nothing") {
    Transport transport{usual()};
    relay.refuse();
    const auto error = thrown<ConnectionError>([&] { transport.connect(); });
    CHECK(error.stage() == ConnectStage::tcp);
    CHECK(error.retryable());
    CHECK_THROWS_AS(transport.get(), ConnectionError);

    relay.resume();
    transport.connect();
    CHECK(relay.open_connections() > 0);
    CHECK_FALSE(peer.exchange_exists(name));
}

TEST_CASE("a DSN's user, password and vhost reach the broker, and a foreign user_id is not sent on", "[waits]") {
    const Tenant tenant;
    Peer guest{shared_broker().port(), tenant.id};
    Transport transport{
        fmt::format("amqp-consoomer://{0}:p%2F%3F%23@:%25+%20w@127.0.0.1:{1}/{0}/x?queue=q&confirm_timeout=30",
                    tenant.id, shared_broker().port())};
    transport.setup();
    transport.send(Envelope{"own", {}, {.user_id = tenant.id}});
    CHECK(guest.get("q").properties.user_id == tenant.id);

    guest.publish("x", "", {.body = "foreign", .properties = {.user_id = "guest"}});
    const Envelope foreign = take_one(transport);
    transport.stop_consuming();
    transport.send(foreign);
    CHECK_FALSE(guest.get("q").properties.user_id);
    CHECK(transport.ack(foreign));
}

TEST_CASE_METHOD(Fixture, "a host that is down is passed over") {
    const Socket dead = Socket::reserve_port();
    Options options = usual();
    options.connection.hosts.push_back({"127.0.0.1", dead.port()});
    for (int i = 0; i < 8; ++i) {
        CHECK_NOTHROW(Transport{options}.connect());
    }
    CHECK(relay.connections() >= 8);
}

TEST_CASE_METHOD(Fixture, "the broker is told connection_name, or else the program's name") {
    Transport{usual("connection_name=billing%20worker")}.connect();
    CHECK_THAT(relay.methods("connection.start-ok").front().arguments, ContainsSubstring("billing worker"));
    Transport{usual()}.connect();
    CHECK_THAT(relay.methods("connection.start-ok").back().arguments, ContainsSubstring("integration_tests"));
}

TEST_CASE_METHOD(Fixture, "heartbeat is what the connection agrees on, whatever the broker proposes") {
    const auto [query, seconds] =
        GENERATE(table<std::string, int>({{"", 60}, {"heartbeat=0", 0}, {"heartbeat=99", 99}}));
    Transport{usual(query)}.connect();
    CHECK(relay.methods("connection.tune-ok").at(0).arguments.ends_with(std::string{'\0', static_cast<char>(seconds)}));
}

TEST_CASE_METHOD(Fixture, "heartbeats flow while the program does nothing", "[waits]") {
    Transport transport{usual("heartbeat=1")};
    transport.connect();
    CHECK(wait_until([&] { return relay.heartbeats(Direction::to_broker) >= 2; }));
}

TEST_CASE_METHOD(Fixture, "connect_timeout and rpc_timeout end a wait for a stalled broker", "[waits]") {
    const auto check_ends = [&](const std::function<void()>& call) {
        relay.stall();
        const Stopwatch watch;
        CHECK(thrown<Error>(call).retryable());
        CHECK(watch.elapsed() >= 300ms);
        CHECK(watch.elapsed() < 300ms + watch.slack());
        relay.resume();
    };
    check_ends([&] { Transport{usual("connect_timeout=0.3")}.connect(); });

    Transport transport{usual("rpc_timeout=0.3")};
    transport.connect();
    // Or else this unanswered request, which is older, would be the one that times out.
    REQUIRE(wait_until([&] { return relay.count("channel.close-ok") == 1; }));
    check_ends([&] { transport.setup(); });
}

TEST_CASE_METHOD(Fixture, "timeouts of zero wait without limit", "[waits]") {
    Transport transport{usual("connect_timeout=0&rpc_timeout=0&write_timeout=0&confirm_timeout=0&max_unconfirmed=1")};
    const auto check_outlasts_stall = [&](const std::function<void(const std::stop_token&)>& call) {
        relay.stall();
        Background background{call};
        CHECK(holds_for([&] { return background.running(); }, a_while));
        relay.resume();
        background.join();
    };
    check_outlasts_stall([&](const auto& stop) { transport.connect(stop); });
    check_outlasts_stall([&](const auto& stop) { transport.setup(stop); });
    check_outlasts_stall([&](const auto& stop) {
        (void)transport.send_async(Envelope{"0"}, stop);
        transport.send(Envelope{"1"}, stop);
    });
    CHECK(peer.drain_bodies(name) == numbers(2));
}

TEST_CASE_METHOD(Fixture, "a stop token cancels each call that waits for the broker") {
    Transport transport = ready();
    transport.send(Envelope{"warm"});
    relay.stall();
    const Confirmation confirmation = transport.send_async(Envelope{"held"});
    const std::vector<std::function<void(const std::stop_token&)>> calls{
        [&](const auto& stop) { transport.send(Envelope{"held"}, stop); },
        [&](const auto& stop) { confirmation.wait(stop); },
        [&](const auto& stop) { transport.flush(stop); },
        [&](const auto& stop) { transport.setup(stop); },
        [&](const auto& stop) { (void)transport.check_topology(stop); },
        [&](const auto& stop) { (void)transport.message_count(stop); },
        [&](const auto& stop) { (void)transport.request(Envelope{"held"}, patience, stop); }};
    for (const auto& call : calls) {
        Background background{call};
        CHECK(holds_for([&] { return background.running(); }, 20ms));
        CHECK_THROWS_AS(background.stop_and_join(), Cancelled);
    }
    relay.resume();
    CHECK_NOTHROW(confirmation.wait());
}

TEST_CASE_METHOD(Fixture, "persistent transports share their connections, and outlive each other") {
    Options second_options = bare("persistent=1&confirm_timeout=30&queue=" + other);
    second_options.topology.exchange = other;
    std::optional<Transport> first = ready("persistent=1");
    Transport second{second_options};
    second.setup();
    first->send(Envelope{"first"});
    second.send(Envelope{"second"});
    const Envelope unsettled = take_one(*first);
    const Envelope kept = take_one(second);
    CHECK(relay.connections() == 2);
    CHECK_THROWS_AS(second.ack(unsettled), InvalidArgument);

    first.reset();
    CHECK(peer.get(name).body == "first");
    CHECK(second.ack(kept));
    second.send(Envelope{"again"});
    CHECK(ack_bodies(second, 1) == Strings{"again"});
    CHECK(relay.connections() == 2);

    second.close();
    CHECK(wait_until([&] { return relay.open_connections() == 0; }));
    CHECK(peer.message_count(other) == 0);
}

TEST_CASE_METHOD(Fixture, "transports share only if both are persistent with equal connection settings") {
    Transport first{bare("persistent=1&confirm_timeout=30&mandatory=0")};
    Transport second{bare(GENERATE("mandatory=0", "mandatory=0&persistent=1&heartbeat=30"))};
    first.send(Envelope{"1"});
    second.send(Envelope{"2"});
    second.flush();
    CHECK(relay.connections() == 2);
}

TEST_CASE_METHOD(Fixture, "a channel error of one persistent transport leaves the other alone") {
    Transport good = ready("persistent=1");
    Options missing = bare("persistent=1&auto_setup=0&confirm_timeout=30");
    missing.topology.exchange = other;
    good.send(Envelope{"0"});
    CHECK_THROWS_AS(Transport{missing}.send(Envelope{"lost"}), BrokerError);
    good.send(Envelope{"1"});
    CHECK(peer.drain_bodies(name) == numbers(2));
    CHECK(good.metrics().reconnects == 0);
}

TEST_CASE_METHOD(Fixture, "a transport can be moved with messages in flight") {
    Transport first = ready();
    first.send(Envelope{"moved"});
    const Envelope envelope = take_one(first);
    Transport second{std::move(first)};
    first = std::move(second);
    CHECK(first.ack(envelope));

    first = Transport{usual()};
    CHECK(peer.consumer_count(name) == 0);
    CHECK(peer.message_count(name) == 0);
}

TEST_CASE_METHOD(Fixture, "close() and the destructor flush sends and acks, and give back the rest") {
    std::optional<Transport> transport = ready("publisher_confirms=0&routing_key=in");
    peer.declare_queue(other);
    peer.bind(other, name);
    fill(3);
    const std::vector<Envelope> envelopes = take(*transport, 2);
    transport->ack(envelopes[1]);
    for (const std::string& body : numbers(500)) {
        transport->send(Envelope{body});
    }
    GENERATE(false, true) ? transport->close() : transport.reset();

    CHECK(peer.drain_bodies(other) == numbers(500));
    REQUIRE(comes_to_hold(2));
    CHECK(peer.drain_bodies(name) == Strings{"0", "2"});
}

TEST_CASE_METHOD(Fixture, "close() wakes waiting calls, and later ones throw Closed") {
    Transport transport = ready();
    fill(1);
    const Envelope envelope = take_one(transport);
    Background consumer = consuming(transport, [](const Envelope&) {});
    Background getter{[&](const auto& stop) { (void)transport.get(1h, stop); }};
    CHECK(holds_for([&] { return consumer.running() && getter.running(); }, a_while));

    transport.close();
    CHECK_NOTHROW(consumer.join());
    CHECK(wait_until([&] { return !getter.running(); }));
    CHECK_FALSE(transport.ack(envelope));
    CHECK_THROWS_AS(transport.send(Envelope{"late"}), Closed);
    CHECK_THROWS_AS(transport.get(), Closed);
    CHECK_THROWS_AS(transport.setup(), Closed);
    CHECK_THROWS_AS(transport.connect(), Closed);
    CHECK_THROWS_AS(transport.message_count(), Closed);
    CHECK_FALSE(transport.health().connected);
    CHECK_NOTHROW(transport.close());
}

} // namespace consoomer::testing
