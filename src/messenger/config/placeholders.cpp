#include "placeholders.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

constexpr std::string_view blanks = " \t\r\n";

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// As PHP turns a scalar into a string; nothing for a list or a map.
std::optional<std::string> as_text(const Field& value) {
    if (const auto text = value.text()) {
        return std::string{*text};
    }
    if (const auto number = value.integer()) {
        return std::to_string(*number);
    }
    if (const auto* number = value.get_if<double>()) {
        std::array<char, 32> digits{};
        return std::string{digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), *number).ptr};
    }
    if (const auto* flag = value.get_if<bool>()) {
        return *flag ? "1" : "";
    }
    return value == Field{} ? std::optional{std::string{}} : std::nullopt;
}

/// `%2f/%41` in a DSN is percent-encoding, not a parameter named `2f/`.
bool looks_like_parameter(std::string_view name) {
    const auto is_hex = [](char c) {
        return std::string_view{"0123456789abcdefABCDEF"}.find(c) != std::string_view::npos;
    };
    const bool encoded = name.size() >= 2 && is_hex(name[0]) && is_hex(name[1]);
    return name.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-") ==
               std::string_view::npos &&
           (!encoded || (name.size() > 2 && name[0] >= 'a' && name[1] >= 'a'));
}

std::optional<Field> php_constant(std::string_view name) {
    constexpr std::array<std::pair<std::string_view, std::int64_t>, 6> flags{{{"AMQP_NOPARAM", 0},
                                                                              {"AMQP_DURABLE", 2},
                                                                              {"AMQP_PASSIVE", 4},
                                                                              {"AMQP_EXCLUSIVE", 8},
                                                                              {"AMQP_AUTODELETE", 16},
                                                                              {"AMQP_INTERNAL", 32}}};
    name.remove_prefix(name.starts_with('\\') ? 1 : 0);
    const auto* const found = std::ranges::find(flags, name, [](const auto& flag) { return flag.first; });
    return found != flags.end() ? std::optional<Field>{found->second} : std::nullopt;
}

} // namespace

Field Placeholders::resolve(const YamlNode& node) {
    depth_ = 0;
    return value_of(node);
}

void Placeholders::spend(std::size_t bytes) {
    constexpr std::size_t deepest = 32;
    constexpr std::size_t most_bytes = std::size_t{16} << 20U;
    bytes_ += bytes + sizeof(Field);
    if (depth_ > deepest || bytes_ > most_bytes) {
        throw refusal("its parameters refer to one another in a circle, or expand to more than 16 MiB");
    }
}

Field Placeholders::value_of(const YamlNode& node) {
    if (depth_ == 0) {
        asked_ = &node;
    }
    spend(node.key.size());
    if (!node.tag.empty()) {
        if (auto constant = node.tag == "!php/const" ? php_constant(node.value.text().value_or("")) : std::nullopt) {
            return *std::move(constant);
        }
        throw refusal("only PHP can work out a value tagged " + in_quotes(node.tag) + "; write the value itself");
    }
    if (node.kind == YamlNode::Kind::list) {
        Array items;
        for (const YamlNode& child : node.children) {
            items.push_back(value_of(child));
        }
        return items;
    }
    if (node.kind == YamlNode::Kind::map) {
        std::vector<TableEntry> entries;
        for (const YamlNode& child : node.children) {
            std::string key = as_text(expand(child.key)).value_or(child.key);
            entries.push_back({std::move(key), value_of(child)});
        }
        return Table{std::move(entries)};
    }
    const auto text = node.value.text();
    return text ? expand(*text) : node.value;
}

/// A text that is one placeholder and nothing else takes that placeholder's type.
Field Placeholders::expand(std::string_view text) {
    spend(text.size());
    std::string result;
    for (std::size_t at = 0; at < text.size();) {
        const std::size_t end = text[at] == '%' ? text.find('%', at + 1) : std::string_view::npos;
        if (end == at + 1) {
            result += '%';
            at += 2;
            continue;
        }
        const std::string_view name = end != std::string_view::npos ? text.substr(at + 1, end - at - 1) : "";
        auto value = name.empty() ? std::nullopt : placeholder(name);
        if (!value) {
            if (!name.empty() && looks_like_parameter(name)) {
                const bool in_password = text.find('@', end) != std::string_view::npos;
                throw refusal((in_password ? "a name between two % signs" : "the parameter " + in_quotes(name)) +
                              " is not defined under 'parameters' in this file; a literal % is written %%");
            }
            result += text[at++];
        } else if (name.size() + 2 == text.size()) {
            return *std::move(value);
        } else if (const auto part = as_text(*value)) {
            result += *part;
            at = end + 1;
        } else {
            throw refusal(in_quotes(name) + " is a list or a map, which cannot be part of a text");
        }
    }
    return result;
}

std::optional<Field> Placeholders::placeholder(std::string_view name) {
    std::optional<Field> value;
    ++depth_;
    if (name.starts_with("env(") && name.ends_with(')')) {
        const std::string_view expression = name.substr(4, name.size() - 5);
        value = variable(expression);
        if (!value) {
            throw refusal("the environment variable " + in_quotes(expression.substr(expression.rfind(':') + 1)) +
                          " is not set; Symfony's .env files are not read, so export it");
        }
    } else if (const auto found = parameters_.find(name); found != parameters_.end()) {
        value = value_of(found->second);
    }
    --depth_;
    return value;
}

/// Nothing if the variable is not set and has no default.
std::optional<Field> Placeholders::variable(std::string_view expression) {
    constexpr std::size_t longest = 1000;
    if (expression.size() > longest) {
        throw refusal("an env() placeholder is longer than 1000 bytes");
    }
    const std::size_t colon = expression.find(':');
    if (colon == std::string_view::npos) {
        if (auto value = environment_(std::string{expression})) {
            spend(value->size());
            return Field{*std::move(value)};
        }
        const auto fallback = parameters_.find("env(" + std::string{expression} + ")");
        return fallback != parameters_.end() ? std::optional{value_of(fallback->second)} : std::nullopt;
    }
    const std::string_view processor = expression.substr(0, colon);
    const std::string_view rest = expression.substr(colon + 1);
    if (const std::size_t second = rest.find(':'); processor == "default" && second != std::string_view::npos) {
        if (auto value = variable(rest.substr(second + 1)); value && *value != Field{} && value->text() != "") {
            return value;
        }
        auto fallback = second == 0 ? std::optional{Field{}} : placeholder(rest.substr(0, second));
        if (!fallback) {
            throw refusal("the parameter " + in_quotes(rest.substr(0, second)) +
                          " is not defined under 'parameters' in this file");
        }
        return fallback;
    }
    auto value = variable(rest);
    if (!value || *value == Field{}) {
        return value;
    }
    Field result = process(processor, as_text(*value).value_or(""), rest);
    spend(result.text().value_or("").size());
    return result;
}

Field Placeholders::process(std::string_view processor, const std::string& text, std::string_view expression) {
    const std::optional<Field> number = yaml_number(trimmed(text));
    if (processor == "string") {
        return text;
    }
    if (processor == "trim") {
        return trimmed(text);
    }
    if (processor == "resolve") {
        return expand(text);
    }
    if (processor == "file") {
        try {
            return read_small_file(text);
        } catch (const InvalidArgument&) {
            throw refusal(in_quotes(expression) + " does not name a readable file of at most 1 MiB");
        }
    }
    if (processor == "bool" || processor == "not") {
        const std::string word = dsn::lower_case(trimmed(text));
        const bool yes = word == "true" || word == "on" || word == "yes" || (number && as_text(*number) != "0");
        return yes == (processor == "bool");
    }
    if (processor != "int" && processor != "float") {
        throw refusal("the env() processor " + in_quotes(processor) +
                      " is not supported; use string, int, float, bool, not, trim, resolve, default or file");
    }
    if (!number || (processor == "int" && !number->integer())) {
        throw refusal(in_quotes(expression) + " is not " + (processor == "int" ? "a whole number" : "a number"));
    }
    const auto whole = number->integer();
    return processor == "float" && whole ? Field{static_cast<double>(*whole)} : *number;
}

} // namespace consoomer::detail::messaging
