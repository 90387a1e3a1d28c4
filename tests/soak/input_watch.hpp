#pragma once

#include <unistd.h>

#include <stop_token>
#include <thread>

namespace soak {

/// A source that stops when standard input ends: the driver has closed it, or has died.
inline std::stop_source stop_at_end_of_input() {
    const std::stop_source source;
    std::thread{[source]() mutable {
        char byte = 0;
        while (::read(STDIN_FILENO, &byte, 1) > 0) {
        }
        source.request_stop();
    }}.detach();
    return source;
}

} // namespace soak
