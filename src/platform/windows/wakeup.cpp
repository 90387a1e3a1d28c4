#include "platform/wakeup.hpp"

#include "win32.hpp"

#include <consoomer/errors.hpp>

#include <algorithm>

namespace consoomer::detail::platform {

namespace {

/// `select` waits for nothing but sockets. Once this one is connected to itself, it hears nobody else.
bool connect_to_itself(SOCKET datagrams) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    int size = sizeof address;
    u_long non_blocking = 1;
    return bind(datagrams, generic, size) == 0 && getsockname(datagrams, generic, &size) == 0 &&
           connect(datagrams, generic, size) == 0 &&
           ioctlsocket(datagrams, static_cast<long>(FIONBIO), &non_blocking) == 0;
}

} // namespace

Wakeup::Wakeup() : descriptor_{open_socket(AF_INET, SOCK_DGRAM)} {
    if (descriptor_ < 0 || !connect_to_itself(as_socket(descriptor_))) {
        const std::error_code error = win32_error();
        closesocket(as_socket(descriptor_));
        throw Error{"cannot open a loopback socket: " + error.message(), {.retryable = true}};
    }
}

Wakeup::~Wakeup() {
    closesocket(as_socket(descriptor_));
}

void Wakeup::signal() const noexcept {
    send(as_socket(descriptor_), "!", 1, 0);
}

Wakeup::Cause Wakeup::wait(Clock::time_point deadline, int socket, Until until) const {
    const SOCKET signals = as_socket(descriptor_);
    const u_int others = socket < 0 ? 0 : 1;
    do {
        fd_set readable{1 + others, {signals, as_socket(socket)}};
        fd_set writable{until == Until::readable ? 0 : others, {as_socket(socket)}};
        fd_set failed{others, {as_socket(socket)}}; // a connect that fails shows only here
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(
            std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours{1}));
        timeval timeout{static_cast<long>(left.count() / 1000), static_cast<long>(left.count() % 1000 * 1000)};
        const int ready = select(0, &readable, &writable, &failed, &timeout);
        // After an error, the socket's owner learns of it by using the socket.
        const bool socket_failed = ready == SOCKET_ERROR && others > 0;
        if (socket_failed || ready > (FD_ISSET(signals, &readable) ? 1 : 0)) {
            return Cause::socket;
        }
        if (ready > 0) {
            for (char ignored = 0; recv(signals, &ignored, 1, 0) > 0;) {
            }
            return Cause::signal;
        }
    } while (Clock::now() < deadline);
    return Cause::deadline;
}

} // namespace consoomer::detail::platform
