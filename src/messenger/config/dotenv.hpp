#pragma once

#include <consoomer/messenger/config.hpp>

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::detail::messaging {

/// A variable as a .env file writes it.
struct DotenvEntry {
    struct Part {
        std::string text{};
        /// False in single quotes.
        bool expands = false;
    };

    std::string name{};
    std::vector<Part> parts{};
    /// The file and the line.
    std::string location{};
};

// Both throw `InvalidArgument`, naming the file and the line but no value.
std::vector<DotenvEntry> parse_dotenv(std::string_view text, const std::string& file);
/// For the .env.local.php that `composer dump-env` writes.
std::vector<DotenvEntry> parse_dumped_dotenv(std::string_view text, const std::string& file);

/// The length of the variable's name that `text` starts with, or 0.
std::size_t variable_name_length(std::string_view text);

/// The variables that a Symfony application sees: the real ones, and beneath them those of its .env files.
class Dotenv {
public:
    /// Throws `InvalidArgument` for a file that cannot be read.
    Dotenv(const std::filesystem::path& folder, messenger::Environment real);

    /// Throws `InvalidArgument` for a value that only PHP can work out.
    [[nodiscard]] std::optional<std::string> get(const std::string& name) const;

private:
    struct Value {
        std::string text{};
        /// Why it is not known. This matters only if the variable is used.
        std::string problem{};
    };

    struct Variable {
        DotenvEntry entry{};
        Value value{};
        /// What it replaced, which is what its own name means in its value.
        Value earlier{};
        bool is_final = false;
    };

    void load_files(const std::filesystem::path& base);
    void load_if_present(const std::filesystem::path& file);
    void define(DotenvEntry entry);
    void finalize(Variable& variable);
    Value evaluate(const Variable& variable);
    void expand(std::string_view text, const Variable& variable, Value& result);
    std::size_t expand_reference(std::string_view text, const Variable& variable, Value& result);
    Value referenced(const std::string& name, const Variable& from);

    messenger::Environment real_;
    std::map<std::string, Variable> variables_;
    bool files_win_ = false;
    bool all_loaded_ = false;
    std::size_t depth_ = 0;
    std::size_t bytes_ = 0;
};

} // namespace consoomer::detail::messaging
