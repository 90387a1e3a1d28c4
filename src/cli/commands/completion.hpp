#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::cli {

/// What a command takes, as far as completion needs to know.
struct CommandSyntax {
    struct Flag {
        /// With their dashes, the long one last.
        std::vector<std::string> names{};
        /// What its help calls its value, such as FILE. Empty if it takes none.
        std::string placeholder{};
        std::string meaning{};
    };

    std::string name{};
    std::string summary{};
    std::vector<Flag> flags{};
    /// The names of its other arguments, such as TARGET.
    std::vector<std::string> positionals{};
    bool last_positional_repeats = false;
    std::vector<CommandSyntax> commands{};
};

/// The script that makes `shell` ask this program for completions. Throws `UsageError` for an unknown shell.
std::string completion_script(std::string_view shell);

/// The answer to such a script. `words` are those after the program's name, up to the one at the cursor. Each line has
/// a word that may stand there, a tab and its meaning; or the one line `:files` asks for the shell's file names.
std::string completions(const CommandSyntax& program, std::span<const std::string> words);

} // namespace consoomer::cli
