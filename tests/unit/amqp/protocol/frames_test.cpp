#include "support/catch.hpp"
#include "support/random.hpp"

#include "amqp/protocol/field_codec.hpp"
#include "amqp/protocol/frame_reader.hpp"
#include "amqp/protocol/frame_writer.hpp"

#include <consoomer/detail/config/message_limits.hpp>

#include <cstring>

using namespace consoomer;
using namespace consoomer::detail;
using consoomer::testing::Random;

namespace {

Table any_table(Random& random, int depth);

Field any_field(Random& random, int depth) {
    const std::uint64_t bits = random();
    const std::array<Field, 16> scalars{nullptr,
                                        bits % 2 == 0,
                                        static_cast<std::int8_t>(bits),
                                        static_cast<std::uint8_t>(bits),
                                        static_cast<std::int16_t>(bits),
                                        static_cast<std::uint16_t>(bits),
                                        static_cast<std::int32_t>(bits),
                                        static_cast<std::uint32_t>(bits),
                                        static_cast<std::int64_t>(bits),
                                        bits >> 1U,
                                        static_cast<float>(bits) / 7,
                                        static_cast<double>(bits) / -7,
                                        Decimal{static_cast<std::uint8_t>(bits), static_cast<std::uint32_t>(bits)},
                                        random.bytes(random.below(40)),
                                        Bytes{random.bytes(random.below(40))},
                                        Timestamp{bits}};
    if (depth == 0 || random.chance(0.8)) {
        return random.pick(scalars);
    }
    if (random.chance(0.5)) {
        return any_table(random, depth - 1);
    }
    Array array(random.below(4));
    std::generate(array.begin(), array.end(), [&] { return any_field(random, depth - 1); });
    return array;
}

Table any_table(Random& random, int depth) {
    std::vector<TableEntry> entries(random.below(8));
    for (TableEntry& entry : entries) {
        entry = {random.text(random.chance(0.05) ? 255 : random.below(12)), any_field(random, depth)};
    }
    return Table{std::move(entries)};
}

Properties any_properties(Random& random) {
    const auto maybe = [&](auto value) { return random.chance(0.5) ? std::optional{value} : std::nullopt; };
    const auto text = [&] { return maybe(random.bytes(random.pick(std::array<std::size_t, 3>{0, 9, 255}))); };
    return {text(),
            text(),
            maybe(random.pick(std::array{DeliveryMode::transient, DeliveryMode::persistent})),
            maybe(random.between<std::uint8_t>(0, 255)),
            text(),
            text(),
            maybe(std::chrono::milliseconds{random.between<std::int64_t>(0, longest_ttl.count())}),
            text(),
            maybe(Timestamp{random()}),
            text(),
            text(),
            text()};
}

std::string drained(FrameWriter& writer, std::size_t step) {
    std::string bytes;
    std::array<std::string_view, 4> views;
    while (writer.size() > 0) {
        const std::string_view part = writer.peek(views).front().substr(0, step);
        bytes += part;
        writer.consume(part.size());
    }
    return bytes;
}

MessageHead head_of(const Content& content) {
    const Properties& properties = content.properties;
    return {.headers = &content.headers,
            .properties = &properties,
            .delivery_mode = properties.delivery_mode,
            .priority = properties.priority,
            .message_id = properties.message_id};
}

/// What a broker would send to deliver `content`.
std::string delivery_of(Content content, std::size_t frame_max = largest_frame) {
    FrameWriter writer;
    writer.limit_frames(frame_max);
    amqp_basic_deliver_t deliver{as_bytes("tag"), 7, 1, as_bytes("exchange"), as_bytes("key")};
    REQUIRE(writer.method(1, AMQP_BASIC_DELIVER_METHOD, &deliver));
    const std::string method = drained(writer, 5);
    const auto shared = std::make_shared<const Content>(std::move(content));
    REQUIRE(writer.message(1, head_of(*shared), shared));
    const std::string publish = drained(writer, 7000);
    return method + publish.substr(frame_overhead + read_big_endian<std::uint32_t>(publish.data() + 3));
}

struct Reading final : FrameSink {
    FrameReader reader;
    std::vector<Inbound> messages;
    std::uint64_t limit = UINT64_MAX;

    void on_method(std::uint16_t, Method) override {}
    void on_message(std::uint16_t, Inbound& message) override {
        messages.push_back(message);
        message.spare = std::make_shared<Content>(*message.content); // nothing of it may show in the next
    }
    [[nodiscard]] std::uint64_t body_limit(std::uint16_t) const override { return limit; }

    void feed(std::string_view bytes, std::size_t step = SIZE_MAX) {
        while (!bytes.empty()) {
            const std::span<char> space = reader.space();
            const std::size_t count = std::min({step, space.size(), bytes.size()});
            std::memcpy(space.data(), bytes.data(), count);
            bytes.remove_prefix(count);
            reader.commit(count, *this);
        }
    }
};

Headers nested(std::size_t levels) {
    Field field = Array{};
    for (std::size_t level = 2; level < levels; ++level) {
        Array outer;
        outer.push_back(std::move(field));
        field = std::move(outer);
    }
    return {{"deep", std::move(field)}};
}

} // namespace

TEST_CASE("any headers, properties and body survive framing, however the bytes are cut up") {
    Random random;
    Reading reading;
    for (int round = 0; round < 400; ++round) {
        const bool large = random.chance(0.05);
        const Content sent{random.bytes(random.below(large ? 300'000 : 50)), any_table(random, 3),
                           any_properties(random)};
        reading.messages.clear();
        reading.feed(delivery_of(sent, random.chance(0.5) ? largest_frame : 20'000),
                     random.between<std::size_t>(large ? 1000 : 1, large ? 200'000 : 100));
        REQUIRE(reading.messages.size() == 1);
        const Inbound& got = reading.messages.front();
        REQUIRE(got.poison.empty());
        REQUIRE((got.content->headers == sent.headers));
        REQUIRE((got.content->properties == sent.properties));
        REQUIRE((got.content->body == sent.body));
        REQUIRE((got.delivery_tag == 7 && got.redelivered && got.exchange == "exchange" && got.routing_key == "key"));
    }
}

TEST_CASE("the size that headers are checked by is never below their encoded size") {
    Random random;
    const std::size_t bare = delivery_of({}).size() + 4;
    for (int round = 0; round < 300; ++round) {
        const Headers headers = any_table(random, 3);
        REQUIRE(bare + checked_size(headers) >= delivery_of({"", headers, {}}).size());
    }
}

TEST_CASE("sending and receiving draw the line for nesting at the same depth") {
    Reading reading;
    reading.feed(delivery_of({"fine", nested(deepest_nesting), {}}) +
                 delivery_of({"deep", nested(deepest_nesting + 1), {}}) + delivery_of({"next", {}, {}}));
    REQUIRE(reading.messages.size() == 3);
    CHECK(reading.messages[0].poison.empty());
    CHECK_THAT(reading.messages[1].poison, ContainsSubstring("nest"));
    CHECK(reading.messages[1].content->headers.at("deep").get_if<Bytes>() != nullptr);
    CHECK(reading.messages[2].content->body == "next");
    CHECK_NOTHROW(checked_size(nested(deepest_nesting)));
    CHECK_THROWS_WITH(checked_size(nested(deepest_nesting + 1)), ContainsSubstring("'deep'"));
}

TEST_CASE("a body above the limit is skipped, not kept") {
    Reading reading;
    reading.limit = 10;
    reading.feed(delivery_of({std::string(200'000, 'x'), {}, {}}) + delivery_of({std::string(10, 'y'), {}, {}}));
    REQUIRE(reading.messages.size() == 2);
    CHECK_THAT(reading.messages[0].poison, ContainsSubstring("max_body_bytes=10"));
    CHECK(reading.messages[0].content->body.capacity() < 100);
    CHECK(reading.messages[1].poison.empty());
}

TEST_CASE("properties that do not fit a frame leave nothing behind to be written") {
    FrameWriter writer;
    writer.limit_frames(4096);
    const auto with_header_of = [&writer](std::size_t size) {
        return writer.message(1, head_of({"", {{"large", std::string(size, 'x')}}, {}}), nullptr);
    };
    // The flags, the table's length, the name, and the value's type and length.
    constexpr std::size_t most = 4096 - frame_overhead - content_prefix_size - 2 - 4 - 6 - 5;
    CHECK_FALSE(with_header_of(most + 1));
    CHECK(writer.size() == 0);
    CHECK(with_header_of(most));
}

TEST_CASE("a name that AMQP cannot carry is never written") {
    const std::string name(256, 'x');
    FrameWriter writer;
    CHECK_FALSE(writer.message(1, head_of({"", {{name, 1}}, {}}), nullptr));
    CHECK_FALSE(writer.message(1, head_of({"", {}, {.type = name}}), nullptr));
    const Content empty;
    MessageHead head = head_of(empty);
    head.routing_key = name;
    CHECK_FALSE(writer.message(1, head, nullptr));
    CHECK(writer.size() == 0);
}

TEST_CASE("a publish and its headers are encoded byte for byte as rabbitmq-c encodes them") {
    Random random;
    std::string theirs(largest_frame, '\0');
    const amqp_bytes_t room{theirs.size(), theirs.data()};
    for (int round = 0; round < 300; ++round) {
        const Content content{"", any_table(random, 3), {.message_id = random.text(random.below(256))}};
        const std::string exchange = random.text(random.below(256));
        const std::string key = random.text(random.below(256));
        MessageHead head = head_of(content);
        head.exchange = exchange;
        head.routing_key = key;
        head.mandatory = random.chance(0.5);
        const MessageHead::Sizes sizes = head.encoded_sizes();

        std::string ours(sizes.method, '\0');
        REQUIRE((head.encode_method(ours.data()) == ours.data() + ours.size()));
        amqp_basic_publish_t publish{0, as_bytes(exchange), as_bytes(key), head.mandatory ? 1 : 0, 0};
        int size = amqp_encode_method(AMQP_BASIC_PUBLISH_METHOD, &publish, room);
        REQUIRE(read_big_endian<std::uint32_t>(ours.data()) == AMQP_BASIC_PUBLISH_METHOD);
        REQUIRE((ours.substr(4) == theirs.substr(0, static_cast<std::size_t>(size))));

        ours.assign(sizes.properties, '\0');
        REQUIRE((head.encode_properties(ours.data()) == ours.data() + ours.size()));
        Pool pool;
        amqp_basic_properties_t properties{};
        properties._flags = AMQP_BASIC_MESSAGE_ID_FLAG;
        properties.message_id = as_bytes(*content.properties.message_id);
        if (!content.headers.empty()) {
            properties._flags |= AMQP_BASIC_HEADERS_FLAG;
            properties.headers = to_amqp(content.headers, pool);
        }
        size = amqp_encode_properties(AMQP_BASIC_CLASS, &properties, room);
        REQUIRE((ours == theirs.substr(0, static_cast<std::size_t>(size))));
    }
}

TEST_CASE("a method may fill a frame, and no more") {
    FrameWriter writer;
    writer.limit_frames(20'000);
    const auto with_argument_of = [&writer](std::size_t size) {
        Pool pool;
        const Table arguments{{"large", std::string(size, 'x')}};
        amqp_queue_declare_t declare{0, as_bytes("queue"), 0, 0, 0, 0, 0, to_amqp(arguments, pool)};
        return writer.method(1, AMQP_QUEUE_DECLARE_METHOD, &declare);
    };
    CHECK_FALSE(with_argument_of(20'000));
    CHECK(writer.size() == 0);
    CHECK(with_argument_of(19'900));
    CHECK(writer.size() > 19'900);
}

TEST_CASE("what is not AMQP is refused with a hint") {
    CHECK_THROWS_WITH(Reading{}.feed("HTTP/1.1 400 Bad Request"), ContainsSubstring("check the port"));
    CHECK_THROWS_WITH(Reading{}.feed("\x15\x03\x03\x01\x02\x02\x0a"), ContainsSubstring("expects TLS"));
    std::string broken = delivery_of({"body", {}, {}});
    broken.back() = 'x';
    CHECK_THROWS_AS(Reading{}.feed(broken), ProtocolError);
}
