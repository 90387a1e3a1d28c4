#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace consoomer {
struct TlsOptions;
}

namespace consoomer::detail {

/// What one step on a non-blocking stream came to.
struct Transfer {
    enum class Status { done, wants_readable, wants_writable, failed };

    Status status = Status::done;
    std::size_t bytes = 0;
    std::string error{};
    /// TLS itself refused, so trying again will not help.
    bool refused = false;
};

/// Reads and writes a connected socket. Nothing blocks.
class ByteStream {
public:
    ByteStream() = default;
    ByteStream(const ByteStream&) = delete;
    ByteStream& operator=(const ByteStream&) = delete;
    virtual ~ByteStream() = default;

    virtual Transfer handshake() = 0;
    virtual Transfer read(std::span<char> space) = 0;
    virtual Transfer write(std::span<const std::string_view> pieces) = 0;
    /// Whether it holds bytes that the socket no longer signals.
    [[nodiscard]] virtual bool has_buffered() const = 0;
};

/// The most pieces that one write takes.
inline constexpr std::size_t pieces_per_write = 64;

/// The certificates and the key, as their files were at one moment.
class TlsContext;

/// Reads the files, so it is not for the loop. A stream's `handshake` reports trouble with them.
std::shared_ptr<const TlsContext> load_tls_context(const TlsOptions& options);

/// Only for the I/O thread: OpenSSL's writes can raise SIGPIPE, and its error queue belongs to the calling thread.
std::unique_ptr<ByteStream> tls_stream(int socket, const std::string& host, const TlsContext& context);

} // namespace consoomer::detail
