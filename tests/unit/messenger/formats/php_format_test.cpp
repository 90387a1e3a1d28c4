#include "unit/messenger/rig.hpp"

#include <cmath>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

std::string serialized_text(const std::string& text) {
    return "s:" + std::to_string(text.size()) + ":\"" + text + "\";";
}

std::string serialized_object(const std::string& name, int count, const std::string& properties) {
    return "O:" + std::to_string(name.size()) + ":\"" + name + "\":" + std::to_string(count) + ":{" + properties + '}';
}

/// With no stamps, the message is the third value.
Envelope php_envelope(const std::string& message, const std::string& stamps = "a:0:{}") {
    std::string body;
    for (const char c : serialized_object(R"(Symfony\Component\Messenger\Envelope)", 2,
                                          serialized_text("stamps") + stamps + serialized_text("message") + message)) {
        body += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    }
    return Envelope{body};
}

Envelope php_holding(const std::string& value) {
    return php_envelope(serialized_object("M", 1, serialized_text("v") + value));
}

Envelope php_ping(const std::string& stamps = "a:0:{}") {
    return php_envelope(serialized_object(ping_class, 2, R"(s:2:"id";i:7;s:4:"text";s:2:"hi";)"), stamps);
}

Config php_config() {
    Config config = memory_config();
    for (TransportConfig& transport : config.transports) {
        transport.format = Format::php;
    }
    return config;
}

struct AnyJson {
    nlohmann::json value;
};
void to_json(nlohmann::json& json, const AnyJson& message) {
    json = message.value;
}
void from_json(const nlohmann::json& json, AnyJson& message) {
    message.value = json;
}

Config signing_config(Format format, const Signing& signing) {
    Config config = memory_config();
    for (TransportConfig& transport : config.transports) {
        transport.format = format;
        transport.signing = signing;
    }
    return config;
}

/// Past the bus, which would refuse it, to a worker whose handler always fails.
void work_on(Rig& rig, const Envelope& envelope) {
    rig.bus.in_memory("async").inject(envelope);
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>(always_fail);
    rig.work_off(worker);
}

} // namespace

TEST_CASE("a message in PHP's format is retried, parked and sent back, with its history in its body") {
    Rig rig{php_config()};
    work_on(rig, php_ping());
    const Envelope parked = rig.waiting("failed").at(0);
    const History history = history_of(Envelope{parked.body()});
    CHECK(history.type == ping_class);
    CHECK(history.original_transport == "async");
    CHECK(history.error == ErrorDetails{"std::runtime_error", "no luck"});
    CHECK(history.failed_at.ends_with("+00:00"));
    CHECK(history_of(rig.bus.in_memory("async").sent().back()).retry_count == 2);

    CHECK(rig.bus.send_back(parked) == "async");
    const Envelope fresh = rig.waiting("async").at(0);
    CHECK(history_of(fresh).original_transport.empty());
    CHECK(php::message_as_json(fresh) == R"({"id":7,"text":"hi"})");
    CHECK(rig.bus.decode<Ping>(fresh).id == 7);
}

TEST_CASE("a body that PHP's format cannot read is parked whole") {
    const std::string whole = php_ping().body();
    const Envelope bad = GENERATE_COPY(Envelope{whole.substr(0, whole.size() / 2)}, Envelope{whole + "}"}, raw_ping(),
                                       php_envelope("i:1;"), php_holding("r:9;"), php_holding("r:2;"),
                                       php_holding("a:99999999999:{}"), php_holding(R"(s:99999999999:"";)"),
                                       php_holding("i:9223372036854775808;"), php_ping("a:1:{i:0;N;}"));
    Rig rig{php_config()};
    work_on(rig, bad);
    CHECK(rig.waiting("failed").empty());
    CHECK(rig.waiting("failed", ".undecodable").at(0).body() == bad.body());
    CHECK_THROWS_AS(rig.bus.send("async", bad), InvalidArgument);
}

TEST_CASE("depth and expansion by back-references are bounded in PHP's format") {
    const auto nested = [](std::size_t depth) {
        std::string text;
        for (std::size_t level = 0; level < depth; ++level) {
            text += "a:1:{i:0;";
        }
        return php_holding(text + "N;" + std::string(depth, '}'));
    };
    CHECK_NOTHROW(php::message_as_json(nested(500)));
    CHECK_THROWS_WITH(php::message_as_json(nested(100'000)), ContainsSubstring("nests deeper"));

    std::string doubling = "a:61:{i:0;" + serialized_text(std::string(1000, 'x'));
    for (int level = 1; level <= 60; ++level) {
        const std::string earlier = "R:" + std::to_string(level + 4) + ';';
        doubling.append("i:").append(std::to_string(level)).append(";a:2:{i:0;").append(earlier);
        doubling.append("i:1;").append(earlier).append("}");
    }
    CHECK_THROWS_WITH(php::message_as_json(php_holding(doubling + '}')), ContainsSubstring("repeat more than"));
    CHECK_THROWS_WITH(php::message_as_json(php_holding("r:3;")), ContainsSubstring("contains itself"));
    CHECK_THROWS_WITH(php::message_as_json(php_holding(R"(a:3:{i:0;C:1:"C":2:{??}i:1;O:1:"A":0:{}i:2;r:6;})")),
                      ContainsSubstring("Serializable"));
}

TEST_CASE("a time that clocks show twice is the one that PHP reads") {
    const auto [zone, day, time, offset] = GENERATE(table<std::string, std::string, std::string, std::string>(
        {{"Europe/Paris", "2026-10-25", "02:30:00", "+01:00"},
         {"Australia/Sydney", "2026-04-05", "02:30:00", "+10:00"},
         {"America/New_York", "2026-11-01", "01:30:00", "-04:00"}}));
    const Envelope dated =
        php_holding(serialized_object("DateTime", 3,
                                      serialized_text("date") + serialized_text(day + ' ' + time + ".000000") +
                                          R"(s:13:"timezone_type";i:3;s:8:"timezone";)" + serialized_text(zone)));
    CHECK(php::message_as_json(dated) == R"({"v":")" + day + 'T' + time + offset + "\"}");
}

TEST_CASE("a time zone's name cannot lead out of the system's zones") {
    const std::string zone = GENERATE("../zoneinfo/UTC", "/usr/share/zoneinfo/UTC", "Europe", "Nowhere/Else");
    const Envelope dated = php_holding(
        serialized_object("DateTime", 3,
                          R"(s:4:"date";s:26:"2026-01-31 09:30:00.000000";s:13:"timezone_type";i:3;s:8:"timezone";)" +
                              serialized_text(zone)));
#ifdef _WIN32
    CHECK_THROWS_WITH(php::message_as_json(dated), ContainsSubstring("TZDIR"));
#else
    CHECK_THROWS_WITH(php::message_as_json(dated), ContainsSubstring("tzdata"));
#endif
}

TEST_CASE("a dispatch in PHP's format names only declared classes, and refuses what does not suit them") {
    Rig rig{php_config()};
    const Declaration declaration = rig.bus.declare<AnyJson>("App\\Order");
    CHECK_THROWS_WITH(declaration.php_properties({{"a", php::object("App/Line")}}), ContainsSubstring("class name"));
    CHECK_THROWS_WITH(declaration.php_properties({{"a"}, {"a"}}), ContainsSubstring("twice"));
    declaration
        .php_properties({{"at", php::date_time()},
                         {"id", php::uuid()},
                         {"lines", php::array_of(php::object("\\App\\Line"))},
                         {"state", php::enumeration("App\\State", {{"Paid", "paid"}, {"Open", 0}})}})
        .route_to("async");
    const nlohmann::json good{{"at", "2026-01-31T09:30:00.250000+01:00"},
                              {"id", "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b"},
                              {"lines", {{{"sku", "\";O:4:\"Evil\":0:{}"}}}},
                              {"state", "paid"},
                              {"bytes", "\xff\\0"},
                              {"most", HUGE_VAL}};
    rig.bus.dispatch(AnyJson{good});
    const Envelope sent = rig.waiting("async").at(0);
    CHECK((rig.bus.decode<AnyJson>(sent).value == good));
    CHECK_THAT(php::message_as_json(sent).value_or(""), ContainsSubstring(R"("bytes":{"base64":"/1ww"})") &&
                                                            ContainsSubstring(R"("most":"INF","state":"Paid")"));

    const auto refusal = [&](const std::string& name, const nlohmann::json& value, const char* reason) {
        nlohmann::json bad = good;
        bad[name] = value;
        CHECK_THROWS_WITH(rig.bus.dispatch(AnyJson{bad}), ContainsSubstring(reason));
    };
    refusal("at", "2026-02-30T09:30:00Z", "'at' must be a time");
    refusal("at", "2026-01-31T09:30:00", "'at' must be a time");
    refusal("id", "7", "'id' must be a UUID");
    refusal("lines", nlohmann::json::array({1}), "'lines.0' is declared as an object");
    refusal("state", "Paid", "one of the declared cases");
    refusal("most", UINT64_MAX, "above 2^63-1");
    refusal(std::string{"\0A\0b", 4}, 1, "cannot be the name");
    CHECK_THROWS_WITH(rig.bus.dispatch(AnyJson{{{"other", 1}}}), ContainsSubstring("left it out"));
    CHECK(rig.waiting("async").size() == 1);
}

TEST_CASE("a message is set aside whole rather than moved to a transport whose serializer would delete it") {
    const bool from_php = GENERATE(true, false);
    const bool forwarded = GENERATE(true, false);
    Config config = from_php ? memory_config() : php_config();
    config.transports[0].format = from_php ? Format::php : Format::symfony_json;
    Rig rig{config};
    rig.bus.dispatch(Ping{7});
    Worker worker{rig.bus, {.transports = {"async"}, .forward_unhandled_to = forwarded ? "other" : ""}};
    rig.bus.declare<AnyJson>("Other");
    worker.on<AnyJson>([](const AnyJson&) {});
    rig.work_off(worker);
    CHECK(rig.waiting("failed").empty());
    CHECK(rig.waiting("other").empty());
    rig.bus.send_back(rig.waiting("failed", ".undecodable").at(0));
    CHECK(rig.bus.decode<Ping>(rig.waiting("async").at(0)).id == 7);
}

TEST_CASE("a signed message stays signed through retries, parking and sending back") {
    const Format format = GENERATE(Format::php, Format::symfony_json);
    const Signing signing = GENERATE(Signing{.secrets = {"s"}, .types = {ping_class}},
                                     Signing{.secrets = {"s"}, .types = {ping_class}, .body_only = true},
                                     Signing{.secrets = {"s"}, .all_types = true});
    Rig sender{signing_config(format, signing)};
    sender.bus.dispatch(Ping{7});
    const Envelope sent = sender.waiting("async").at(0);

    Rig rig{signing_config(format, {.secrets = {"newer", "s"}, .all_types = signing.all_types})};
    work_on(rig, sent);
    const Envelope parked = rig.waiting("failed").at(0);
    CHECK(parked.headers().text("Body-Sign") != sent.headers().text("Body-Sign"));
    rig.bus.send_back(parked);
    CHECK(rig.bus.decode<Ping>(rig.waiting("async").at(0)).id == 7);
    if (format == Format::php || !signing.body_only) {
        CHECK_THROWS_WITH(with_fresh_count(parked), ContainsSubstring("would break the signature"));
    }
}

TEST_CASE("a message whose signature cannot be verified is neither handled, changed nor signed") {
    const Format format = GENERATE(Format::php, Format::symfony_json);
    Rig sender{signing_config(format, {.secrets = {"s"}, .types = {ping_class}})};
    sender.bus.dispatch(Ping{7}, DelayStamp{1ms});
    const Envelope sent = sender.bus.in_memory("async").sent().at(0);
    Headers without = sent.headers();
    without.erase("Body-Sign");
    const auto refused = [&](const Signing& signing, const Envelope& given, const char* reason) {
        Rig rig{signing_config(format, signing)};
        work_on(rig, Envelope{given.body(), given.headers()});
        const Envelope parked = rig.waiting("failed", ".undecodable").at(0);
        CHECK_THAT(history_of(parked).error.value().message, ContainsSubstring(reason));
        CHECK(parked.body() == given.body());
        CHECK(parked.headers().text("Body-Sign") == given.headers().text("Body-Sign"));
        if (signing.secrets.empty()) {
            rig.bus.send_back(parked);
            CHECK(sender.bus.decode<Ping>(rig.waiting("async").at(0)).id == 7);
        } else {
            CHECK_THROWS_WITH(rig.bus.send_back(parked), ContainsSubstring(reason));
        }
    };
    refused({}, sent, "no secret");
    refused({.secrets = {"other"}}, sent, "signature is wrong");
    refused({.secrets = {"s"}}, sent.with_header("X-Consoomer-Type", "Other"), "signature is wrong");
    refused({.secrets = {"s"}, .types = {ping_class}}, sent.with_headers(without), "needs a verified signature");
    refused({.secrets = {"s"}, .all_types = true}, sent.with_headers(without), "only messages with a verified");
    CHECK_THROWS_WITH(Rig{signing_config(format, {.all_types = true})}.bus.dispatch(Ping{}),
                      ContainsSubstring("APP_SECRET"));
}

TEST_CASE("stamps in snake_case are read, and written back the same way") {
    Config config = memory_config();
    config.bus_name = "bus";
    Rig rig{config};
    work_on(rig, raw_ping(R"({"id":1,"text":""})", {{stamp_header("RedeliveryStamp"), R"([{"retry_count":2}])"}}));
    const Envelope parked = rig.waiting("failed").at(0);
    CHECK(stamps_of(parked, "RedeliveryStamp").size() == 2);
    CHECK(stamps_of(parked, "RedeliveryStamp").back().contains("redelivered_at"));
    CHECK(stamps_of(parked, "ErrorDetailsStamp").back().at("exception_message") == "no luck");
    CHECK(history_of(parked).original_transport == "async");

    config.transports[0].snake_case_stamps = true;
    Rig configured{config};
    configured.bus.dispatch(Ping{});
    CHECK(stamps_of(configured.waiting("async").at(0), "BusNameStamp").dump() == R"([{"bus_name":"bus"}])");
}

TEST_CASE("a serializedTypeName is a type in Symfony's JSON, and not in PHP's format") {
    Config config = memory_config();
    config.transports[1].format = Format::php;
    Rig rig{config};
    rig.bus.declare<AnyJson>("order.created").route_to("async");
    rig.bus.dispatch(AnyJson{});
    CHECK(rig.waiting("async").at(0).headers().text("type") == "order.created");
    CHECK_THROWS_WITH(rig.bus.dispatch(AnyJson{}, TransportNamesStamp{{"other"}}),
                      ContainsSubstring("not a PHP class"));
}

TEST_CASE("a worker says once that it cannot release the lock of a DeduplicateStamp") {
    const std::string name = R"(Symfony\Component\Messenger\Stamp\DeduplicateStamp)";
    const bool in_php = GENERATE(true, false);
    Rig rig{in_php ? php_config() : memory_config()};
    for (int count = 0; count < 2; ++count) {
        rig.bus.send("async", in_php ? php_ping("a:1:{" + serialized_text(name) + "a:1:{i:0;" +
                                                serialized_object(name, 0, "") + "}}")
                                     : raw_ping().with_header("X-Message-Stamp-" + name, R"([{"ttl":300}])"));
    }
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping&) {});
    worker.drain();
    CHECK(worker.metrics().handled == 2);
    CHECK(wait_until([&] { return rig.log.count("DeduplicateStamp") > 0; }));
    CHECK(rig.log.count("DeduplicateStamp") == 1);
}
