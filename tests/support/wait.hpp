#pragma once

#include <chrono>
#include <functional>

namespace consoomer::testing {

using namespace std::chrono_literals;

/// How long a test waits for what should happen. Only a failing test waits that long.
inline constexpr std::chrono::seconds patience{30};

/// Polls until `condition` holds. False if `timeout` passes first.
[[nodiscard]] bool wait_until(const std::function<bool()>& condition, std::chrono::milliseconds timeout = patience);

/// Polls for all of `duration`, to show that something does not happen. False as soon as `condition` fails.
[[nodiscard]] bool holds_for(const std::function<bool()>& condition, std::chrono::milliseconds duration);

} // namespace consoomer::testing
