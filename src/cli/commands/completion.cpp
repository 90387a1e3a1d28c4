#include "completion.hpp"

#include "amqp/config/dsn_text.hpp"
#include "cli/terminal/errors.hpp"
#include "platform/environment.hpp"
#include "platform/path.hpp"

#include <consoomer/messenger/config.hpp>

#include <completion_scripts.hpp> // which the build makes from the folder completion

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

namespace consoomer::cli {
namespace {

/// Each word, and its meaning.
using Candidates = std::vector<std::pair<std::string, std::string>>;

/// What the words before the cursor have said.
struct TypedSoFar {
    const CommandSyntax* command = nullptr;
    /// The flag whose value comes next.
    const CommandSyntax::Flag* open_flag = nullptr;
    std::size_t positionals = 0;
    bool flags_ended = false;
    std::string config{};
    std::string project{};

    void take_value(const std::string& value) {
        const std::string& flag = std::exchange(open_flag, nullptr)->names.back();
        if (flag == "--config" || flag == "--project") {
            (flag == "--config" ? config : project) = value;
        }
    }

    /// Of `--name=value`, it only opens the flag.
    void take_flag(const std::string& word) {
        const std::string name = word.substr(0, word.find('='));
        const auto flag = std::ranges::find_if(command->flags, [&name](const CommandSyntax::Flag& each) {
            return !each.placeholder.empty() && std::ranges::find(each.names, name) != each.names.end();
        });
        open_flag = flag != command->flags.end() ? &*flag : nullptr;
    }

    void take(const std::string& word) {
        const auto chosen = std::ranges::find(command->commands, word, &CommandSyntax::name);
        if (open_flag != nullptr) {
            if (word != "=") { // Bash makes three words of --name=value
                take_value(word);
            }
        } else if (word == "--" || flags_ended) {
            flags_ended = true;
        } else if (word.starts_with('-') && word != "-") {
            take_flag(word);
            if (const std::size_t equals = word.find('='); open_flag != nullptr && equals != std::string::npos) {
                take_value(word.substr(equals + 1));
            }
        } else if (chosen != command->commands.end()) {
            command = &*chosen;
        } else {
            ++positionals;
        }
    }

    /// What the help calls the word that comes next, or nothing.
    [[nodiscard]] std::string expected() const {
        if (open_flag != nullptr) {
            return open_flag->placeholder;
        }
        const std::vector<std::string>& names = command->positionals;
        if (positionals < names.size()) {
            return names[positionals];
        }
        return command->last_positional_repeats ? names.back() : "";
    }
};

/// The shell hands a word over as it was typed.
std::filesystem::path typed_path(std::string word) {
    std::erase_if(word, [](char c) { return c == '\'' || c == '"' || c == '\\'; });
    const auto home = detail::platform::environment_variable("HOME");
    return detail::platform::to_path(word.starts_with("~/") && home ? *home + word.substr(1) : word);
}

// A config that cannot be read has no names to offer, and a half-typed command is no place for its errors.
Candidates transports_of(const TypedSoFar& typed) try {
    messenger::Config config;
    if (!typed.project.empty()) {
        config = messenger::Config::from_project(typed_path(typed.project));
    } else if (std::filesystem::is_regular_file(typed_path(typed.config))) { // a pipe would hang the shell
        config = messenger::Config::from_yaml(typed_path(typed.config));
    }
    Candidates names;
    for (const messenger::TransportConfig& transport : config.transports) {
        if (detail::dsn::is_word(transport.name, "-_.")) { // Bash would put any other name on the line unquoted
            names.emplace_back(transport.name, "Transport");
        }
    }
    return names;
} catch (const std::exception&) {
    return {};
}

Candidates candidates_for(const TypedSoFar& typed, const std::string& current) {
    Candidates all;
    if (typed.open_flag == nullptr && current.starts_with('-')) {
        for (const CommandSyntax::Flag& flag : typed.command->flags) {
            for (const std::string& name : flag.names) {
                if (name.starts_with("--")) {
                    all.emplace_back(name, flag.meaning);
                }
            }
        }
    } else if (typed.expected() == "TARGET" || typed.expected() == "FROM" || typed.expected() == "TO") {
        all = transports_of(typed);
    } else if (typed.expected() == "SHELL") {
        for (const auto& [shell, script] : completion_scripts) {
            all.emplace_back(shell, "Shell");
        }
    } else if (typed.open_flag == nullptr && typed.positionals == 0) {
        for (const CommandSyntax& command : typed.command->commands) {
            all.emplace_back(command.name, command.summary);
        }
    }
    return all;
}

} // namespace

std::string completion_script(std::string_view shell) {
    for (const auto& [name, script] : completion_scripts) {
        if (name == shell) {
            return std::string{script};
        }
    }
    throw UsageError{"SHELL is bash, zsh or fish; see 'consoomer completion --help'"};
}

std::string completions(const CommandSyntax& program, std::span<const std::string> words) {
    TypedSoFar typed{.command = &program};
    const std::string current = words.empty() ? "" : words.back();
    for (const std::string& word : words.first(words.empty() ? 0 : words.size() - 1)) {
        typed.take(word);
    }
    if (typed.open_flag == nullptr && current.starts_with("--") && current.find('=') != std::string::npos) {
        typed.take_flag(current);
    }
    if (typed.flags_ended || typed.expected() == "FILE" || typed.expected() == "DIR") {
        return ":files\n";
    }
    std::string lines;
    for (const auto& [word, meaning] : candidates_for(typed, current)) {
        if (word.starts_with(current)) {
            lines.append(word).append("\t").append(meaning).append("\n");
        }
    }
    return lines;
}

} // namespace consoomer::cli
