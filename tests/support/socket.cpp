#include "socket.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace consoomer::testing {
namespace {

int checked(int result, const char* call) {
    if (result < 0) {
        throw std::system_error{errno, std::generic_category(), call};
    }
    return result;
}

Socket open_socket() {
    return Socket{checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")};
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
    const int on = 1;
    checked(::setsockopt(socket.descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
    const sockaddr_in address = loopback(port);
    checked(::bind(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    return socket;
}

} // namespace

Socket::~Socket() {
    if (descriptor_ >= 0) {
        ::close(descriptor_);
    }
}

Socket Socket::reserve_port() {
    return bound_to(0);
}

Socket Socket::listen(std::uint16_t port) {
    Socket socket = bound_to(port);
    checked(::listen(socket.descriptor(), SOMAXCONN), "listen");
    return socket;
}

Socket Socket::connect(std::uint16_t port) {
    Socket socket = open_socket();
    const sockaddr_in address = loopback(port);
    if (::connect(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        return {};
    }
    return socket;
}

std::uint16_t Socket::port() const {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    checked(::getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
    return ntohs(address.sin_port);
}

} // namespace consoomer::testing
