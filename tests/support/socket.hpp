#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace consoomer::testing {

/// Owns a TCP socket on 127.0.0.1.
class Socket {
public:
    Socket() = default;
    explicit Socket(int descriptor) : descriptor_{descriptor} {}
    Socket(Socket&& other) noexcept : descriptor_{std::exchange(other.descriptor_, -1)} {}
    Socket& operator=(Socket&& other) noexcept {
        std::swap(descriptor_, other.descriptor_);
        return *this;
    }
    ~Socket();

    /// Holds a free port, which refuses connections.
    static Socket reserve_port();
    /// Listens on a free port, or on one that is reserved. Until someone accepts, clients connect and hear nothing.
    static Socket listen(std::uint16_t port = 0);
    /// An empty socket if the port refuses.
    static Socket connect(std::uint16_t port);

    explicit operator bool() const { return descriptor_ >= 0; }
    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] std::uint16_t port() const;

    /// An empty socket if no client waits.
    [[nodiscard]] Socket accept() const;
    /// From now on `receive()` and `send()` do not wait, and small writes go out at once.
    void never_wait() const;
    void reset_on_close() const;
    /// These say how many bytes have moved, and nothing if the connection has ended.
    [[nodiscard]] std::optional<std::size_t> receive(std::span<char> space) const;
    std::optional<std::size_t> send(std::string_view bytes) const; // NOLINT(modernize-use-nodiscard)

    /// Waits until one of the first can be read, or one of the second written. Empty sockets do not count.
    static void wait_for_any(std::span<const Socket* const> readable, std::span<const Socket* const> writable);

private:
    int descriptor_ = -1;
};

} // namespace consoomer::testing
