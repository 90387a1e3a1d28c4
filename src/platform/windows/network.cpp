#include "platform/network.hpp"

#include "win32.hpp"

#include <ws2tcpip.h>

namespace consoomer::detail::platform {

bool is_ipv4_address(const std::string& text) {
    in_addr parsed{};
    return inet_pton(AF_INET, text.c_str(), &parsed) == 1;
}

bool is_ipv6_address(const std::string& text) {
    in6_addr parsed{};
    return text.find_first_of("[%") == std::string::npos && inet_pton(AF_INET6, text.c_str(), &parsed) == 1;
}

int open_tcp_socket(int family, std::error_code& error) {
    const int descriptor = open_socket(family, SOCK_STREAM);
    error = descriptor < 0 ? win32_error() : std::error_code{};
    return descriptor;
}

int share_socket(int descriptor, std::error_code& error) {
    WSAPROTOCOL_INFOW original{};
    SOCKET second = INVALID_SOCKET;
    if (SetHandleInformation(reinterpret_cast<HANDLE>(as_socket(descriptor)), HANDLE_FLAG_INHERIT, 0) &&
        WSADuplicateSocketW(as_socket(descriptor), GetCurrentProcessId(), &original) == 0) {
        second = WSASocketW(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, &original, 0,
                            WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    }
    error = second == INVALID_SOCKET ? win32_error() : std::error_code{};
    return static_cast<int>(second);
}

void close_socket(int descriptor) noexcept {
    closesocket(as_socket(descriptor));
}

void shut_down_socket(int descriptor) noexcept {
    shutdown(as_socket(descriptor), SD_BOTH);
}

} // namespace consoomer::detail::platform
