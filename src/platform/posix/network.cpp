#include "platform/network.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace consoomer::detail::platform {

bool is_ipv4_address(const std::string& text) {
    in_addr parsed{};
    return inet_pton(AF_INET, text.c_str(), &parsed) == 1;
}

bool is_ipv6_address(const std::string& text) {
    in6_addr parsed{};
    return inet_pton(AF_INET6, text.c_str(), &parsed) == 1;
}

int open_tcp_socket(int family, std::error_code& error) {
    const int descriptor = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    error = {descriptor < 0 ? errno : 0, std::generic_category()};
    return descriptor;
}

int share_socket(int descriptor, std::error_code& error) {
    const int second = fcntl(descriptor, F_SETFD, FD_CLOEXEC) < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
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
