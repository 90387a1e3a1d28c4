#include "frame_scanner.hpp"

#include "peer_connection.hpp"

#include <cctype>

namespace consoomer::testing {
namespace {

constexpr std::size_t protocol_header_size = 8;
constexpr std::size_t frame_header_size = 7;

/// From rabbitmq-c's AMQP_QUEUE_DECLARE_OK_METHOD to queue.declare-ok.
std::string method_name(amqp_method_number_t number) {
    const char* constant = amqp_method_name(number);
    if (constant == nullptr) {
        return "unknown";
    }
    std::string name{constant};
    name = name.substr(0, name.rfind('_')).substr(name.find('_') + 1);
    name.at(name.find('_')) = '.';
    for (char& letter : name) {
        letter = letter == '_' ? '-' : static_cast<char>(std::tolower(letter));
    }
    return name;
}

} // namespace

std::uint64_t big_endian(std::string_view bytes) {
    std::uint64_t number = 0;
    for (const char byte : bytes) {
        number = number << 8U | static_cast<unsigned char>(byte);
    }
    return number;
}

bool opens_amqp(std::string_view bytes) {
    return bytes.starts_with('A');
}

Piece first_piece(std::string_view stream) {
    if (stream.size() < protocol_header_size) {
        return {};
    }
    if (opens_amqp(stream)) {
        return {.kind = Piece::Kind::frame, .size = protocol_header_size};
    }
    const std::size_t payload_size = big_endian(stream.substr(3, 4));
    const std::size_t size = frame_header_size + payload_size + 1;
    if (stream.size() < size) {
        return {};
    }
    Piece piece{.kind = stream[0] == AMQP_FRAME_HEARTBEAT ? Piece::Kind::heartbeat : Piece::Kind::frame, .size = size};
    if (stream[0] == AMQP_FRAME_METHOD && payload_size >= 4) {
        const std::string_view payload = stream.substr(frame_header_size, payload_size);
        piece.method = method_name(static_cast<amqp_method_number_t>(big_endian(payload.substr(0, 4))));
        piece.channel = static_cast<std::uint16_t>(big_endian(stream.substr(1, 2)));
        piece.arguments = payload.substr(4);
    }
    return piece;
}

} // namespace consoomer::testing
