#include "integration/amqp/fixture.hpp"

namespace consoomer::testing {

TEST_CASE_METHOD(Fixture, "setup() declares a durable direct exchange and a durable queue, and can be repeated") {
    Transport transport = ready();
    transport.setup();

    CHECK_THROWS_AS(peer.declare_exchange(name, {.durable = false}), PeerRefused);
    CHECK_THROWS_AS(peer.declare_queue(name, {.durable = false}), PeerRefused);
    CHECK_NOTHROW(peer.declare_exchange(name));
    CHECK_NOTHROW(peer.declare_queue(name));
    peer.publish(name, "", {.body = "bound"});
    CHECK(peer.get(name).body == "bound");
    CHECK(peer.consumer_count(name) == 0);
}

TEST_CASE_METHOD(Fixture, "durable=0 makes the exchange and the queue transient, unless their flags say otherwise") {
    const bool flagged = GENERATE(false, true);
    const Transport transport = ready(flagged ? "durable=0&exchange_flags=2&queue_flags=2" : "durable=0");
    CHECK_THROWS_AS(peer.declare_exchange(name, {.durable = !flagged}), PeerRefused);
    CHECK_THROWS_AS(peer.declare_queue(name, {.durable = !flagged}), PeerRefused);
}

TEST_CASE_METHOD(Fixture, "routing_key binds the queue and never affects publishing") {
    Transport transport = ready("routing_key=eu");
    CHECK_THROWS_AS(transport.send(Envelope{"no key"}), Unroutable);
    transport.send(keyed("eu"));
    CHECK(peer.drain_bodies(name) == Strings{"eu"});
}

TEST_CASE_METHOD(Fixture, "exchange_type and binding_keys decide what reaches the queue") {
    const auto [type, expected] = GENERATE(table<std::string, Strings>(
        {{"direct", {"us"}}, {"topic", {"us", "eu.paris"}}, {"fanout", {"us", "eu.paris", "asia"}}}));
    Transport transport =
        ready("mandatory=0&routing_key=asia&binding_keys[]=us&binding_keys[]=eu.#&exchange_type=" + type);
    for (const char* key : {"us", "eu.paris", "asia"}) {
        transport.send(keyed(key));
    }
    CHECK(peer.drain_bodies(name) == expected);
}

TEST_CASE_METHOD(Fixture, "a headers exchange matches binding_arguments, with their types") {
    Transport transport = ready("exchange_type=headers&binding_arguments[x-match]=all&binding_arguments[tier]=2"
                                "&binding_arguments[paid]=true");
    transport.send(Envelope{"match", {{"tier", 2}, {"paid", true}}});
    CHECK_THROWS_AS(transport.send(Envelope{"text", {{"tier", "2"}, {"paid", true}}}), Unroutable);
    CHECK(peer.drain_bodies(name) == Strings{"match"});
}

TEST_CASE_METHOD(Fixture, "an exchange type whose plugin is missing gets the broker's refusal, for good") {
    const auto error = thrown<Error>([&] { (void)ready("exchange_type=x-no-such-plugin"); });
    CHECK_THAT(error.what(), ContainsSubstring("x-no-such-plugin"));
    CHECK_FALSE(error.retryable());
}

TEST_CASE_METHOD(Fixture, "exchange_arguments can name an alternate exchange") {
    (void)dead_letter_option();
    ready("exchange_arguments[alternate-exchange]=" + dead_letters).send(keyed("stray"));
    CHECK(peer.get(dead_letters).body == "stray");
}

TEST_CASE_METHOD(Fixture, "queue_arguments reach the broker as integers") {
    Transport transport = ready("queue_arguments[x-max-length]=2");
    for (const std::string& body : numbers(3)) {
        transport.send(Envelope{body});
    }
    CHECK(peer.drain_bodies(name) == Strings{"1", "2"});
}

TEST_CASE_METHOD(Fixture, "passive flags create nothing, and accept what exists with other settings") {
    Transport transport{usual("exchange_flags=4&queue_flags=4")};
    CHECK(thrown<BrokerError>([&] { transport.setup(); }).reply_code() == 404);
    peer.declare_exchange(name, {.type = "fanout"});
    CHECK(thrown<BrokerError>([&] { transport.setup(); }).reply_code() == 404);
    peer.declare_queue(name, {.arguments = {{"x-max-length", 5}}});

    transport.setup();
    transport.send(Envelope{"bound"});
    CHECK(peer.get(name).body == "bound");
}

TEST_CASE_METHOD(Fixture, "an internal exchange refuses sends") {
    Transport transport = ready("exchange_flags=32");
    const auto error = thrown<BrokerError>([&] { transport.send(Envelope{"direct"}); });
    CHECK(error.reply_code() == 403);
    CHECK_FALSE(error.retryable());
}

TEST_CASE_METHOD(Fixture, "an auto-delete queue goes with its consumer, and an auto-delete exchange with the queue") {
    Transport transport = ready("exchange_flags=16&queue_flags=16");
    CHECK(transport.get().empty());
    CHECK(peer.queue_exists(name));
    transport.close();
    CHECK(wait_until([&] { return !peer.queue_exists(name) && !peer.exchange_exists(name); }));
}

TEST_CASE_METHOD(Fixture, "an exclusive queue serves every call of its transport, and no other client") {
    Transport transport{usual("queue_flags=8&declare_queues_on_send=1")};
    transport.send(Envelope{"purged"});
    transport.setup();
    CHECK(transport.message_count() == 1);
    CHECK(transport.purge() == 1);
    transport.send(Envelope{"mine"});
    CHECK(ack_bodies(transport, 1) == Strings{"mine"});
    CHECK(thrown<PeerRefused>([&] { (void)peer.try_get(name); }).reply_code == 405);

    transport.close();
    CHECK(wait_until([&] {
        try {
            return !peer.queue_exists(name);
        } catch (const PeerRefused&) {
            return false;
        }
    }));
}

TEST_CASE_METHOD(Fixture, "each of several queues has its own keys, arguments and flags") {
    const std::string first = "&queues[" + name + "]";
    const std::string second = "&queues[" + other + "]";
    Transport transport{bare("confirm_timeout=30&binding_keys[]=all&queue_arguments[x-max-length]=9" + first +
                             "[binding_keys][]=own" + first + "[arguments][x-max-length]=5" + second + "[flags]=16")};
    transport.setup();
    transport.send(keyed("own"));
    transport.send(keyed("all"));

    CHECK(peer.drain_bodies(name) == Strings{"own"});
    CHECK(peer.drain_bodies(other) == Strings{"all"});
    CHECK_NOTHROW(peer.declare_queue(name, {.arguments = {{"x-max-length", 5}}}));
    CHECK_NOTHROW(peer.declare_queue(other, {.arguments = {{"x-max-length", 9}}, .auto_delete = true}));
}

TEST_CASE_METHOD(Fixture, "exchange_bindings feed the exchange from another") {
    peer.declare_exchange(other);
    const Transport transport = ready("exchange_type=fanout&exchange_bindings[0][target]=" + other +
                                      "&exchange_bindings[0][routing_keys][]=a&exchange_bindings[0][routing_keys][]=b");
    for (const char* key : {"a", "b", "c"}) {
        peer.publish(other, key, {.body = key});
    }
    CHECK(peer.drain_bodies(name) == Strings{"a", "b"});
}

TEST_CASE_METHOD(Fixture, "with auto_setup a sender declares its exchange and a receiver the rest, each once") {
    Transport transport{usual("mandatory=0")};
    transport.send(Envelope{"unheard"});
    transport.send(Envelope{"unheard"});
    CHECK(peer.exchange_exists(name));
    CHECK_FALSE(peer.queue_exists(name));
    CHECK(relay.count("exchange.declare") == 1);

    CHECK(transport.get().empty());
    transport.send(Envelope{"heard"});
    CHECK(ack_bodies(transport, 1) == Strings{"heard"});
    CHECK(relay.count("queue.bind") == 1);
}

TEST_CASE_METHOD(Fixture, "with declare_queues_on_send the first message has a queue") {
    Transport{usual("declare_queues_on_send=1")}.send(Envelope{"first"});
    CHECK(peer.get(name).body == "first");
}

TEST_CASE_METHOD(Fixture, "without auto_setup only setup() declares") {
    Transport transport{usual("auto_setup=0")};
    CHECK(thrown<BrokerError>([&] { transport.send(Envelope{"early"}); }).reply_code() == 404);
    CHECK(thrown<BrokerError>([&] { (void)transport.get(patience); }).reply_code() == 404);
    CHECK_FALSE(peer.exchange_exists(name));
    CHECK_FALSE(peer.queue_exists(name));

    transport.setup();
    transport.send(Envelope{"in time"});
    CHECK(ack_bodies(transport, 1) == Strings{"in time"});
}

TEST_CASE_METHOD(Fixture, "only redeclare_on_reconnect brings back an exchange that went during an outage") {
    const bool redeclare = GENERATE(false, true);
    Transport transport{usual(std::string{"mandatory=0&redeclare_on_reconnect="} + (redeclare ? "1" : "0"))};
    transport.send(Envelope{"before"});
    relay.cut();
    REQUIRE(wait_until([&] { return !transport.health().connected; }));
    peer.delete_exchange(name);

    if (redeclare) {
        transport.send(Envelope{"after"});
    } else {
        CHECK(thrown<BrokerError>([&] { transport.send(Envelope{"after"}); }).reply_code() == 404);
    }
    CHECK(peer.exchange_exists(name) == redeclare);
}

TEST_CASE_METHOD(Fixture, "amq.default routes by queue name, and is neither declared nor bound") {
    Options options = usual("default_publish_routing_key=" + name);
    options.topology.exchange = "amq.default";
    Transport transport{options};
    transport.setup();
    transport.send(Envelope{"by name"});
    CHECK(ack_bodies(transport, 1) == Strings{"by name"});
    CHECK(relay.count("exchange.declare") + relay.count("queue.bind") == 0);
}

TEST_CASE_METHOD(Fixture, "one of the broker's own exchanges can be the transport's") {
    Options options = usual("routing_key=" + name + ".*");
    options.topology.exchange = "amq.topic";
    Transport transport{options};
    transport.setup();
    transport.send(keyed(name + ".a"));
    CHECK(peer.get(name).exchange == "amq.topic");
}

TEST_CASE_METHOD(Fixture, "counting is passive, and purge() says how many messages went") {
    Transport transport{bare("queues[]=" + name + "&queues[]=" + other)};
    const auto error = thrown<BrokerError>([&] { (void)transport.message_count(); });
    CHECK(error.reply_code() == 404);
    CHECK_THAT(error.what(), ContainsSubstring(name));
    CHECK_FALSE(peer.queue_exists(name));

    transport.setup();
    fill(3);
    peer.publish_numbered("", other, 2);
    const std::vector<QueueStats> stats = transport.queue_stats();
    REQUIRE(stats.size() == 2);
    CHECK(stats[0].name == name);
    CHECK(stats[0].messages == 3);
    CHECK(stats[0].consumers == 0);
    CHECK(transport.message_count() == 5);
    CHECK(transport.purge() == 5);
    CHECK(peer.message_count(name) + peer.message_count(other) == 0);

    CHECK(transport.get().empty());
    CHECK(transport.queue_stats().at(1).consumers == 1);
}

TEST_CASE_METHOD(Fixture, "check_topology() tells what matches, differs or is missing, and creates nothing") {
    peer.declare_exchange(name);
    peer.declare_queue(name, {.arguments = {{"x-max-length", 5}}});
    const std::vector<TopologyFinding> findings =
        Transport{bare("queues[]=" + name + "&queues[]=" + other)}.check_topology();

    REQUIRE(findings.size() == 3);
    CHECK(findings[0].kind == TopologyFinding::Kind::exchange);
    CHECK(findings[0].state == TopologyFinding::State::matches);
    CHECK(findings[1].kind == TopologyFinding::Kind::queue);
    CHECK(findings[1].state == TopologyFinding::State::differs);
    CHECK_THAT(findings[1].detail, ContainsSubstring("x-max-length"));
    CHECK(findings[2].name == other);
    CHECK(findings[2].state == TopologyFinding::State::missing);
    CHECK_FALSE(peer.queue_exists(other));
}

TEST_CASE_METHOD(Fixture, "a sender with Symfony's DSN declares a fanout and the queue of the path") {
    const std::string dsn = "amqp://127.0.0.1:" + std::to_string(relay.port()) + "/%2f/" + name + "?confirm_timeout=30";
    Transport{parse_symfony_dsn(dsn)}.send(keyed("any"));
    CHECK_NOTHROW(peer.declare_exchange(name, {.type = "fanout"}));
    CHECK_NOTHROW(peer.declare_queue(name));
    CHECK(peer.get(name).body == "any");
}

} // namespace consoomer::testing
