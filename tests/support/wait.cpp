#include "wait.hpp"

#include <algorithm>
#include <thread>

namespace consoomer::testing {

bool wait_until(const std::function<bool()>& condition, std::chrono::milliseconds timeout) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    for (auto pause = 1ms; !condition(); pause = std::min(pause + 1ms, 20ms)) {
        if (std::chrono::steady_clock::now() >= deadline) {
            return condition();
        }
        std::this_thread::sleep_for(pause);
    }
    return true;
}

bool holds_for(const std::function<bool()>& condition, std::chrono::milliseconds duration) {
    return !wait_until([&condition] { return !condition(); }, duration);
}

} // namespace consoomer::testing
