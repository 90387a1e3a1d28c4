#pragma once

#include <string>
#include <system_error>

namespace consoomer::detail::platform {

/// Whether `text` is an address of that kind, with no brackets or zone.
bool is_ipv4_address(const std::string& text);
bool is_ipv6_address(const std::string& text);
inline bool is_ip_address(const std::string& text) {
    return is_ipv4_address(text) || is_ipv6_address(text);
}

/// A TCP socket that a child process does not inherit, or it would keep our deliveries unacked after we die.
int open_tcp_socket(int family, std::error_code& error);

/// A second descriptor for a socket that a library has opened. From now on a child process inherits neither.
int share_socket(int descriptor, std::error_code& error);
void close_socket(int descriptor) noexcept;

/// Ends both directions at once, and leaves the descriptor to its owner.
void shut_down_socket(int descriptor) noexcept;

} // namespace consoomer::detail::platform
