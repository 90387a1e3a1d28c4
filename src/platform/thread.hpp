#pragma once

#include <functional>
#include <thread>

namespace consoomer::detail::platform {

/// A thread that never takes one of the program's signals. Others start theirs through common/thread.hpp.
std::thread spawn_thread(const char* name, std::function<void()> run);

} // namespace consoomer::detail::platform
