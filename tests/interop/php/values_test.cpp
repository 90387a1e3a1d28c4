#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/random.hpp"
#include "support/recording_log.hpp"

#include <consoomer/messenger/messenger.hpp>

#include <sstream>

namespace consoomer::testing {
namespace {

struct AnyRecord {
    nlohmann::json properties;
};
void to_json(nlohmann::json& json, const AnyRecord& record) {
    json = record.properties;
}
void from_json(const nlohmann::json& json, AnyRecord& record) {
    record.properties = json;
}

/// The bodies that a worker makes of a message that always fails, and, if asked, that of a dispatch of its properties.
nlohmann::json bodies_after(const Envelope& message, bool dispatch) {
    const RecordingLog log;
    const messenger::TransportConfig async{
        .name = "async", .dsn = "in-memory://", .retry_strategy = {.max_retries = 2}, .format = messenger::Format::php};
    messenger::TransportConfig failed = async;
    failed.name = "failed";
    messenger::Bus bus{{.transports = {async, failed}, .failure_transport = "failed", .logger = log.logger()}};
    bus.declare<AnyRecord>("Record")
        .php_properties({{.name = "inherited", .private_to = "Ancestor"}})
        .route_to("async");
    bus.send("async", message);
    messenger::Worker worker{bus, {.transports = {"async"}}};
    worker.on_any([](const messenger::Context&) { throw std::runtime_error{"no luck"}; });
    do {
        worker.drain();
    } while (bus.clock().advance_to_next());

    const Envelope parked = bus.in_memory("failed").waiting().at(0);
    nlohmann::json bodies{{"retried", bus.in_memory("async").sent().back().body()},
                          {"parked", parked.body()},
                          {"fresh", messenger::with_fresh_count(parked).body()}};
    if (dispatch) {
        bus.dispatch(bus.decode<AnyRecord>(parked));
        bodies["dispatched"] = bus.in_memory("async").sent().back().body();
    }
    return bodies;
}

TEST_CASE("Values that PHP generates at random are read, and survive a retry, parking and a dispatch") {
    Random random;
    const std::string seed = std::to_string(random.between(0, INT32_MAX));
    const int count = 300;
    const auto values = [&](const char* mode, const std::string& input) {
        return run_checked({"php", source_path("tests/interop/php/values.php"), mode, seed, std::to_string(count)},
                           {.input = input});
    };
    std::istringstream generated{values("generate", "")};
    std::string results;
    int compared = 0;
    for (std::string line; std::getline(generated, line);) {
        const nlohmann::json given = nlohmann::json::parse(line);
        const Envelope message{given.at("body").get<std::string>()};
        const bool has_json = !given.at("json").is_null();
        if (has_json) {
            CAPTURE(message.body());
            REQUIRE(nlohmann::json::parse(messenger::php::message_as_json(message).value()).dump() ==
                    given.at("json").dump());
            ++compared;
        }
        results += bodies_after(message, has_json).dump() + '\n';
    }
    CHECK(compared > count / 2);
    const std::string problems = values("check", results);
    INFO(problems);
    CHECK(problems.empty());
}

TEST_CASE("Our signatures are those that PHP computes, in both of Symfony's schemes") {
    const auto format = GENERATE(messenger::Format::php, messenger::Format::symfony_json);
    const bool all_types = GENERATE(false, true);
    messenger::Bus bus{{.transports = {{.name = "async",
                                        .dsn = "in-memory://",
                                        .format = format,
                                        .signing = {{"secret"}, {"Record"}, all_types, !all_types}}},
                        .bus_name = "bus"}};
    bus.declare<AnyRecord>("Record").route_to("async");
    bus.dispatch(AnyRecord{{{"text", "é"}}}, DelayStamp{std::chrono::seconds{1}});
    const Envelope sent = bus.in_memory("async").sent().at(0);
    nlohmann::json headers = nlohmann::json::object();
    for (const auto& [name, value] : sent.headers()) {
        if (name != "Body-Sign" && name != "Sign-Algo") {
            headers[name] = value.text().value();
        }
    }
    const std::string script = all_types ? "echo 'v2:', hash_hmac('sha256', serialize([$argv[1], json_decode($argv[2], "
                                           "true)]), hash_hmac('sha256', 'v2:', 'secret'));"
                                         : "echo hash_hmac('sha256', $argv[1], 'secret');";
    CHECK(sent.headers().text("Body-Sign") == run_checked({"php", "-r", script, sent.body(), headers.dump()}));
}

} // namespace
} // namespace consoomer::testing
