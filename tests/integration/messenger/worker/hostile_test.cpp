#include "support/peer.hpp"
#include "support/postgres.hpp"
#include "unit/messenger/rig.hpp"

#include <consoomer/sql/sql.hpp>

#include <limits>

using namespace consoomer;
using namespace consoomer::testing;

namespace {

/// One queue on any kind of transport, as another program would fill and read it.
class AnyQueue {
public:
    AnyQueue(std::string name, std::string kind, std::size_t max_body_bytes)
        : name_{std::move(name)}, kind_{std::move(kind)} {
        if (kind_ == "amqp") {
            dsn_ = shared_broker().dsn(queue_, "queue=" + queue_ + "&max_body_bytes=" + std::to_string(max_body_bytes));
        } else if (kind_ != "memory") {
            database_ =
                kind_ == "sqlite" ? "sqlite://" + folder_.file("messages.db") + "?table_name=messages" : postgres_dsn();
            dsn_ = database_ + "&queue_name=" + queue_;
        }
    }

    [[nodiscard]] TransportConfig config() const {
        return {.name = name_, .dsn = dsn_, .retry_strategy = retries(1, 0s)};
    }

    void put(const Bus& bus, const Envelope& message) {
        if (kind_ == "amqp") {
            peer_.publish("", queue_, {message.body(), message.headers(), message.properties()});
        } else if (kind_ == "memory") {
            bus.in_memory(name_).inject(message);
        } else {
            sql::Transport{dsn_}.send(message);
        }
    }

    std::vector<Envelope> take_all(const Bus& bus, const std::string& suffix = {}) {
        if (kind_ == "memory") {
            return bus.in_memory(name_).waiting(suffix);
        }
        std::vector<Envelope> all;
        if (kind_ != "amqp") {
            for (const sql::Row& row : sql::Transport{database_ + "&queue_name=" + queue_ + suffix}.list().rows) {
                all.push_back(row.envelope);
            }
        } else if (peer_.queue_exists(queue_ + suffix)) {
            for (const PeerMessage& message : peer_.drain(queue_ + suffix)) {
                all.emplace_back(message.body, message.headers, message.properties);
            }
            peer_.delete_queue(queue_ + suffix);
        }
        return all;
    }

private:
    std::string name_;
    std::string kind_;
    Peer peer_;
    TempDir folder_;
    std::string queue_ = peer_.temporary_name(name_);
    std::string database_;
    std::string dsn_ = "in-memory://";
};

struct Hostile {
    std::string name{};
    Headers headers{};
    std::size_t padding = 0;
    Properties properties{};
    /// Every transport can park it as an ordinary failure, with these headers as they are.
    bool stays_ordinary = false;
    bool fits_a_broker = true;

    [[nodiscard]] Envelope message() const {
        const nlohmann::json body = Ping{-1, name + std::string(padding, '.')};
        return raw_ping(body.dump(), headers).with_properties(properties);
    }
};

Headers filler(std::size_t bytes) {
    return {{"filler", std::string(bytes, 'x')}};
}

Headers nested(std::size_t levels) {
    Headers headers{{"leaf", 1}};
    for (std::size_t level = 1; level < levels; ++level) {
        headers = Headers{{"nested", Field{headers}}};
    }
    return headers;
}

Headers flags(std::size_t count) {
    std::vector<TableEntry> entries;
    entries.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
        entries.push_back({std::to_string(i), true});
    }
    return Headers{std::move(entries)};
}

std::vector<Hostile> hostile_messages() {
    constexpr std::size_t kib = 1024;
    const std::string huge_error = R"([{"exceptionMessage":")" + std::string(140'000, 'e') + "\"}]";
    return {
        {.name = "headers at the limit of a send", .headers = filler((112 * kib) - 50), .stays_ordinary = true},
        {.name = "headers too large to delay", .headers = filler(120 * kib), .stays_ordinary = true},
        {.name = "headers that fill a frame", .headers = filler(127 * kib)},
        {.name = "headers above a frame", .headers = filler(200 * kib), .fits_a_broker = false},
        {.name = "many small headers", .headers = flags(12'000)},
        {.name = "a huge error", .headers = {{stamp_header("ErrorDetailsStamp"), huge_error}}, .fits_a_broker = false},
        {.name = "a body above the failure transport's limit", .padding = 10 * kib, .stays_ordinary = true},
        {.name = "a body above the source's limit", .padding = 300 * kib},
        {.name = "both too large", .headers = filler(127 * kib), .padding = 300 * kib},
        {.name = "the deepest header", .headers = nested(64)},
        {.name = "a header that is too deep", .headers = nested(100)},
        {.name = "a decimal", .headers = {{"price", Decimal::of(-15, 1)}}},
        {.name = "a huge integer", .headers = {{"count", UINT64_MAX}}, .fits_a_broker = false},
        {.name = "NaN", .headers = {{"ratio", std::numeric_limits<double>::quiet_NaN()}}, .fits_a_broker = false},
        {.name = "bytes", .headers = {{"raw", Bytes{std::string{"\0\xFF", 2}}}, {"\xFF", "\xFE"}}},
        {.name = "a long name", .headers = {{std::string(300, 'n'), 1}}, .fits_a_broker = false},
        {.name = "a CC that is no list", .headers = {{"CC", "other"}}, .fits_a_broker = false},
        {.name = "reserved names", .headers = {{"consoomer-route-via", "x"}, {"X-Consoomer-Crashes", "many"}}},
        {.name = "an impossible routing key", .headers = {{"consoomer-route-key", std::string(300, '\xFF')}}},
        {.name = "a long property", .properties = {.correlation_id = std::string(300, 'c')}, .fits_a_broker = false}};
}

} // namespace

TEST_CASE("whatever a message holds, it is parked whole and counted, and the next one is handled", "[hostile]") {
    const std::string from = GENERATE("amqp", POSTGRES_AND("postgresql", "sqlite"), "memory");
    const std::string to = GENERATE("amqp", POSTGRES_AND("postgresql", "sqlite"), "memory");
    CAPTURE(from, to);
    AnyQueue source{"async", from, 100'000};
    AnyQueue failed{"failed", to, 1000};
    Rig rig{{.transports = {source.config(), failed.config()}, .failure_transport = "failed"}, sql::transports()};
    rig.bus.setup_all();
    std::vector<Hostile> sent = hostile_messages();
    std::erase_if(sent, [&](const Hostile& hostile) { return from == "amqp" && !hostile.fits_a_broker; });
    for (const Hostile& hostile : sent) {
        CAPTURE(hostile.name);
        source.put(rig.bus, hostile.message());
    }
    rig.bus.dispatch(Ping{1});

    Worker worker{rig.bus, {.transports = {"async"}}};
    worker.on<Ping>([](const Ping& ping) { ping.id < 0 ? always_fail(ping) : void(); });
    Running running{worker};
    CHECK(wait_until([&] { return worker.metrics().handled + worker.metrics().parked == sent.size() + 1; }));
    running.stop();
    INFO(rig.log.text());
    const WorkerMetrics metrics = worker.metrics();
    CHECK(metrics.handled == 1);
    CHECK(metrics.rejected + metrics.given_back + metrics.in_flight + metrics.held == 0);
    CHECK(metrics.transports.at("async").received == metrics.handled + metrics.retried + metrics.parked);
    CHECK(source.take_all(rig.bus).empty());

    const std::vector<Envelope> ordinary = failed.take_all(rig.bus);
    const std::vector<Envelope> set_aside = failed.take_all(rig.bus, ".undecodable");
    CHECK(ordinary.size() + set_aside.size() == sent.size());
    for (const Hostile& hostile : sent) {
        CAPTURE(hostile.name);
        const std::string body = hostile.message().body();
        const auto is_it = [&](const Envelope& parked) {
            const auto text = hostile.headers.text("filler");
            const bool has_filler =
                parked.headers().text("filler") == text || (text && parked.body().find(*text) != std::string::npos);
            return parked.body().ends_with(body) && has_filler && history_of(parked).original_transport == "async";
        };
        const auto ordinary_copies = std::ranges::count_if(ordinary, is_it);
        CHECK(ordinary_copies + std::ranges::count_if(set_aside, is_it) == 1);
        CHECK((ordinary_copies == 1 || !hostile.stays_ordinary));
    }
}

TEST_CASE("one table under two spellings is one queue") {
    const auto make = [](const std::string& worked, const std::string& failed) {
        const Bus bus{{.transports = {{.name = "async", .dsn = worked}, {.name = "failed", .dsn = failed}},
                       .failure_transport = "failed"},
                      sql::transports()};
        const Worker worker{bus, {.transports = {"async"}}};
    };
#ifndef CONSOOMER_TEST_WITHOUT_POSTGRESQL
    CHECK_NOTHROW(make("postgresql://localhost/app", "postgresql://localhost:5433/app"));
    CHECK_THROWS_WITH(make("postgresql://a:1@localhost/app",
                           "postgres://b:2@127.0.0.1:5432/app?table_name=public.messenger_messages"),
                      ContainsSubstring("are the same queue"));
#endif
    const TempDir folder;
    CHECK_THROWS_WITH(make("sqlite://" + folder.file("a.db"), "sqlite://" + folder.file("./a.db")),
                      ContainsSubstring("are the same queue"));
    CHECK_NOTHROW(make("sqlite://" + folder.file("a.db"), "sqlite://" + folder.file("b.db")));
}

TEST_CASE("a message that is sent back from a table has its routing key, properties and header types", "[postgres]") {
    Peer peer;
    const std::string name = peer.temporary_name();
    const std::string database = postgres_dsn();
    Rig rig{{.transports = {{.name = "async",
                             .dsn = shared_broker().dsn(name, "routing_key=eu&queue=" + name),
                             .retry_strategy = retries(1, 0s)},
                            {.name = "failed", .dsn = database}},
             .failure_transport = "failed"},
            sql::transports()};
    rig.bus.setup_all();
    peer.bind(name, name, "us");
    const Envelope original = raw_ping(R"({"id":1,"text":""})", {{"small", std::int8_t{-3}}});
    peer.publish(name, "us", {original.body(), original.headers(), {.correlation_id = "c", .message_id = "m"}});
    Worker worker{rig.bus, {.transports = {"async"}, .message_limit = 2}};
    worker.on<Ping>(always_fail);
    Running{worker}.wait();

    rig.bus.send_back(sql::Transport{database}.list().rows.at(0).envelope);
    Transport reader{*rig.bus.describe("async").amqp};
    const Envelope back = reader.get(patience).at(0);
    reader.ack(back);
    CHECK(back.stamp<ReceivedStamp>()->routing_key == "us");
    CHECK(back.properties().message_id == "m");
    CHECK(back.properties().correlation_id == "c");
    CHECK((back.headers().at("small") == Field{std::int8_t{-3}}));
}
