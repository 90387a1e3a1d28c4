#pragma once

#include <exception>
#include <functional>

namespace consoomer {

/// Gets the outcome of a call that does not wait. The argument is null on success, and otherwise holds the exception
/// that the blocking call would have thrown.
using Callback = std::function<void(std::exception_ptr)>;

namespace detail {

/// Asks for a call to end early. Its callback still comes, once. It never waits, and does nothing for a call that has
/// ended. Thread-safe.
using Canceller = std::function<void()>;

} // namespace detail

} // namespace consoomer
