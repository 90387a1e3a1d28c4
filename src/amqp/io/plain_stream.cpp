#include "byte_stream.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace consoomer::detail {

namespace {

class PlainStream final : public ByteStream {
public:
    explicit PlainStream(int socket) : socket_{socket} {}

    Transfer handshake() override { return {}; }

    Transfer read(std::span<char> space) override {
        return outcome(recv(socket_, space.data(), space.size(), 0), Transfer::Status::wants_readable);
    }

    Transfer write(std::span<const std::string_view> pieces) override {
        std::array<iovec, pieces_per_write> vectors; // NOLINT(*-member-init): filled as far as it is used
        msghdr message{};
        message.msg_iov = vectors.data();
        for (const std::string_view piece : pieces) {
            vectors[message.msg_iovlen++] = {const_cast<char*>(piece.data()), piece.size()}; // NOLINT(*-const-cast)
        }
        return outcome(sendmsg(socket_, &message, MSG_NOSIGNAL), Transfer::Status::wants_writable);
    }

    [[nodiscard]] bool has_buffered() const override { return false; }

private:
    static Transfer outcome(ssize_t result, Transfer::Status if_busy) {
        if (result > 0) {
            return {.bytes = static_cast<std::size_t>(result)};
        }
        if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
            return {.status = if_busy};
        }
        return {.status = Transfer::Status::failed,
                .error = result == 0 ? "the peer closed the connection" : std::generic_category().message(errno)};
    }

    int socket_;
};

} // namespace

std::unique_ptr<ByteStream> plain_stream(int socket) {
    return std::make_unique<PlainStream>(socket);
}

} // namespace consoomer::detail
