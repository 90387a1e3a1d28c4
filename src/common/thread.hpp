#pragma once

#include "log.hpp"

#include <functional>
#include <thread>

namespace consoomer::detail {

/// The one way to start a thread. It never takes one of the program's signals, and what `run` throws goes to `log`
/// instead of ending the process. `name` is a literal of at most 15 characters. Throws `std::system_error`.
std::thread start_thread(const char* name, Log log, std::function<void()> run);

} // namespace consoomer::detail
