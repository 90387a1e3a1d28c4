#include "frame_writer.hpp"

#include <algorithm>
#include <array>

namespace consoomer::detail {

namespace {

/// Above this a body is written from where it is.
constexpr std::size_t largest_copied_body = std::size_t{16} << 10U;
/// A fuller piece is left alone, so that what has been written gets freed.
constexpr std::size_t full_piece = std::size_t{128} << 10U;
constexpr char frame_end = static_cast<char>(AMQP_FRAME_END);

void put_frame_header(char* frame, char type, std::uint16_t channel, std::size_t payload_size) {
    frame[0] = type;
    write_big_endian(frame + 1, channel);
    write_big_endian(frame + 3, static_cast<std::uint32_t>(payload_size));
}

/// Puts a frame at `offset` whose payload is `prefix` bytes, left to the caller, and what `encode` writes.
/// The scratch space grows only for the rare frame that needs it.
template <class Encode>
std::size_t encode_frame(std::vector<char>& scratch, std::size_t offset, std::size_t frame_max, char type,
                         std::uint16_t channel, std::size_t prefix, Encode encode) {
    for (;;) {
        char* frame = scratch.data() + offset;
        const std::size_t room = std::min(frame_max, scratch.size() - offset);
        const int size = encode(amqp_bytes_t{room - frame_overhead - prefix, frame + frame_header_size + prefix});
        if (size >= 0) {
            const std::size_t payload_size = prefix + static_cast<std::size_t>(size);
            put_frame_header(frame, type, channel, payload_size);
            frame[frame_header_size + payload_size] = frame_end;
            return payload_size + frame_overhead;
        }
        if (room == frame_max) {
            return 0;
        }
        scratch.resize(offset + frame_max);
    }
}

} // namespace

void FrameWriter::protocol_header() {
    append({"AMQP\x00\x00\x09\x01", 8});
}

void FrameWriter::heartbeat() {
    const std::array<char, frame_overhead> frame{AMQP_FRAME_HEARTBEAT, 0, 0, 0, 0, 0, 0, frame_end};
    append({frame.data(), frame.size()});
}

bool FrameWriter::method(std::uint16_t channel, amqp_method_number_t id, void* fields) {
    const std::size_t size = encode_method(channel, id, fields);
    if (size > 0) {
        append({scratch_.data(), size});
    }
    return size > 0;
}

bool FrameWriter::update_secret(std::string_view secret) {
    constexpr std::string_view reason = "renewal";
    std::string frame(frame_header_size + 8, '\0');
    write_big_endian(frame.data() + frame_header_size, update_secret_method);
    write_big_endian(frame.data() + frame_header_size + 4, static_cast<std::uint32_t>(secret.size()));
    frame.append(secret).append(1, static_cast<char>(reason.size())).append(reason).append(1, frame_end);
    put_frame_header(frame.data(), AMQP_FRAME_METHOD, 0, frame.size() - frame_overhead);
    if (frame.size() > frame_max_) {
        return false;
    }
    append(frame);
    return true;
}

bool FrameWriter::message(std::uint16_t channel, amqp_basic_publish_t publish, amqp_basic_properties_t& properties,
                          const std::shared_ptr<const Content>& content) {
    const std::size_t method_size = encode_method(channel, AMQP_BASIC_PUBLISH_METHOD, &publish);
    const std::size_t header_size = encode_header(method_size, channel, properties, content ? content->body.size() : 0);
    if (method_size == 0 || header_size == 0) {
        return false;
    }
    append({scratch_.data(), method_size + header_size});
    if (content) {
        append_body(channel, content);
    }
    return true;
}

std::size_t FrameWriter::encode_method(std::uint16_t channel, amqp_method_number_t id, void* fields) {
    const std::size_t size = encode_frame(scratch_, 0, frame_max_, AMQP_FRAME_METHOD, channel, sizeof id,
                                          [&](amqp_bytes_t room) { return amqp_encode_method(id, fields, room); });
    write_big_endian(scratch_.data() + frame_header_size, id);
    return size;
}

std::size_t FrameWriter::encode_header(std::size_t offset, std::uint16_t channel, amqp_basic_properties_t& properties,
                                       std::size_t body_size) {
    const std::size_t size =
        encode_frame(scratch_, offset, frame_max_, AMQP_FRAME_HEADER, channel, content_prefix_size,
                     [&](amqp_bytes_t room) { return amqp_encode_properties(AMQP_BASIC_CLASS, &properties, room); });
    char* prefix = scratch_.data() + offset + frame_header_size;
    write_big_endian(prefix, std::uint16_t{AMQP_BASIC_CLASS});
    write_big_endian(prefix + 2, std::uint16_t{0});
    write_big_endian(prefix + 4, std::uint64_t{body_size});
    return size;
}

void FrameWriter::append_body(std::uint16_t channel, const std::shared_ptr<const Content>& content) {
    for (std::string_view rest = content->body; !rest.empty();) {
        const std::string_view part = rest.substr(0, frame_max_ - frame_overhead);
        rest.remove_prefix(part.size());
        std::array<char, frame_header_size> header{};
        put_frame_header(header.data(), AMQP_FRAME_BODY, channel, part.size());
        append({header.data(), header.size()});
        if (part.size() > largest_copied_body) {
            pieces_.push_back({.borrowed = part, .owner = content});
            size_ += part.size();
        } else {
            append(part);
        }
        append({&frame_end, 1});
    }
}

void FrameWriter::append(std::string_view bytes) {
    if (pieces_.empty() || pieces_.back().owner || pieces_.back().bytes.size() >= full_piece) {
        pieces_.push_back({.bytes = std::move(spare_)});
        pieces_.back().bytes.clear();
    }
    pieces_.back().bytes += bytes;
    size_ += bytes.size();
}

std::span<const std::string_view> FrameWriter::peek(std::span<std::string_view> views) const {
    const std::size_t count = std::min(views.size(), pieces_.size());
    for (std::size_t i = 0; i < count; ++i) {
        views[i] = pieces_[i].view().substr(i == 0 ? written_ : 0);
    }
    return views.first(count);
}

void FrameWriter::consume(std::size_t count) {
    size_ -= count;
    written_ += count;
    while (!pieces_.empty() && written_ >= pieces_.front().view().size()) {
        written_ -= pieces_.front().view().size();
        if (pieces_.front().bytes.capacity() > spare_.capacity()) {
            spare_ = std::move(pieces_.front().bytes);
        }
        pieces_.pop_front();
    }
}

} // namespace consoomer::detail
