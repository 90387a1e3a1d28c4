#pragma once

#include <filesystem>
#include <string>

namespace consoomer::detail::messaging {

/// What an application's composer.json and composer.lock say of how its .env files are read.
struct DotenvRules {
    /// Empty if none is read.
    std::string path = ".env";
    /// Whether the files win over real variables.
    bool overload = false;
    /// Whether `${NAME}` means the value that NAME has after the last file, and not the one that it has on that line.
    bool expands_last = false;
};

/// Either file may be missing. Throws `InvalidArgument` for one that cannot be read.
DotenvRules dotenv_rules_of(const std::filesystem::path& folder);

} // namespace consoomer::detail::messaging
