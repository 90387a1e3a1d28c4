#include "support/paths.hpp"
#include "support/random.hpp"
#include "unit/messenger/rig.hpp"

#include <map>

using namespace consoomer;
using namespace consoomer::testing;
using nlohmann::json;

namespace {

/// A message that real Symfony wrote.
Envelope captured(const std::string& name) {
    const json fixture = json::parse(read_file(source_path("tests/unit/messenger/fixtures/" + name + ".json")));
    const json& message = fixture.contains("row") ? fixture["row"] : fixture;
    const json headers =
        fixture.contains("row") ? json::parse(message["headers"].get<std::string>()) : message["headers"];
    Headers table;
    for (const auto& header : headers.items()) {
        table.set(header.key(), header.value().is_string() ? Field{header.value().get<std::string>()} : Field{Array{}});
    }
    return Envelope{message["body"].get<std::string>(), std::move(table)};
}

struct Part {
    std::map<std::string, int> counts{};
    std::vector<int> list{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Part, counts, list)

struct Mixed {
    std::vector<int> a_list{};
    std::map<std::string, std::map<std::string, int>> maps{};
    std::vector<Part> parts{};
    json raw{};
    Part whole{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mixed, a_list, maps, parts, raw, whole)

} // namespace

TEST_CASE("Symfony's stamps are read") {
    CHECK(history_of(captured("amqp-fresh")).type == R"(App\Message\DeliverNote)");
    CHECK_FALSE(history_of(captured("amqp-fresh")).error);
    CHECK(history_of(captured("amqp-retried-twice-5.4")).failed_at == "2026-12-25T16:38:46+00:00");
    CHECK(history_of(captured("amqp-sent-to-failure")).original_transport == "async");
    const History row = history_of(captured("doctrine-sent-to-failure"));
    CHECK(row.original_transport == "deliver");
    CHECK(row.original_queue.empty());
    CHECK(row.error == ErrorDetails{"RuntimeException", "handler failed"});
}

TEST_CASE("a retry continues Symfony's count, does not wait its delay again, and leaves the rest untouched") {
    const auto [name, count] = GENERATE(table<std::string, std::size_t>({{"amqp-fresh", 0},
                                                                         {"amqp-delayed", 0},
                                                                         {"amqp-retried-twice", 2},
                                                                         {"amqp-retried-twice-5.4", 2},
                                                                         {"amqp-sent-to-failure", 0},
                                                                         {"doctrine-delayed", 0},
                                                                         {"doctrine-retried-5.4", 1},
                                                                         {"doctrine-sent-to-failure", 0}}));
    INFO(name);
    const Envelope original =
        captured(name).with_header(R"(X-Message-Stamp-App\Own)", R"([ {"b":1.0, "a":"\/"} ])").with_header("hops", 3);
    Rig rig{memory_config(retries(5))};
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on_any([](const Context& context) { throw std::runtime_error{std::to_string(context.retry_count)}; });
    rig.bus.send("async", original);
    REQUIRE(worker.drain() == 1);

    const Envelope retry = rig.waiting("async").at(0);
    CHECK(retry.body() == original.body());
    CHECK(retry.stamp<DelayStamp>()->delay == 1s * (1 << count));
    CHECK(history_of(retry).retry_count == count + 1);
    CHECK(history_of(retry).error->message == std::to_string(count));
    Headers rest = original.headers();
    for (const char* stamp : {"DelayStamp", "RedeliveryStamp", "ErrorDetailsStamp"}) {
        json entries = stamps_of(retry, stamp);
        entries.erase(entries.size() - 1);
        CHECK(entries.dump() == stamps_of(original, stamp).dump());
        rest.erase(stamp_header(stamp));
    }
    for (const auto& [header, value] : rest) {
        INFO(header);
        CHECK((header.starts_with("x-") ? !retry.headers().contains(header) : retry.headers().at(header) == value));
    }
}

TEST_CASE("an empty list is read as an empty map just where the type wants a map") {
    Rig rig;
    rig.bus.declare<Mixed>("Mixed");
    const auto decode = [&](const std::string& body) {
        return rig.bus.decode<Mixed>(Envelope{body, {{"type", "Mixed"}}});
    };

    Random random;
    for (int round = 0; round < 50; ++round) {
        const auto part = [&] {
            return Part{random.chance(0.5) ? std::map<std::string, int>{} : std::map<std::string, int>{{"k", 1}},
                        std::vector<int>(random.below(2))};
        };
        Mixed mixed{.a_list = part().list, .raw = {{"tag", json::array()}}, .whole = part()};
        for (std::size_t i = random.below(4); i > 0; --i) {
            mixed.maps[random.text(2)] = part().counts;
            mixed.parts.push_back(part());
        }
        std::string body = json(mixed).dump();
        for (std::size_t at = 0; (at = body.find("{}", at)) != std::string::npos;) {
            body.replace(at, 2, "[]");
        }
        CHECK(json(decode(body)).dump() == json(mixed).dump());
    }
    CHECK(decode(R"({"a_list":[],"maps":[],"parts":[[]],"raw":[],"whole":[]})").parts.size() == 1);
    CHECK_THROWS_AS(decode(R"({"a_list":[],"maps":[1],"parts":[],"raw":[],"whole":[]})"), DecodeError);
    CHECK_THROWS_WITH(rig.bus.decode<Mixed>(raw_ping()), ContainsSubstring("not a 'Mixed'"));
}

TEST_CASE("an absurd retry count neither overflows nor restarts the retries") {
    Rig rig;
    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping&) { throw Recoverable{"again"}; });
    rig.bus.send("async",
                 raw_ping().with_header(stamp_header("RedeliveryStamp"), R"([{"retryCount":18446744073709551615}])"));
    worker.drain();
    CHECK(stamps_of(rig.waiting("async").at(0), "RedeliveryStamp").back()["retryCount"].dump() ==
          "9223372036854775807");
}
