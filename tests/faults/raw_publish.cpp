#include "raw_publish.hpp"

#include "support/socket.hpp"

#include <sys/socket.h>

#include <stdexcept>

namespace consoomer::testing {

namespace {

using namespace std::string_literals;

std::string big_endian(std::uint64_t value, std::size_t width) {
    std::string bytes;
    while (width-- > 0) {
        bytes += static_cast<char>(value >> (8 * width));
    }
    return bytes;
}

std::string sized(const std::string& bytes, std::size_t width) {
    return big_endian(bytes.size(), width) + bytes;
}

std::string frame(unsigned type, unsigned channel, const std::string& payload) {
    return big_endian(type, 1) + big_endian(channel, 2) + sized(payload, 4) + '\xCE';
}

std::string method(unsigned channel, unsigned class_id, unsigned method_id, const std::string& arguments) {
    return frame(1, channel, big_endian(class_id, 2) + big_endian(method_id, 2) + arguments);
}

/// Writes `request`, and skips the one frame that answers it.
void exchange(const Socket& socket, const std::string& request) {
    const auto read = [&](std::size_t size) {
        std::string bytes(size, '\0');
        if (::recv(socket.descriptor(), bytes.data(), size, MSG_WAITALL) != static_cast<ssize_t>(size)) {
            throw std::runtime_error{"the broker did not answer the raw publisher"};
        }
        return bytes;
    };
    (void)::send(socket.descriptor(), request.data(), request.size(), MSG_NOSIGNAL);
    std::size_t size = 0;
    for (const char byte : read(7).substr(3)) {
        size = size << 8U | static_cast<unsigned char>(byte);
    }
    read(size + 1);
}

} // namespace

void publish_nested(std::uint16_t port, const std::string& queue, const std::string& body, std::size_t depth) {
    std::string header = sized("nested", 1);
    while (depth-- > 0) {
        header += 'A' + big_endian(5 * depth, 4);
    }
    const Socket socket = Socket::connect(port);
    const timeval deadline{.tv_sec = 120, .tv_usec = 0};
    ::setsockopt(socket.descriptor(), SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof deadline);

    const std::string start_ok =
        method(0, 10, 11, sized("", 4) + sized("PLAIN", 1) + sized("\0guest\0guest"s, 4) + sized("en_US", 1));
    const std::string tune_ok = method(0, 10, 31, big_endian(1, 2) + big_endian(131'072, 4) + big_endian(0, 2));
    const std::string open = method(0, 10, 40, sized("/", 1) + "\0\0"s);
    const std::string open_channel = method(1, 20, 10, "\0"s);
    const std::string select_confirms = method(1, 85, 10, "\0"s);
    const std::string publish = method(1, 60, 40, "\0\0\0"s + sized(queue, 1) + '\0');
    const std::string properties =
        frame(2, 1, "\0\x3C\0\0"s + big_endian(body.size(), 8) + "\x20\0"s + sized(header, 4));
    for (const std::string& request : {"AMQP\0\0\x09\x01"s, start_ok, tune_ok + open, open_channel, select_confirms,
                                       publish + properties + frame(3, 1, body)}) {
        exchange(socket, request);
    }
}

} // namespace consoomer::testing
