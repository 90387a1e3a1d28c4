#pragma once

#include <stdexcept>

namespace consoomer::cli {

enum class ExitStatus { done = 0, failed = 1, usage = 2 };

/// The command line or the configuration is wrong.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// The command could not do its work.
struct CommandError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Nobody reads stdout any more, as after `| head`.
struct OutputClosed : std::runtime_error {
    OutputClosed() : std::runtime_error{"stdout was closed"} {}
};

} // namespace consoomer::cli
