// An input is what a broker sends. The reader must make the same of it however the network splits it.

#include "fuzz_target.hpp"

#include "amqp/protocol/frame_reader.hpp"

#include <consoomer/detail/config/message_limits.hpp>

#include <algorithm>
#include <limits>

namespace {

using namespace consoomer;
using namespace consoomer::detail;

std::size_t depth_of(const Field& field) {
    std::size_t inner = 0;
    if (const auto* table = field.get_if<Table>()) {
        for (const TableEntry& entry : *table) {
            inner = std::max(inner, depth_of(entry.value));
        }
    } else if (const auto* array = field.get_if<Array>()) {
        for (const Field& element : *array) {
            inner = std::max(inner, depth_of(element));
        }
    } else {
        return 0;
    }
    return inner + 1;
}

class Transcript final : public FrameSink {
public:
    std::string text;

    void on_method(std::uint16_t channel, Method method) override {
        note(std::to_string(channel), std::to_string(method.id));
        if (method.id == AMQP_CONNECTION_START_METHOD) {
            note(as_text(method.as<amqp_connection_start_t>().mechanisms));
        } else if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
            note(as_text(method.as<amqp_connection_close_t>().reply_text));
        } else if (method.id == AMQP_CHANNEL_CLOSE_METHOD) {
            note(as_text(method.as<amqp_channel_close_t>().reply_text));
        }
    }

    void on_message(std::uint16_t channel, Inbound& message) override {
        const Content& content = *message.content;
        expect(content.body.size() <= body_limit(channel), "no body is above the limit");
        expect(message.poison.empty() || content.body.empty(), "a poisoned message's body is not kept");
        expect(depth_of(content.headers) <= deepest_nesting, "no headers nest past the limit");
        note(std::to_string(channel), message.exchange, message.routing_key, message.poison, content.body,
             content.properties.message_id.value_or("none"), std::to_string(content.headers.size()));
    }

    [[nodiscard]] std::uint64_t body_limit(std::uint16_t channel) const override {
        return channel % 2 == 1 ? 64 : std::numeric_limits<std::uint64_t>::max();
    }

    template <class... Parts>
    void note(const Parts&... parts) {
        (text.append(parts).append("|"), ...);
    }
};

std::string transcript_of(std::span<const std::uint8_t> bytes, std::size_t piece) {
    FrameReader reader;
    Transcript transcript;
    try {
        while (!bytes.empty()) {
            const std::span<char> space = reader.space();
            expect(!space.empty(), "there is always room to read");
            const std::size_t count = std::min({piece, space.size(), bytes.size()});
            std::copy_n(bytes.begin(), count, space.begin());
            bytes = bytes.subspan(count);
            reader.commit(count, transcript);
        }
    } catch (const ProtocolError& error) {
        transcript.note(error.what());
    }
    return transcript.text;
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string whole = transcript_of({data, size}, size);
    expect(transcript_of({data, size}, 1 + size % 23 + size / 64) == whole, "pieces read as the whole does", whole);
    return 0;
}
