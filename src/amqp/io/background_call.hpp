#pragma once

#include "event_loop.hpp"

#include <functional>
#include <memory>

namespace consoomer::detail {

/// Work that can block and cannot be cancelled, on a thread of its own: a stuck one is left behind. For use on the
/// loop. Its continuation runs there, never within a call of this class, and not once the object is destroyed.
class BackgroundCall {
public:
    explicit BackgroundCall(EventLoop& loop);
    BackgroundCall(const BackgroundCall&) = delete;
    BackgroundCall& operator=(const BackgroundCall&) = delete;
    ~BackgroundCall();

    /// `work` returns the continuation. Throws `std::system_error` if the thread cannot start.
    void start(const char* thread_name, std::function<Task()> work);
    /// For when there is no work to do.
    void continue_with(Task continuation);

private:
    struct State;
    std::shared_ptr<State> state_;
};

} // namespace consoomer::detail
