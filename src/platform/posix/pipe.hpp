#pragma once

#include "linux_calls.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace consoomer::detail::platform {

/// Opens a pipe that a child process does not inherit, with `flags` 0 or `O_NONBLOCK`. On failure it sets `errno`.
inline bool open_pipe(std::array<int, 2>& ends, int flags) {
#ifdef CONSOOMER_LINUX_CALLS
    return ::pipe2(ends.data(), O_CLOEXEC | flags) == 0;
#else
    if (::pipe(ends.data()) != 0) {
        return false;
    }
    for (const int end : ends) {
        ::fcntl(end, F_SETFD, FD_CLOEXEC);
        ::fcntl(end, F_SETFL, flags);
    }
    return true;
#endif
}

} // namespace consoomer::detail::platform
