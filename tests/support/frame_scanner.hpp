#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace consoomer::testing {

std::uint64_t big_endian(std::string_view bytes);

/// One piece of a byte stream: an AMQP frame, the protocol header, or any bytes of another protocol.
struct Piece {
    enum class Kind { frame, heartbeat, other };

    Kind kind = Kind::other;
    /// Zero if more bytes are needed.
    std::size_t size = 0;
    /// These three are set for a method frame.
    std::string method{};
    std::uint16_t channel = 0;
    std::string_view arguments{};
};

/// Whether a client that opens with `bytes` speaks plain AMQP.
bool opens_amqp(std::string_view bytes);

/// The piece that an AMQP stream starts with.
Piece first_piece(std::string_view stream);

} // namespace consoomer::testing
