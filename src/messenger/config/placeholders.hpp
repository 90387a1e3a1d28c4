#pragma once

#include "yaml_tree.hpp"

#include <consoomer/field.hpp>
#include <consoomer/messenger/config.hpp>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace consoomer::detail::messaging {

/// Fills in Symfony's `%parameter%` and `%env(processor:NAME)%`. Errors never show a value, which may be a password.
class Placeholders {
public:
    explicit Placeholders(messenger::Environment environment) : environment_{std::move(environment)} {}

    /// A later one of the same name replaces an earlier one.
    void define(const YamlNode& parameter) { parameters_.insert_or_assign(parameter.key, parameter); }

    /// The node as a `Field`, with `Table`s and `Array`s for maps and lists. Throws `InvalidArgument`.
    [[nodiscard]] Field resolve(const YamlNode& node);

private:
    Field value_of(const YamlNode& node);
    Field expand(std::string_view text);
    std::optional<Field> placeholder(std::string_view name);
    std::optional<Field> variable(std::string_view expression);
    [[nodiscard]] Field process(std::string_view processor, const std::string& text, std::string_view expression);
    [[nodiscard]] InvalidArgument refusal(const std::string& reason) const { return asked_->refusal(reason); }
    void spend(std::size_t bytes);

    messenger::Environment environment_;
    std::map<std::string, YamlNode, std::less<>> parameters_;
    /// The innermost node of the file's own structure that is being resolved.
    const YamlNode* asked_ = nullptr;
    std::size_t depth_ = 0;
    std::size_t bytes_ = 0;
};

} // namespace consoomer::detail::messaging
