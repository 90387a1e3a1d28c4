#include "fixture.hpp"

#include <stdexcept>

namespace consoomer::testing {
namespace {

using namespace messenger;

TEST_CASE("pika's messages are typed by property, header or routing key, and it reads ours") {
    Shop shop;
    Bus bus{Config::from_dsn(
        shared_broker().dsn(shop.name, "exchange_type=topic&queue=" + shop.name + "&binding_keys[]=order.*"))};
    bus.declare<Order>("order.created");
    bus.dispatch(Order{9});
    const nlohmann::json ours = shop.pika_get();
    CHECK(ours.at("body") == R"({"id":9})");
    CHECK(ours.at("routing_key") == "order.created");
    CHECK(ours.at("properties").at("type") == "order.created");
    CHECK(ours.at("properties").at("content_type") == "application/json");
    CHECK(ours.at("properties").value("headers", nlohmann::json::object()).empty());

    shop.pika_publish("order.eu", R"({'body': b'{"id": 1}', 'properties': {'type': 'order.created'}})");
    shop.pika_publish("order.eu", R"({'body': b'{"id": 2}', 'properties': {'headers': {'type': 'order.created'}}})");
    shop.pika_publish("order.created", R"({'body': b'{"id": 3}'})");
    std::vector<int> seen;
    Worker worker{bus, {}};
    worker.on<Order>([&](const Order& order) { seen.push_back(order.id); });
    work_until_settled(worker, 3);
    CHECK(seen == std::vector{1, 2, 3});
}

TEST_CASE("after a delayed retry and a parking, pika reads the same body, properties and headers") {
    const std::string mode = GENERATE("plain", "binary", "structured");
    CAPTURE(mode);
    nlohmann::json properties{{"content_type", "application/json"},
                              {"content_encoding", "identity"},
                              {"delivery_mode", 2},
                              {"priority", 3},
                              {"correlation_id", "c-1"},
                              {"reply_to", "answers"},
                              {"message_id", "m-1"},
                              {"timestamp", 1'700'000'000},
                              {"app_id", "shop"},
                              {"headers", {{"tenant", "acme"}, {"hops", {1, 2}}, {"trace", {{"span", 7}}}}}};
    const nlohmann::json attributes{
        {"specversion", "1.0"}, {"id", "1"}, {"source", "/shop"}, {"type", "order.created"}};
    std::string body = R"({ "id" : 5 })";
    if (mode == "binary") {
        for (const auto& attribute : attributes.items()) {
            properties["headers"]["cloudEvents_" + attribute.key()] = attribute.value();
        }
    } else if (mode == "structured") {
        properties["content_type"] = "application/cloudevents+json";
        body = R"({ "data" : )" + body + ", " + attributes.dump().substr(1);
    }
    Shop shop;
    Config config = quick_config(shop.dsn(), shop.log, 20ms);
    config.transports[0].format = mode == "plain" ? Format::plain : Format::cloud_events;
    Bus bus{config};
    bus.declare<Order>("order.created");
    bus.setup("default");
    shop.pika_publish("order.created", "{'body': b'" + body + "', 'properties': " + properties.dump() + '}');
    std::vector<int> seen;
    Worker worker{bus, {}};
    worker.on<Order>([&](const Order& order) {
        seen.push_back(order.id);
        throw std::runtime_error{"no such account"};
    });
    work_until_settled(worker, 1);
    CHECK(seen == std::vector{5, 5});

    nlohmann::json parked = shop.pika_get(".failed");
    CHECK(parked.at("body") == body);
    nlohmann::json& headers = parked.at("properties").at("headers");
    CHECK(headers.erase("X-Consoomer-Failed-At") == 1);
    properties["headers"].update({{"X-Consoomer-Type", "order.created"},
                                  {"X-Consoomer-Retry-Count", 0},
                                  {"X-Consoomer-Attempts", 2},
                                  {"X-Consoomer-Error", "no such account"},
                                  {"X-Consoomer-Error-Class", "std::runtime_error"},
                                  {"X-Consoomer-Original-Transport", "default"},
                                  {"X-Consoomer-Original-Queue", shop.name},
                                  {"consoomer-route-exchange", shop.name},
                                  {"consoomer-route-key", "order.created"}});
    if (mode != "plain") {
        properties["headers"]["X-Consoomer-Cloud-Event"] = true;
    }
    CHECK(parked.at("properties") == properties);
}

} // namespace
} // namespace consoomer::testing
