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

} // namespace

void FrameWriter::protocol_header() {
    append({"AMQP\x00\x00\x09\x01", 8});
}

void FrameWriter::heartbeat() {
    const std::array<char, frame_overhead> frame{AMQP_FRAME_HEARTBEAT, 0, 0, 0, 0, 0, 0, frame_end};
    append({frame.data(), frame.size()});
}

/// The scratch space grows only for the rare method that needs it.
bool FrameWriter::method(std::uint16_t channel, amqp_method_number_t id, void* fields) {
    for (;; scratch_.resize(frame_max_)) {
        char* payload = scratch_.data() + frame_header_size;
        const std::size_t room = std::min(frame_max_, scratch_.size());
        if (const int size = amqp_encode_method(id, fields, {room - frame_overhead - sizeof id, payload + sizeof id});
            size >= 0) {
            const std::size_t payload_size = sizeof id + static_cast<std::size_t>(size);
            put_frame_header(scratch_.data(), AMQP_FRAME_METHOD, channel, payload_size);
            write_big_endian(payload, id);
            payload[payload_size] = frame_end;
            append({scratch_.data(), payload_size + frame_overhead});
            return true;
        }
        if (room == frame_max_) {
            return false;
        }
    }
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

bool FrameWriter::message(std::uint16_t channel, const MessageHead& head,
                          const std::shared_ptr<const Content>& content) {
    const MessageHead::Sizes sizes = head.encoded_sizes();
    const std::size_t header_size = content_prefix_size + sizes.properties;
    if (std::max(sizes.method, header_size) + frame_overhead > frame_max_) {
        return false;
    }
    const std::size_t size = sizes.method + header_size + (2 * frame_overhead);
    std::string& bytes = last_piece();
    bytes.append(size, frame_end); // all but the two end markers are overwritten
    size_ += size;

    char* frame = bytes.data() + bytes.size() - size;
    put_frame_header(frame, AMQP_FRAME_METHOD, channel, sizes.method);
    frame = head.encode_method(frame + frame_header_size) + 1;
    put_frame_header(frame, AMQP_FRAME_HEADER, channel, header_size);
    char* prefix = frame + frame_header_size;
    write_big_endian(prefix, std::uint16_t{AMQP_BASIC_CLASS});
    write_big_endian(prefix + 2, std::uint16_t{0});
    write_big_endian(prefix + 4, std::uint64_t{content ? content->body.size() : 0});
    head.encode_properties(prefix + content_prefix_size);
    if (content) {
        append_body(channel, content);
    }
    return true;
}

void FrameWriter::append_body(std::uint16_t channel, const std::shared_ptr<const Content>& content) {
    for (std::string_view rest = content->body; !rest.empty();) {
        const std::string_view part = rest.substr(0, frame_max_ - frame_overhead);
        rest.remove_prefix(part.size());
        std::array<char, frame_header_size> header{};
        put_frame_header(header.data(), AMQP_FRAME_BODY, channel, part.size());
        std::string& bytes = last_piece().append(header.data(), header.size());
        if (part.size() > largest_copied_body) {
            pieces_.push_back({.borrowed = part, .owner = content});
            last_piece() += frame_end;
        } else {
            bytes.append(part) += frame_end;
        }
        size_ += part.size() + frame_overhead;
    }
}

std::string& FrameWriter::last_piece() {
    if (!pieces_.empty()) {
        if (Piece& last = pieces_.back(); !last.owner && last.bytes.size() < full_piece) {
            return last.bytes;
        }
    }
    spare_.clear();
    pieces_.push_back({.bytes = std::move(spare_)});
    return pieces_.back().bytes;
}

void FrameWriter::append(std::string_view bytes) {
    last_piece() += bytes;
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
