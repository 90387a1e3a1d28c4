#pragma once

#include "yaml_tree.hpp"

#include <consoomer/field.hpp>
#include <consoomer/messenger/config.hpp>

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace consoomer::detail::messaging {

/// The application whose settings are read.
struct Application {
    /// It may throw `InvalidArgument` for a variable that only PHP can work out.
    messenger::Environment variables{};
    /// `kernel.environment`, and `kernel.project_dir`, which is absolute.
    std::string environment{};
    std::filesystem::path folder{};
    /// Whether all its files are read, and not just one.
    bool is_whole = false;
};

/// Fills in Symfony's `%parameter%` and `%env(processor:NAME)%`. Errors never show a value, which may be a password.
class Placeholders {
public:
    /// It starts with the kernel's parameters. The application must outlive it.
    explicit Placeholders(const Application& application);

    /// A later one of the same name replaces an earlier one.
    void define(const YamlNode& parameter) { parameters_.insert_or_assign(parameter.key, parameter); }

    // The rest throw `InvalidArgument`.

    /// The node as a `Field`, with `Table`s and `Array`s for maps and lists.
    [[nodiscard]] Field resolve(const YamlNode& node);
    /// Empty if it is absent or null.
    [[nodiscard]] std::string text(const YamlNode* node);
    /// False if it is absent or null.
    [[nodiscard]] bool flag(const YamlNode* node);
    /// `wanted` describes the range. If it starts with "a whole", a fraction is refused too.
    [[nodiscard]] double number(const YamlNode& node, double least, double most, const std::string& wanted);
    /// If the node is just the name of a parameter that is a map or a list, it becomes that.
    void inline_collection(YamlNode& node);

private:
    Field value_of(const YamlNode& node);
    Field expand(std::string_view text);
    std::optional<Field> placeholder(std::string_view name);
    std::optional<Field> variable(std::string_view expression);
    std::optional<Field> plain_variable(const std::string& name);
    std::optional<Field> with_default(std::string_view parameter, std::string_view expression);
    std::optional<Field> process(std::string_view processor, std::string_view key, const Field& value,
                                 std::string_view expression);
    [[nodiscard]] InvalidArgument refusal(const std::string& reason) const { return asked_->refusal(reason); }
    [[nodiscard]] std::string not_defined() const;
    void spend(std::size_t bytes);

    const Application& application_;
    std::map<std::string, YamlNode, std::less<>> parameters_;
    /// The innermost node of the file's own structure that is being resolved.
    const YamlNode* asked_ = nullptr;
    /// Why `variable` last gave nothing.
    std::string missing_;
    std::size_t depth_ = 0;
    std::size_t bytes_ = 0;
};

} // namespace consoomer::detail::messaging
