// The attribute values here are those of the examples in the CloudEvents 1.0.2 specification (a CNCF project, under the
// Apache License 2.0): section 3.2 of its JSON format, and sections 3.1.4 and 3.2.4 of its AMQP binding.

#include "fixture.hpp"

#include <fmt/format.h>

namespace consoomer::testing {
namespace {

using namespace messenger;

Config events_config(const std::string& dsn, const RecordingLog& log) {
    Config config = quick_config(dsn, log);
    config.transports[0].format = Format::cloud_events;
    config.event_source = "/billing";
    return config;
}

/// What the JSON format's examples have in common, with `rest` laid over it.
std::string example_event(const nlohmann::json& rest) {
    nlohmann::json event{
        {"specversion", "1.0"},           {"type", "com.example.someevent"}, {"source", "/mycontext"},
        {"time", "2018-04-05T17:31:00Z"}, {"comexampleextension1", "value"}, {"comexampleothervalue", 5}};
    event.update(rest);
    return event.dump();
}

CloudEvent example_as_read(std::string id, std::string content_type, std::string data) {
    return {.id = std::move(id),
            .source = "/mycontext",
            .type = "com.example.someevent",
            .specversion = "1.0",
            .time = "2018-04-05T17:31:00Z",
            .datacontenttype = std::move(content_type),
            .extensions = {{"comexampleextension1", "value"}, {"comexampleothervalue", "5"}},
            .data = std::move(data)};
}

struct AppInfo {
    std::string text;
    int number = 0;
    bool flag = false;
};

void from_json(const nlohmann::json& json, AppInfo& info) {
    info = {json.at("appinfoA"), json.at("appinfoB"), json.at("appinfoC")};
}

constexpr const char* app_info = R"({"appinfoA":"abc","appinfoB":123,"appinfoC":true})";

TEST_CASE("the specification's structured examples, sent by pika, are read as it says") {
    Shop shop;
    Bus bus{events_config(shop.dsn(), shop.log)};
    bus.setup("default");
    for (const std::string& event : {
             example_event({{"id", "A234-1234-1234"},
                            {"datacontenttype", "application/vnd.apache.thrift.binary"},
                            {"data_base64", "AP8Q"}}),
             example_event({{"id", "B234-1234-1234"},
                            {"unsetextension", nullptr},
                            {"datacontenttype", "application/xml"},
                            {"data", R"(<much wow="xml"/>)"}}),
             example_event({{"id", "C234-1234-1234"},
                            {"subject", nullptr},
                            {"datacontenttype", "application/json"},
                            {"data", nlohmann::json::parse(app_info)}}),
             example_event({{"id", "D234-1234-1234"}, {"subject", nullptr}, {"data", "I'm just a string"}}),
         }) {
        shop.pika_publish("any",
                          "{'body': rb'''" + event +
                              "''', 'properties': {'content_type': 'application/cloudevents+json; charset=UTF-8'}}");
    }
    std::vector<CloudEvent> events;
    Worker worker{bus, {}};
    worker.on_any([&](const Context& context) { events.push_back(*context.cloud_event); });
    work_until_settled(worker, 4);
    REQUIRE(events.size() == 4);
    CHECK(events[0] == example_as_read("A234-1234-1234", "application/vnd.apache.thrift.binary", {"\0\xFF\x10", 3}));
    CHECK(events[1] == example_as_read("B234-1234-1234", "application/xml", R"(<much wow="xml"/>)"));
    CHECK(events[2] == example_as_read("C234-1234-1234", "application/json", app_info));
    CHECK(events[3] == example_as_read("D234-1234-1234", "", R"("I'm just a string")"));
}

TEST_CASE("the specification's binary example, sent by pika, is read under each prefix") {
    Shop shop;
    Bus bus{events_config(shop.dsn(), shop.log)};
    bus.declare<AppInfo>("com.example.someevent");
    bus.setup("default");
    for (const std::string prefix : {"cloudEvents:", "cloudEvents_", "ce-", "ce_"}) {
        // The binding allows a time both as text and as AMQP's own type.
        const std::string time =
            prefix.ends_with('_') ? "datetime.datetime(2018, 4, 5, 3, 56, 24)" : "'2018-04-05T03:56:24Z'";
        shop.pika_publish(
            "any",
            fmt::format("{{'body': b'{0}', 'properties': {{'content_type': 'application/json; charset=utf-8',"
                        " 'headers': {{'{1}specversion': '1.0', '{1}type': 'com.example.someevent', '{1}time': {2},"
                        " '{1}id': '1234-1234-1234', '{1}source': '/mycontext/subcontext', '{1}sampled': True}}}}}}",
                        app_info, prefix, time));
    }
    std::vector<CloudEvent> events;
    Texts data;
    Worker worker{bus, {}};
    worker.on<AppInfo>([&](const AppInfo& info, const Context& context) {
        events.push_back(*context.cloud_event);
        data.push_back(fmt::format("{} {} {}", info.text, info.number, info.flag));
    });
    work_until_settled(worker, 4);
    CHECK(data == Texts(4, "abc 123 true"));
    CHECK(events == std::vector(4, CloudEvent{.id = "1234-1234-1234",
                                              .source = "/mycontext/subcontext",
                                              .type = "com.example.someevent",
                                              .specversion = "1.0",
                                              .time = "2018-04-05T03:56:24Z",
                                              .datacontenttype = "application/json; charset=utf-8",
                                              .extensions = {{"sampled", "true"}},
                                              .data = app_info}));
}

TEST_CASE("pika reads a dispatch as an event in the binary mode") {
    Shop shop;
    Bus bus{events_config(shop.dsn(), shop.log)};
    bus.declare<Order>("order.created");
    bus.dispatch(Order{1}, HeaderStamp{"ce-subject", "orders/1"});
    bus.dispatch(Order{2});

    const nlohmann::json message = shop.pika_get();
    CHECK(message.at("body") == R"({"id":1})");
    CHECK(message.at("routing_key") == "order.created");
    CHECK(message.at("properties").at("content_type") == "application/json");
    const nlohmann::json& headers = message.at("properties").at("headers");
    CHECK(headers.size() == 6);
    CHECK(headers.at("cloudEvents:specversion") == "1.0");
    CHECK(headers.at("cloudEvents:type") == "order.created");
    CHECK(headers.at("cloudEvents:source") == "/billing");
    CHECK(headers.at("cloudEvents:subject") == "orders/1");
    CHECK(headers.at("cloudEvents:id") == message.at("properties").at("message_id"));
    CHECK(headers.at("cloudEvents:id") != shop.peer.get(shop.name).properties.message_id.value_or(""));
    CHECK_THAT(headers.at("cloudEvents:time").get<std::string>(),
               Catch::Matchers::Matches(R"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)"));

    CHECK_THROWS_AS(bus.dispatch(Order{3}, HeaderStamp{"cloudEvents:type", "other"}), InvalidArgument);
    CHECK_THROWS_AS(bus.dispatch(Order{3}, HeaderStamp{"cloudEvents:id", ""}), InvalidArgument);
}

TEST_CASE("a structured event's data reaches a typed handler, as JSON or in base64") {
    const RecordingLog log;
    Bus bus{events_config("in-memory://", log)};
    bus.declare<Order>("com.example.someevent");
    for (const std::string& event : {example_event({{"id", "1"}, {"data", {{"id", 1}}}}),
                                     example_event({{"id", "2"}, {"data_base64", "eyJpZCI6Mn0="}})}) {
        bus.send("default", Envelope{event, {}, {.content_type = "Application/CloudEvents+JSON"}});
    }
    std::vector<int> seen;
    Worker{bus, {}}.on<Order>([&](const Order& order) { seen.push_back(order.id); }).drain();
    CHECK(seen == std::vector{1, 2});
}

TEST_CASE("what is no valid event is parked whole with the reason, and the next is handled") {
    const auto structured = [](const std::string& body, const char* type = "application/cloudevents+json") {
        return Envelope{body, {}, {.content_type = type}};
    };
    const std::vector<std::pair<Envelope, std::string>> cases{
        {Envelope{"{}", {}, {.type = "order.created"}}, "cloudEvents:specversion"},
        {Envelope{"{}", {{"ce-specversion", "1.0"}, {"ce-id", Array{}}}}, "'id'"},
        {structured(example_event({{"data", 1}})), "attribute 'id'"},
        {structured(example_event({{"id", 1}})), "'id' is not a text"},
        {structured(example_event({{"id", "1"}, {"specversion", "0.3"}})), "only 1.0"},
        {structured(example_event({{"id", "1"}, {"data_base64", "?"}})), "not base64"},
        {structured(example_event({{"id", "1"}, {"data_base64", "AA=="}, {"data", 1}})), "both"},
        {structured(R"({"data": )" + std::string(600, '[') + std::string(600, ']') + '}'), "511 levels"},
        {structured("[]", "application/cloudevents-batch+json"), "not supported"},
    };
    const RecordingLog log;
    Bus bus{events_config("in-memory://", log)};
    bus.declare<Order>("order.created");
    for (const auto& [envelope, reason] : cases) {
        CHECK_THROWS_WITH(bus.send("default", envelope), ContainsSubstring(reason));
        bus.in_memory("default").inject(envelope);
    }
    bus.dispatch(Order{1});
    Worker worker{bus, {}};
    worker.on_any([](const Context&) {}).drain();

    CHECK(worker.metrics().handled == 1);
    const auto parked = bus.in_memory("failed").waiting(".undecodable");
    REQUIRE(parked.size() == cases.size());
    for (std::size_t i = 0; i < cases.size(); ++i) {
        CHECK(parked[i].body() == cases[i].first.body());
        CHECK(parked[i].properties() == cases[i].first.properties());
        CHECK_THAT(history_of(parked[i]).error.value_or(ErrorDetails{}).message, ContainsSubstring(cases[i].second));
    }
}

} // namespace
} // namespace consoomer::testing
