#include "support/relay.hpp"
#include "support/sql_table.hpp"

#include <limits>

namespace consoomer::testing {
namespace {

const Headers every_type{
    {"type", "App\\Ping"},
    {"null", Field{}},
    {"bool", true},
    {"narrow", Array{std::int8_t{-128}, std::uint8_t{255}, std::int16_t{-2}, std::uint16_t{65535}}},
    {"wide", Array{std::int32_t{INT32_MIN}, std::uint32_t{UINT32_MAX}, std::int64_t{INT64_MIN}}},
    {"uint64", Array{std::uint64_t{1}, std::uint64_t{UINT64_MAX}}},
    {"fractions", Array{0.1F, 0.1, 2.0, std::numeric_limits<float>::max()}},
    {"infinite", Array{std::numeric_limits<float>::infinity(), -std::numeric_limits<double>::infinity()}},
    {"decimals", Array{Decimal::of(-15, 1), Decimal::of(INT32_MIN, 255), Decimal::of(INT32_MAX, 9), Decimal::of(0, 0)}},
    {"bytes", Array{Bytes{"text"}, Bytes{"\xFF"}, "\xFF"}},
    {"times", Array{Timestamp{7}, Timestamp{UINT64_MAX}}},
    {"nested", Table{{"b", std::int16_t{1}}, {"type", Table{}}, {"empty", Array{}}}},
    {"like bytes", Table{{"X-Consoomer-Base64", "AP8="}}},
};

TEST_CASE("A row keeps its message's routing key, properties and header types") {
    ON_EACH_DATABASE(table);
    const Properties properties{.content_type = "text/x",
                                .content_encoding = "gzip",
                                .delivery_mode = DeliveryMode::transient,
                                .priority = 200,
                                .correlation_id = "\xFF",
                                .reply_to = "me",
                                .expiration = 5000ms,
                                .message_id = "m-1",
                                .timestamp = Timestamp{UINT64_MAX},
                                .type = "t",
                                .user_id = "guest",
                                .app_id = "shop"};
    sql::Transport transport{table.dsn()};
    const sql::RowId id =
        transport.send(Envelope{"", every_type, properties}.with(AmqpStamp{.routing_key = "eu.paid"}));

    const Envelope stored = transport.find(id)->envelope;
    CHECK(stored.headers() == every_type);
    CHECK(stored.properties() == properties);
    CHECK(stored.stamp<AmqpStamp>()->routing_key == "eu.paid");
    CHECK(table.count(R"(headers LIKE '%"decimals":[-1.5,%')") == 1);

    const Envelope received = next_message(transport);
    CHECK(received.headers() == every_type);
    CHECK(received.stamp<ReceivedStamp>()->routing_key == "eu.paid");
    const Envelope passed_on = transport.find(transport.send(received))->envelope;
    CHECK(passed_on.stamp<AmqpStamp>()->routing_key == "eu.paid");
    CHECK_FALSE(passed_on.properties().user_id);
    transport.ack(received);
}

TEST_CASE("A message's own headers are not taken for the row's") {
    const Headers headers{
        {"Content-Type", "own"}, {"X-Consoomer-Body-Encoding", "base64"}, {"X-Consoomer-Properties", "{}"}};
    const Envelope sent{
        "AP8=", headers, {.content_type = GENERATE(as<std::optional<std::string>>{}, std::nullopt, "x")}};
    const auto back = sql::detail::decode(sql::detail::encode(sent));
    CHECK(back.body == sent.body());
    CHECK(back.headers == headers);
    CHECK(back.properties == sent.properties());
}

TEST_CASE("A type that does not suit its edited value is passed over") {
    sql::detail::Columns columns = sql::detail::encode(Envelope{"", {{"n", std::int8_t{99}}}});
    columns.headers.replace(columns.headers.find("99"), 2, "999");
    CHECK(sql::detail::decode(columns).headers == Headers{{"n", std::int64_t{999}}});
}

TEST_CASE("Each message that has no id gets one of its own") {
    const TestTable table{"sqlite"};
    sql::Transport transport{table.dsn()};
    transport.send_all(std::vector<Envelope>(2));
    const auto rows = transport.list().rows;
    CHECK(rows.at(0).envelope.properties().message_id.value_or("").size() == 36);
    CHECK(rows.at(0).envelope.properties().message_id != rows.at(1).envelope.properties().message_id);
}

// Quadratic work on this many would outlast the test's time limit.
TEST_CASE("A row may have very many headers", "[timing]") {
    std::vector<TableEntry> entries;
    entries.reserve(150'000);
    for (int i = 0; i < 150'000; ++i) {
        entries.push_back({"h" + std::to_string(i), i});
    }
    const Headers headers{std::move(entries)};
    CHECK((sql::detail::decode(sql::detail::encode(Envelope{"", headers})).headers == headers));
}

TEST_CASE("Headers are stored as deep as they can be read, and deeper ones are refused") {
    Field deep = Bytes{"\xFF"};
    for (int level = 0; level < 128; ++level) {
        deep = Table{{"in", deep}};
    }
    const Headers headers{{"deep", deep}};
    CHECK((sql::detail::decode(sql::detail::encode(Envelope{"", headers})).headers == headers));
    CHECK_THROWS_AS(sql::detail::encode(Envelope{"", {{"deep", Table{{"in", deep}}}}}), InvalidArgument);
    const std::string deeper = "{\"a\":" + std::string(129, '[') + std::string(129, ']') + '}';
    CHECK(sql::detail::decode_headers(deeper).text(sql::raw_headers_header) == deeper);
}

TEST_CASE("Listing and sending back read only the bodies that they hand out", "[postgres]") {
    ON_EACH_SERVER(table);
    sql::Transport sender{table.dsn()};
    constexpr std::size_t size = 200'000;
    sender.send_all(std::vector(10, Envelope{std::string(size, '\xFF'), {{"type", "Other\\Big"}}}));
    sender.send_all(std::vector(10, Envelope{std::string(size, 'x'), {{"type", "Big"}}}));
    const Relay relay{table.port()};
    sql::Transport transport{table.dsn_at(relay.port())};
    const auto bodies_read = [&] { return relay.bytes(Direction::both) / size; };

    const sql::Page page = transport.list_without_bodies();
    REQUIRE(page.rows.size() == 20);
    CHECK(page.rows[0].envelope.headers() == Headers{{"type", "Other\\Big"}});
    CHECK(transport.count({.type = "Big"}).total() == 10);
    CHECK(transport.group().groups.size() == 2);
    CHECK(bodies_read() == 0);
    CHECK(transport.list({.type = "Big"}, 0, 1).rows.at(0).envelope.body().size() == size);
    CHECK(bodies_read() == 1);
    std::size_t read = 1;
    CHECK(transport.send_back({.type = "Big"}, [&](const sql::Row&) { return bodies_read() <= ++read; }).removed == 10);
}

} // namespace
} // namespace consoomer::testing
