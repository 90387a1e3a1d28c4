#pragma once

#include "message_head.hpp"
#include "rabbitmq.hpp"

#include <consoomer/envelope.hpp>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail {

/// Encodes frames and holds them until the socket takes them, so that many go out in one write. It does no I/O.
class FrameWriter {
public:
    /// The negotiated size.
    void limit_frames(std::size_t frame_max) noexcept { frame_max_ = frame_max; }
    [[nodiscard]] std::size_t frame_max() const noexcept { return frame_max_; }

    void protocol_header();
    void heartbeat();

    /// These return false, with nothing added, if the method or the properties do not fit a frame.
    bool method(std::uint16_t channel, amqp_method_number_t id, void* fields);
    bool update_secret(std::string_view secret);
    /// A large body is not copied: `content` is held until it is written.
    bool message(std::uint16_t channel, const MessageHead& head, const std::shared_ptr<const Content>& content);

    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    /// Fills `views` with the oldest bytes and returns the part that it used.
    [[nodiscard]] std::span<const std::string_view> peek(std::span<std::string_view> views) const;
    void consume(std::size_t count);

private:
    /// Bytes of our own, or a part of a body.
    struct Piece {
        std::string bytes{};
        std::string_view borrowed{};
        std::shared_ptr<const Content> owner{};

        [[nodiscard]] std::string_view view() const noexcept { return owner ? borrowed : bytes; }
    };

    /// The piece of our own to add to.
    std::string& last_piece();
    void append(std::string_view bytes);
    void append_body(std::uint16_t channel, const std::shared_ptr<const Content>& content);

    std::size_t frame_max_ = largest_frame;
    std::vector<char> scratch_ = std::vector<char>(4096);
    std::deque<Piece> pieces_;
    /// The written part of the first piece.
    std::size_t written_ = 0;
    std::size_t size_ = 0;
    /// An emptied piece's allocation, kept for the next.
    std::string spare_;
};

} // namespace consoomer::detail
