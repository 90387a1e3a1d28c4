#pragma once

#include <string>
#include <vector>

namespace consoomer::detail::platform {

/// What follows the program's name, given the arguments of `main`. On Windows those lack what the system's code page
/// cannot hold, so the command line is read again, as UTF-8.
std::vector<std::string> program_arguments(int count, char** words);

} // namespace consoomer::detail::platform
