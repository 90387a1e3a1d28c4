#include "frame_reader.hpp"

#include "field_codec.hpp"

#include <consoomer/detail/config/message_limits.hpp>

#include <algorithm>
#include <cstring>

namespace consoomer::detail {

namespace {

constexpr std::size_t read_size = std::size_t{64} << 10U;
/// Far above any real method, and too small to hold a table that would overflow the stack.
constexpr std::size_t largest_method = std::size_t{8} << 10U;
/// The broker ignores the negotiated size for a message's headers, which can grow on their way.
constexpr std::size_t largest_header = std::size_t{16} << 20U;
/// A peer's word alone does not make us allocate more.
constexpr std::uint64_t largest_reservation = std::uint64_t{16} << 20U;

std::size_t payload_limit(unsigned char type) {
    switch (type) {
    case AMQP_FRAME_METHOD:
        return largest_method;
    case AMQP_FRAME_HEADER:
        return largest_header;
    case AMQP_FRAME_BODY:
        return largest_frame;
    case AMQP_FRAME_HEARTBEAT:
        return 0;
    case 'A':
        throw ProtocolError{"the peer does not speak AMQP 0-9-1"};
    case 0x15: // a TLS alert
        throw ProtocolError{"the port expects TLS; use amqps-consoomer://"};
    default:
        throw ProtocolError{"the peer does not speak AMQP; check the port"};
    }
}

} // namespace

std::span<char> FrameReader::space() {
    const std::size_t held = end_ - begin_;
    const std::size_t wanted = std::max(awaited_, held) + read_size;
    if (begin_ > 0 && (held == 0 || begin_ + wanted > buffer_.size())) {
        std::memmove(buffer_.data(), buffer_.data() + begin_, held);
        begin_ = 0;
        end_ = held;
    }
    if (buffer_.size() < wanted) {
        buffer_.resize(wanted);
    }
    return std::span{buffer_}.subspan(end_);
}

void FrameReader::commit(std::size_t count, FrameSink& sink) {
    end_ += count;
    awaited_ = 0;
    while (!stopped_ && end_ - begin_ >= frame_header_size) {
        const char* frame = buffer_.data() + begin_;
        const auto type = static_cast<unsigned char>(frame[0]);
        const auto channel = read_big_endian<std::uint16_t>(frame + 1);
        const std::size_t size = read_big_endian<std::uint32_t>(frame + 3);
        if (size > payload_limit(type)) {
            throw ProtocolError{"the peer sent a frame of " + std::to_string(size) + " bytes"};
        }
        if (end_ - begin_ < size + frame_overhead) {
            awaited_ = size + frame_overhead;
            return;
        }
        if (static_cast<unsigned char>(frame[frame_header_size + size]) != AMQP_FRAME_END) {
            throw ProtocolError{"the peer sent a frame with no end marker"};
        }
        begin_ += size + frame_overhead;
        const std::string_view payload{frame + frame_header_size, size};
        if (type == AMQP_FRAME_METHOD) {
            read_method(channel, payload, sink);
        } else if (type == AMQP_FRAME_HEADER) {
            read_header(channel, payload, sink);
        } else if (type == AMQP_FRAME_BODY) {
            read_body(channel, payload, sink);
        }
    }
}

FrameReader::Assembly& FrameReader::expecting(std::uint16_t channel, Assembly::Expect frame) {
    Assembly& assembly = assemblies_[channel];
    if (assembly.expect != frame) {
        throw ProtocolError{"the peer sent a message's frames out of order"};
    }
    return assembly;
}

void FrameReader::read_method(std::uint16_t channel, std::string_view payload, FrameSink& sink) {
    Assembly& assembly = expecting(channel, Assembly::Expect::method);
    pool_.recycle();
    void* decoded = nullptr;
    const auto id = payload.size() >= 4 ? read_big_endian<std::uint32_t>(payload.data()) : 0;
    if (id != update_secret_ok_method &&
        (id == 0 || amqp_decode_method(id, pool_.get(), as_bytes(payload.substr(4)), &decoded) < 0)) {
        throw ProtocolError{"the peer sent a method that cannot be decoded"};
    }
    const Method method{id, decoded};
    Inbound& message = assembly.message;
    if (id == AMQP_BASIC_DELIVER_METHOD) {
        const auto& deliver = method.as<amqp_basic_deliver_t>();
        message.consumer_tag = as_text(deliver.consumer_tag);
        message.delivery_tag = deliver.delivery_tag;
        message.redelivered = deliver.redelivered != 0;
        message.exchange = as_text(deliver.exchange);
        message.routing_key = as_text(deliver.routing_key);
    } else if (id == AMQP_BASIC_RETURN_METHOD) {
        const auto& returned = method.as<amqp_basic_return_t>();
        message.exchange = as_text(returned.exchange);
        message.routing_key = as_text(returned.routing_key);
    } else {
        sink.on_method(channel, method);
        return;
    }
    message.returned = id == AMQP_BASIC_RETURN_METHOD;
    message.poison.clear();
    assembly.expect = Assembly::Expect::header;
}

void FrameReader::read_header(std::uint16_t channel, std::string_view payload, FrameSink& sink) {
    Assembly& assembly = expecting(channel, Assembly::Expect::header);
    if (payload.size() < content_prefix_size || read_big_endian<std::uint16_t>(payload.data()) != AMQP_BASIC_CLASS) {
        throw ProtocolError{"the peer sent a malformed message header"};
    }
    Inbound& message = assembly.message;
    message.content = message.spare ? std::move(message.spare) : std::make_shared<Content>();
    message.content->body.clear();
    assembly.missing = read_big_endian<std::uint64_t>(payload.data() + 4);
    message.size = payload.size() + assembly.missing;
    assembly.expect = Assembly::Expect::body;

    std::string_view encoded = payload.substr(content_prefix_size);
    std::string flattened;
    if (nests_too_deep(encoded)) {
        message.poison = "its headers nest more than " + std::to_string(deepest_nesting) + " deep";
        encoded = flattened = with_deep_headers_as_bytes(encoded);
    }
    void* decoded = nullptr;
    if ((!flattened.empty() && nests_too_deep(encoded)) ||
        amqp_decode_properties(AMQP_BASIC_CLASS, pool_.get(), as_bytes(encoded), &decoded) < 0) {
        message.poison = "its headers are malformed";
        *message.content = {};
    } else {
        from_amqp(*static_cast<const amqp_basic_properties_t*>(decoded), *message.content);
    }
    const std::uint64_t limit = sink.body_limit(channel);
    if (assembly.missing > limit) {
        message.poison = "its body of " + std::to_string(assembly.missing) +
                         " bytes is above max_body_bytes=" + std::to_string(limit);
    }
    assembly.keeps_body = message.poison.empty() || sink.keeps_unreadable(channel);
    if (assembly.keeps_body && assembly.missing > limit) {
        message.body_file = std::make_shared<BodyFile>();
    } else if (assembly.keeps_body) {
        message.content->body.reserve(static_cast<std::size_t>(std::min(assembly.missing, largest_reservation)));
    }
    if (assembly.missing == 0) {
        read_body(channel, {}, sink);
    }
}

void FrameReader::read_body(std::uint16_t channel, std::string_view payload, FrameSink& sink) {
    Assembly& assembly = expecting(channel, Assembly::Expect::body);
    if (payload.size() > assembly.missing) {
        throw ProtocolError{"the peer sent a longer body than it announced"};
    }
    if (assembly.message.body_file) {
        assembly.message.body_file->append(payload);
    } else if (assembly.keeps_body) {
        assembly.message.content->body += payload;
    }
    assembly.missing -= payload.size();
    if (assembly.missing == 0) {
        assembly.expect = Assembly::Expect::method;
        sink.on_message(channel, assembly.message);
        assembly.message.content.reset();
        assembly.message.body_file.reset();
    }
}

} // namespace consoomer::detail
