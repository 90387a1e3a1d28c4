#include "commands.hpp"

#include "cli/terminal/errors.hpp"

// In place of work.cpp, on a system for which src/platform cannot run a child.
namespace consoomer::cli {

ExitStatus run(const WorkArguments& /*arguments*/, const std::stop_token& /*stop*/) {
    throw UsageError{"work is not available on Windows; run it under WSL or in a Linux container, or write the worker "
                     "in C++ with consoomer::messenger"};
}

} // namespace consoomer::cli
