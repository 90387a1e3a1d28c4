#pragma once

#include <consoomer/duration.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>

namespace consoomer::detail {

/// Runs the user's code in order and under no lock, on a thread that lives only while there is some to run.
/// Thread-safe. What still waits when it is destroyed runs all the same.
class CallbackThread {
public:
    static constexpr std::size_t most_waiting = 10'000;

    /// `name` is a literal.
    explicit CallbackThread(const char* name);

    /// Never blocks. False, with the callback dropped, if too many wait or `close` was called. The callback must catch
    /// what it throws. If no thread can be started this throws, and the callback waits for the next call.
    bool post(std::function<void()> callback);

    /// Whether all callbacks have ended by the deadline. From a callback it is false at once.
    bool await_idle(Clock::time_point deadline, const std::stop_token& stop = {});

    /// Destroys the callbacks that wait, on this thread.
    void drop_waiting();

    /// Drops the callbacks that wait, and any later ones. One that is running is left to end by itself.
    void close() noexcept;

private:
    struct Queue;
    const char* name_;
    std::shared_ptr<Queue> queue_;
};

} // namespace consoomer::detail
