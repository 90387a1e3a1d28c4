#pragma once

#include <cstdint>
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

private:
    int descriptor_ = -1;
};

} // namespace consoomer::testing
