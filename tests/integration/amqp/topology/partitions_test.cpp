#include "integration/amqp/fixture.hpp"

#include <map>

namespace consoomer::testing {

TEST_CASE_METHOD(Fixture, "partitions keep each key in one queue and in order", "[queue_types]") {
    constexpr std::size_t keys = 40;
    Transport transport = ready("partitions=4&exchange_type=topic&binding_keys[]=account.*");
    for (const std::string& body : numbers(3)) {
        for (const std::string& key : numbers(keys)) {
            (void)transport.send_async(Envelope{body}.with(AmqpStamp{.routing_key = "account." + key}));
        }
    }
    transport.flush();
    CHECK_THROWS_AS(transport.send(keyed("other")), Unroutable);

    std::map<std::string, Strings> bodies;
    std::map<std::string, std::set<std::string>> queues_of_key;
    std::set<std::string> queues;
    for (std::size_t count = 0; count < 3 * keys; ++count) {
        const Envelope envelope = take_one(transport);
        bodies[received(envelope).routing_key].push_back(envelope.body());
        queues_of_key[received(envelope).routing_key].insert(received(envelope).queue);
        queues.insert(received(envelope).queue);
        transport.ack(envelope);
    }
    CHECK(queues == std::set{name + ".0", name + ".1", name + ".2", name + ".3"});
    for (const auto& [key, list] : bodies) {
        CHECK(list == numbers(3));
        CHECK(queues_of_key[key].size() == 1);
    }
}

TEST_CASE_METHOD(Fixture, "partitions spread over the consumers where the broker honours priorities", "[queue_types]") {
    const std::string query = "partitions=24";
    Transport first = ready(query);
    Transport second{usual(query)};
    REQUIRE(first.get(1ms).empty());
    REQUIRE(second.get(1ms).empty());
    constexpr std::size_t count = 24;
    for (const std::string& partition : numbers(count)) {
        first.send(Envelope{}.with(AmqpStamp{.queue = name + "." + partition}));
    }

    const auto taken = [](Transport& transport) {
        for (const Envelope& envelope : transport.get(0s)) {
            transport.ack(envelope);
        }
        return transport.metrics().acked;
    };
    REQUIRE(wait_until([&] { return taken(first) + taken(second) == count; }));
    CHECK(taken(first) > 0);
    CHECK((taken(second) > 0) == (shared_broker().major_version() >= 4));
}

TEST_CASE_METHOD(Fixture, "partitions with no binding key take every key, and keep it through many handovers",
                 "[queue_types]") {
    Transport transport = ready("partitions=1");
    transport.send(keyed("account-1"));

    for (int round = 0; round < 25; ++round) {
        const Envelope envelope = take_one(transport);
        REQUIRE(received(envelope).routing_key == "account-1");
        transport.requeue(envelope);
    }
}

TEST_CASE("partitions name the plugin that a broker lacks", "[policies]") {
    const PrivateBroker broker;
    broker.ctl({"eval", R"(rabbit_registry:unregister(exchange, <<"x-consistent-hash">>).)"});
    Transport transport{broker.dsn("orders", "queue=billing&partitions=2")};

    CHECK_THROWS_WITH(transport.setup(),
                      ContainsSubstring("rabbitmq-plugins enable rabbitmq_consistent_hash_exchange"));
}

} // namespace consoomer::testing
