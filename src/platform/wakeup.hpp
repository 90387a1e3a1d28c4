#pragma once

#include <consoomer/duration.hpp>

namespace consoomer::detail::platform {

/// Lets one thread sleep on a socket until another wakes it. A signal given before the wait is not lost.
class Wakeup {
public:
    enum class Cause { signal, socket, deadline };
    enum class Until { readable, readable_or_writable };

    Wakeup();
    Wakeup(const Wakeup&) = delete;
    Wakeup& operator=(const Wakeup&) = delete;
    ~Wakeup();

    void signal() const noexcept;

    /// A ready socket goes before a signal, and a signal before the deadline.
    Cause wait(Clock::time_point deadline, int socket = -1, Until until = Until::readable) const;

private:
    int descriptor_ = -1;
    /// What `signal` writes to, which may be the same.
    int signal_descriptor_ = -1;
};

} // namespace consoomer::detail::platform
