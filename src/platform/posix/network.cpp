#include "platform/network.hpp"

#include "linux_calls.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace consoomer::detail::platform {

namespace {

/// Readies a socket that was opened without flags. On failure it sets `errno`.
bool set_socket_flags(int descriptor) {
#ifdef SO_NOSIGPIPE
    // macOS raises SIGPIPE on the whole process, so it does not help that our threads block it. This fails only on a
    // socket that is broken already.
    const int on = 1;
    setsockopt(descriptor, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
#endif
    return fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0;
}

} // namespace

bool is_ipv4_address(const std::string& text) {
    in_addr parsed{};
    return inet_pton(AF_INET, text.c_str(), &parsed) == 1;
}

bool is_ipv6_address(const std::string& text) {
    in6_addr parsed{};
    // macOS would accept a zone.
    return text.find('%') == std::string::npos && inet_pton(AF_INET6, text.c_str(), &parsed) == 1;
}

int open_tcp_socket(int family, std::error_code& error) {
#ifdef CONSOOMER_LINUX_CALLS
    const int descriptor = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
#else
    const int descriptor = socket(family, SOCK_STREAM, 0);
    if (descriptor >= 0) {
        set_socket_flags(descriptor);
    }
#endif
    error = {descriptor < 0 ? errno : 0, std::generic_category()};
    return descriptor;
}

int share_socket(int descriptor, std::error_code& error) {
    const int second = set_socket_flags(descriptor) ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    error = {second < 0 ? errno : 0, std::generic_category()};
    return second;
}

void close_socket(int descriptor) noexcept {
    close(descriptor);
}

void shut_down_socket(int descriptor) noexcept {
    shutdown(descriptor, SHUT_RDWR);
}

} // namespace consoomer::detail::platform
