#include "placeholders.hpp"

#include "env_processors.hpp"
#include "text_editing.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>

#include <cmath>
#include <cstdint>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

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

} // namespace

Placeholders::Placeholders(const Application& application) : application_{application} {
    const std::string folder = platform::to_text(application.folder);
    const std::string cache = folder + "/var/cache/" + application.environment;
    for (const auto& [name, value] : {std::pair{"kernel.environment", application.environment},
                                      {"kernel.project_dir", folder},
                                      {"kernel.cache_dir", cache},
                                      {"kernel.build_dir", cache},
                                      {"kernel.logs_dir", folder + "/var/log"}}) {
        define({.value = replaced(value, "%", "%%"), .key = name});
    }
    const auto debug = application.variables("APP_DEBUG");
    define(
        {.value = debug ? processed("bool", *debug) : Field{application.environment != "prod"}, .key = "kernel.debug"});
}

Field Placeholders::resolve(const YamlNode& node) {
    depth_ = 0;
    return value_of(node);
}

std::string Placeholders::text(const YamlNode* node) {
    const Field value = node != nullptr ? resolve(*node) : Field{};
    if (const auto number = value.integer()) {
        return std::to_string(*number);
    }
    if (node != nullptr && !value.text() && value != Field{}) {
        throw node->refusal("expected a text here");
    }
    return std::string{value.text().value_or("")};
}

bool Placeholders::flag(const YamlNode* node) {
    const Field value = node != nullptr ? resolve(*node) : Field{};
    if (node != nullptr && value.get_if<bool>() == nullptr && value != Field{}) {
        throw node->refusal("expected true or false");
    }
    return value == Field{true};
}

double Placeholders::number(const YamlNode& node, double least, double most, const std::string& wanted) {
    std::optional<Field> value = resolve(node);
    if (const auto digits = value->text()) {
        value = yaml_number(std::string{*digits});
    }
    const auto whole = value ? value->integer() : std::nullopt;
    const double* real = value ? value->get_if<double>() : nullptr;
    const double result = real != nullptr ? *real : static_cast<double>(whole.value_or(0));
    if ((real == nullptr && !whole) || std::isnan(result) || result < least || result > most ||
        (wanted.starts_with("a whole") && std::floor(result) != result)) {
        throw node.refusal("expected " + wanted);
    }
    return result;
}

void Placeholders::inline_collection(YamlNode& node) {
    const std::string_view name = node.value.text().value_or("");
    const bool is_placeholder = name.size() > 2 && name.starts_with('%') && name.ends_with('%');
    const auto found = is_placeholder ? parameters_.find(name.substr(1, name.size() - 2)) : parameters_.end();
    if (found != parameters_.end() && found->second.kind != YamlNode::Kind::scalar) {
        asked_ = &node;
        depth_ = 0;
        spend(found->second.bytes());
        node.kind = found->second.kind;
        node.value = {};
        node.children = found->second.children;
    }
}

std::string Placeholders::not_defined() const {
    return application_.is_whole ? " is not defined under 'parameters' in the application's YAML files"
                                 : " is not defined under 'parameters' in this file";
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
                              not_defined() + "; a literal % is written %%");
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
        value = variable(name.substr(4, name.size() - 5));
        if (!value) {
            throw refusal(missing_);
        }
    } else if (const auto found = parameters_.find(name); found != parameters_.end()) {
        value = value_of(found->second);
    }
    --depth_;
    return value;
}

/// Nothing if it leads to a variable, file or key that does not exist.
std::optional<Field> Placeholders::variable(std::string_view expression) {
    constexpr std::size_t longest = 1000;
    if (expression.size() > longest) {
        throw refusal("an env() placeholder is longer than 1000 bytes");
    }
    const auto take_word = [&expression] {
        const std::string_view word = expression.substr(0, expression.find(':'));
        expression.remove_prefix(word.size() + 1);
        return word;
    };
    if (!dsn::has(expression, ":")) {
        return plain_variable(std::string{expression});
    }
    const std::string_view processor = take_word();
    const bool has_argument = processor == "default" || processor == "key" || processor == "enum";
    if (has_argument && !dsn::has(expression, ":")) {
        throw refusal("the processor " + in_quotes(processor) + " takes a word before the variable's name");
    }
    const std::string_view argument = has_argument ? take_word() : "";
    if (processor == "default") {
        return with_default(argument, expression);
    }
    auto value = variable(expression);
    if (processor == "defined") {
        return Field{value && *value != Field{} && value->text() != ""};
    }
    return value && *value != Field{} ? process(processor, argument, *value, expression) : value;
}

std::optional<Field> Placeholders::plain_variable(const std::string& name) {
    std::optional<std::string> value;
    try {
        value = application_.variables(name);
    } catch (const InvalidArgument& error) {
        throw refusal(error.what());
    }
    if (value) {
        spend(value->size());
        return Field{*std::move(value)};
    }
    if (const auto fallback = parameters_.find("env(" + name + ")"); fallback != parameters_.end()) {
        return value_of(fallback->second);
    }
    missing_ = "the environment variable " + in_quotes(name) + " is not set" +
               (application_.is_whole
                    ? ", nor is it in the .env files for APP_ENV " + in_quotes(application_.environment)
                    : "; export it, or read the application's folder with its .env files (--project, from_project)");
    return std::nullopt;
}

std::optional<Field> Placeholders::with_default(std::string_view parameter, std::string_view expression) {
    if (auto value = variable(expression); value && *value != Field{} && value->text() != "") {
        return value;
    }
    auto fallback = parameter.empty() ? std::optional{Field{}} : placeholder(parameter);
    if (!fallback) {
        throw refusal("the parameter " + in_quotes(parameter) + not_defined());
    }
    return fallback;
}

std::optional<Field> Placeholders::process(std::string_view processor, std::string_view key, const Field& value,
                                           std::string_view expression) {
    const std::string text = as_text(value).value_or("");
    spend(text.size());
    if (processor == "resolve") {
        return expand(text);
    }
    std::optional<Field> result;
    try {
        if (processor == "key") {
            missing_ = in_quotes(expression) + " has no key " + in_quotes(key);
            result = entry_of(value, key);
        } else if (processor == "file") {
            missing_ = in_quotes(expression) + " does not name a readable file of at most 1 MiB";
            // PHP's console is run from the application's folder.
            const auto file =
                application_.is_whole ? application_.folder / platform::to_path(text) : platform::to_path(text);
            result = is_present(file) ? std::optional<Field>{read_small_file(file)} : std::nullopt;
        } else {
            result = processed(processor, value);
        }
    } catch (const InvalidArgument& error) {
        throw refusal(processor == "file" ? missing_ : in_quotes(expression) + ' ' + error.what());
    }
    spend(result ? result->text().value_or("").size() : 0);
    return result;
}

} // namespace consoomer::detail::messaging
