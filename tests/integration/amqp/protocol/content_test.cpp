#include "integration/amqp/fixture.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/random.hpp"

#include <cstdint>
#include <limits>

namespace consoomer::testing {

namespace {

const Properties all_properties{.content_type = "text/plain",
                                .content_encoding = "utf-8",
                                .delivery_mode = DeliveryMode::transient,
                                .priority = 7,
                                .correlation_id = "correlation",
                                .reply_to = "replies",
                                .expiration = 600'000ms,
                                .message_id = "id",
                                .timestamp = Timestamp{1'000'000'000},
                                .type = "greeting",
                                .user_id = "guest",
                                .app_id = "shop"};

const Strings all_properties_in_python{
    "'content_type': 'text/plain'",    "'content_encoding': 'utf-8'", "'delivery_mode': 1",     "'priority': 7",
    "'correlation_id': 'correlation'", "'reply_to': 'replies'",       "'expiration': '600000'", "'message_id': 'id'",
    "'timestamp': 1000000000",         "'type': 'greeting'",          "'user_id': 'guest'",     "'app_id': 'shop'"};

/// Every type but the unsigned 64-bit integer, which brokers and clients do not agree on.
Headers every_field_type() {
    return {{"void", nullptr},
            {"bool", true},
            {"i8", std::int8_t{100}},
            {"u8", std::uint8_t{100}},
            {"i16", std::int16_t{-300}},
            {"u16", std::uint16_t{65'535}},
            {"i32", std::int32_t{-70'000}},
            {"u32", std::uint32_t{4'000'000'000}},
            {"i64", std::int64_t{5'000'000'000}},
            {"float", 2.0F},
            {"double", -3.0},
            {"decimal", Decimal{2, 150}},
            {"text", "caf\xC3\xA9"},
            {"bytes", Bytes{std::string{"\0\xFF", 2}}},
            {"time", Timestamp{1'000'000'000}},
            {"array", Array{1, "two", Array{}}},
            {"table", Table{{"inner", Table{{"n", 1}}}}}};
}

std::string pika(const Strings& arguments, const std::string& input = {}) {
    Strings command{"/usr/bin/python3", source_path("tests/support/peer.py"), std::to_string(shared_broker().port())};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return run_checked(command, {.input = input});
}

/// The broker may reorder headers.
void check_same_fields(const Headers& actual, const Headers& expected) {
    CHECK(actual.size() == expected.size());
    for (const TableEntry& entry : expected) {
        INFO(entry.name);
        CHECK(actual.at(entry.name) == entry.value);
    }
}

} // namespace

TEST_CASE_METHOD(Fixture, "pika reads our body, every property and every field type") {
    ready("routing_key=k&default_publish_routing_key=k")
        .send(Envelope{std::string{"a\0\xFF", 3}, every_field_type(), all_properties});
    const std::string message = pika({"get", name});

    Strings expected{R"('body': b'a\x00\xff')",
                     "'routing_key': 'k'",
                     "'void': None",
                     "'bool': True",
                     "'i8': 100",
                     "'u8': 100",
                     "'i16': -300",
                     "'u16': 65535",
                     "'i32': -70000",
                     "'u32': 4000000000",
                     "'i64': 5000000000",
                     "'float': 2",
                     "'double': -3",
                     "'decimal': Decimal('1.50')",
                     "'text': 'caf\xC3\xA9'",
                     R"('bytes': b'\x00\xff')",
                     "'time': datetime.datetime(2001, 9, 9, 1, 46, 40",
                     "'array': [1, 'two', []]",
                     "'table': {'inner': {'n': 1}}"};
    expected.insert(expected.end(), all_properties_in_python.begin(), all_properties_in_python.end());
    for (const std::string& part : expected) {
        CHECK_THAT(message, ContainsSubstring(part));
    }
}

TEST_CASE_METHOD(Fixture, "we read pika's body, every property and every field type that it writes") {
    Transport transport = ready("routing_key=k");
    std::string message = R"({'body': b'a\x00\xff', 'properties': {'headers': {'void': None, 'bool': False,
        'i32': -7, 'i64': 5000000000, 'decimal': Decimal('1.5'), 'text': 'caf\u00e9', 'bytes': b'\xff',
        'time': datetime.datetime(2001, 9, 9, 1, 46, 40), 'array': [1, 'two'], 'table': {'n': 1}})";
    for (const std::string& property : all_properties_in_python) {
        message.append(", ").append(property);
    }
    pika({"publish", name, "k"}, message + "}}");

    const Envelope envelope = take_one(transport);
    CHECK(envelope.body() == std::string{"a\0\xFF", 3});
    CHECK(envelope.properties() == all_properties);
    check_same_fields(envelope.headers(), {{"void", nullptr},
                                           {"bool", false},
                                           {"i32", -7},
                                           {"i64", std::int64_t{5'000'000'000}},
                                           {"decimal", Decimal{1, 15}},
                                           {"text", "caf\xC3\xA9"},
                                           {"bytes", Bytes{"\xFF"}},
                                           {"time", Timestamp{1'000'000'000}},
                                           {"array", Array{1, "two"}},
                                           {"table", Table{{"n", 1}}}});
}

TEST_CASE_METHOD(Fixture, "every field type keeps its width and value between us and plain rabbitmq-c") {
    Headers headers = every_field_type();
    headers.set("i8", std::numeric_limits<std::int8_t>::min());
    headers.set("u8", std::numeric_limits<std::uint8_t>::max());
    headers.set("i64", std::numeric_limits<std::int64_t>::min());
    headers.set("float", 0.1F);
    headers.set("double", 0.1);
    Transport transport = ready();
    transport.send(Envelope{"", headers, all_properties});
    const PeerMessage theirs = peer.get(name);
    check_same_fields(theirs.headers, headers);
    CHECK(theirs.properties == all_properties);

    peer.publish(name, "", theirs);
    const Envelope ours = take_one(transport);
    check_same_fields(ours.headers(), headers);
    CHECK(ours.properties() == all_properties);
}

TEST_CASE_METHOD(Fixture, "an unsigned 64-bit header keeps its value") {
    Transport transport = ready();
    transport.send(Envelope{"", {{"size", std::uint64_t{5'000'000'000}}}});
    CHECK(take_one(transport).headers().integer("size") == 5'000'000'000);
}

TEST_CASE_METHOD(Fixture, "bodies of any size arrive whole, around the frame size too") {
    Random random;
    Transport transport = ready();
    constexpr std::size_t frame_payload = 131'072 - 8;
    for (const std::size_t size : {std::size_t{0}, std::size_t{1}, frame_payload - 1, frame_payload, frame_payload + 1,
                                   2 * frame_payload, std::size_t{1'000'000}}) {
        INFO(size);
        const std::string body = random.bytes(size);
        transport.send(Envelope{body});
        CHECK((ack_bodies(transport, 1) == Strings{body}));
    }
}

} // namespace consoomer::testing
