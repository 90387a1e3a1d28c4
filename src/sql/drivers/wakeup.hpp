#pragma once

#include <consoomer/duration.hpp>

namespace consoomer::sql::detail {

/// Lets one thread sleep on a socket until another wakes it. A signal given before the wait is not lost.
class Wakeup {
public:
    enum class Cause { signal, socket, deadline };

    Wakeup();
    Wakeup(const Wakeup&) = delete;
    Wakeup& operator=(const Wakeup&) = delete;
    ~Wakeup();

    void signal() const noexcept;

    /// `events` are those of poll(2). A ready socket goes before a signal, and a signal before the deadline.
    Cause wait(Clock::time_point deadline, int socket = -1, short events = 0) const;

private:
    int descriptor_;
};

} // namespace consoomer::sql::detail
