#pragma once

#include "support/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <span>

// What socket.cpp needs of the system.
namespace consoomer::testing {

#ifdef SOCK_CLOEXEC
inline constexpr int uninherited_socket = SOCK_CLOEXEC;
#else
inline constexpr int uninherited_socket = 0;
#endif
inline constexpr int send_without_signal = MSG_NOSIGNAL;
using NativeSocket = int;
using BufferSize = std::size_t;

/// No child inherits it from now on.
inline Socket own_socket(int descriptor) {
    if (descriptor >= 0) {
        ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    return Socket{descriptor};
}

inline Socket new_socket() {
    return own_socket(::socket(AF_INET, SOCK_STREAM | uninherited_socket, 0));
}

inline Socket accept_on(int listener) {
#ifdef SOCK_CLOEXEC
    return Socket{::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)};
#else
    return own_socket(::accept(listener, nullptr, nullptr));
#endif
}

inline void close_native(int descriptor) {
    ::close(descriptor);
}

inline void make_non_blocking(int descriptor) {
    ::fcntl(descriptor, F_SETFL, O_NONBLOCK);
}

inline int poll_sockets(std::span<pollfd> watched, int milliseconds) {
    return ::poll(watched.data(), static_cast<nfds_t>(watched.size()), milliseconds);
}

inline int socket_error() {
    return errno;
}

inline bool socket_was_busy() {
    return errno == EAGAIN || errno == EINTR;
}

} // namespace consoomer::testing
