#pragma once

#include "platform/windows/win32.hpp"
#include "support/socket.hpp"

#include <ws2tcpip.h>

#include <span>

// What socket.cpp needs of the system.
namespace consoomer::testing {

inline constexpr int send_without_signal = 0;
using NativeSocket = SOCKET;
using BufferSize = int;

inline Socket new_socket() {
    return Socket{detail::platform::open_socket(AF_INET, SOCK_STREAM)};
}

inline Socket accept_on(SOCKET listener) {
    return Socket{static_cast<int>(::accept(listener, nullptr, nullptr))};
}

inline void close_native(SOCKET descriptor) {
    ::closesocket(descriptor);
}

inline void make_non_blocking(SOCKET descriptor) {
    u_long on = 1;
    ::ioctlsocket(descriptor, static_cast<long>(FIONBIO), &on);
}

inline int poll_sockets(std::span<pollfd> watched, int milliseconds) {
    return ::WSAPoll(watched.data(), static_cast<ULONG>(watched.size()), milliseconds);
}

inline int socket_error() {
    return ::WSAGetLastError();
}

inline bool socket_was_busy() {
    return socket_error() == WSAEWOULDBLOCK;
}

} // namespace consoomer::testing
