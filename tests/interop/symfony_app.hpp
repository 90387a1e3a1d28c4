#pragma once

#include "support/paths.hpp"
#include "support/process.hpp"

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::testing {

/// A copy of the FrameworkBundle application in tests/interop/app, which a test may change.
///
/// Its transports are `async` and `failed`. Its .env names their variables, and puts both in an SQLite file of its
/// own. `RETRIES` and `RETRY_DELAY` (milliseconds) set the retry strategy of `async`.
class SymfonyApp {
public:
    using Variables = std::map<std::string, std::string>;

    /// `local` goes into .env.local. No value may hold a single quote.
    explicit SymfonyApp(const Variables& local = {}) {
        std::filesystem::copy(source_path("tests/interop/app"), path(), std::filesystem::copy_options::recursive);
        std::filesystem::create_directories(path() / "var");
        std::string lines;
        for (const auto& [name, value] : local) {
            lines.append(name).append("='").append(value).append("'\n");
        }
        write(".env.local", lines);
    }

    [[nodiscard]] const std::filesystem::path& path() const { return folder_.path(); }

    /// Adds or replaces a file, and clears Symfony's cache, which would hide the change.
    void write(std::string_view name, std::string_view content) const {
        std::filesystem::create_directories((path() / name).parent_path());
        folder_.write(name, content);
        std::filesystem::remove_all(path() / "var/cache");
    }

    /// The command line of bin/console, for a `Process` with `options()`.
    [[nodiscard]] std::vector<std::string> command(std::vector<std::string> arguments) const {
        arguments.insert(arguments.begin(), {"php", folder_.file("bin/console"), "--no-ansi", "--no-interaction"});
        return arguments;
    }

    /// An environment with `variables`, and without those of this process that would override the .env files.
    [[nodiscard]] static ProcessOptions options(const Variables& variables = {}) {
        ProcessOptions options{.env = {{"COLUMNS", "250"}}};
        for (const char* name : {"APP_ENV", "APP_DEBUG", "APP_SECRET", "DATABASE_URL", "MESSENGER_TRANSPORT_DSN"}) {
            options.env[name] = std::nullopt;
        }
        for (const auto& [name, value] : variables) {
            options.env[name] = value;
        }
        return options;
    }

    /// Runs bin/console to its end and returns stdout. Throws, quoting the output, unless the status is 0.
    // NOLINTNEXTLINE(modernize-use-nodiscard)
    std::string console(std::vector<std::string> arguments, const Variables& variables = {}) const {
        return run_checked(command(std::move(arguments)), options(variables));
    }

private:
    TempDir folder_;
};

} // namespace consoomer::testing
