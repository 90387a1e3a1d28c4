#include "socket.hpp"

#ifdef _WIN32
#include "windows/socket_calls.hpp"
#else
#include "posix/socket_calls.hpp"
#endif

#include <system_error>
#include <vector>

namespace consoomer::testing {
namespace {

void check_socket_call(int result, const char* call) {
    if (result < 0) {
        throw std::system_error{socket_error(), std::system_category(), call};
    }
}

NativeSocket native(const Socket& socket) {
    return static_cast<NativeSocket>(socket.descriptor());
}

template <class Value>
int set_option(const Socket& socket, int level, int option, const Value& value) {
    return ::setsockopt(native(socket), level, option, reinterpret_cast<const char*>(&value), sizeof value);
}

Socket open_socket() {
    Socket socket = new_socket();
    check_socket_call(socket.descriptor(), "socket");
    return socket;
}

sockaddr_in loopback(std::uint16_t port) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return address;
}

Socket bound_to(std::uint16_t port) {
    Socket socket = open_socket();
    check_socket_call(set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1), "setsockopt");
    const sockaddr_in address = loopback(port);
    check_socket_call(::bind(native(socket), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    return socket;
}

template <class Count>
std::optional<std::size_t> bytes_moved(Count count) {
    if (count > 0) {
        return static_cast<std::size_t>(count);
    }
    return count < 0 && socket_was_busy() ? std::optional<std::size_t>{0} : std::nullopt;
}

} // namespace

Socket::~Socket() {
    if (*this) {
        close_native(native(*this));
    }
}

Socket Socket::reserve_port() {
    return bound_to(0);
}

Socket Socket::listen(std::uint16_t port) {
    Socket socket = bound_to(port);
    check_socket_call(::listen(native(socket), SOMAXCONN), "listen");
    return socket;
}

Socket Socket::connect(std::uint16_t port) {
    Socket socket = open_socket();
    const sockaddr_in address = loopback(port);
    if (::connect(native(socket), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        return {};
    }
    return socket;
}

std::uint16_t Socket::port() const {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    check_socket_call(::getsockname(native(*this), reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
    return ntohs(address.sin_port);
}

Socket Socket::accept() const {
    pollfd waiting{native(*this), POLLIN, 0};
    return *this && poll_sockets({&waiting, 1}, 0) > 0 ? accept_on(native(*this)) : Socket{};
}

void Socket::never_wait() const {
    make_non_blocking(native(*this));
    set_option(*this, IPPROTO_TCP, TCP_NODELAY, 1);
}

void Socket::reset_on_close() const {
    set_option(*this, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
}

std::optional<std::size_t> Socket::receive(std::span<char> space) const {
    return bytes_moved(::recv(native(*this), space.data(), static_cast<BufferSize>(space.size()), 0));
}

std::optional<std::size_t> Socket::send(std::string_view bytes) const {
    return bytes_moved(::send(native(*this), bytes.data(), static_cast<BufferSize>(bytes.size()), send_without_signal));
}

void Socket::wait_for_any(std::span<const Socket* const> readable, std::span<const Socket* const> writable) {
    std::vector<pollfd> watched;
    const auto watch = [&watched](std::span<const Socket* const> sockets, short event) {
        for (const Socket* socket : sockets) {
            if (*socket) {
                watched.push_back({native(*socket), event, 0});
            }
        }
    };
    watch(readable, POLLIN);
    watch(writable, POLLOUT);
    poll_sockets(watched, -1);
}

} // namespace consoomer::testing
