// Which .env files count, and what the references in their values mean.
#include "dotenv.hpp"

#include "composer.hpp"
#include "text_editing.hpp"
#include "yaml_tree.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <utility>

namespace consoomer::detail::messaging {

Dotenv::Dotenv(const std::filesystem::path& folder, messenger::Environment real) : real_{std::move(real)} {
    const DotenvRules rules = dotenv_rules_of(folder);
    files_win_ = rules.overload;
    if (!rules.path.empty()) {
        load_files(folder / platform::to_path(rules.path));
    }
    all_loaded_ = true;
    if (rules.expands_last) {
        for (auto& [name, variable] : variables_) {
            finalize(variable);
        }
    }
}

std::optional<std::string> Dotenv::get(const std::string& name) const {
    const auto found = variables_.find(name);
    if (found == variables_.end()) {
        return real_(name);
    }
    if (!found->second.value.problem.empty()) {
        throw InvalidArgument{found->second.value.problem};
    }
    return found->second.value.text;
}

void Dotenv::load_files(const std::filesystem::path& base) {
    const auto with_suffix = [&base](const std::string& suffix) {
        return platform::to_path(platform::to_text(base) + '.' + suffix);
    };
    if (const std::filesystem::path dump = with_suffix("local.php"); is_present(dump)) {
        const std::vector<DotenvEntry> entries =
            parse_dumped_dotenv(read_small_file(dump), printable(platform::to_text(dump)));
        const auto dumped_for = std::ranges::find(entries, "APP_ENV", &DotenvEntry::name);
        const auto wanted = real_("APP_ENV");
        if (files_win_ || dumped_for == entries.end() || !wanted || *wanted == dumped_for->parts.front().text) {
            std::ranges::for_each(entries, [this](const DotenvEntry& entry) { define(entry); });
            return;
        }
    }
    load_if_present(is_present(base) ? base : with_suffix("dist"));
    if (!get("APP_ENV")) {
        define({.name = "APP_ENV", .parts = {{"dev"}}});
    }
    if (get("APP_ENV") != "test") {
        load_if_present(with_suffix("local"));
    }
    if (const std::string environment = get("APP_ENV").value_or(""); environment != "local") {
        load_if_present(with_suffix(environment));
        load_if_present(with_suffix(environment + ".local"));
    }
}

void Dotenv::load_if_present(const std::filesystem::path& file) {
    if (is_present(file)) {
        for (DotenvEntry& entry : parse_dotenv(read_small_file(file), printable(platform::to_text(file)))) {
            define(std::move(entry));
        }
    }
}

// NOLINTBEGIN(misc-no-recursion): bounded by depth_
void Dotenv::define(DotenvEntry entry) {
    if (!files_win_ && real_(entry.name)) {
        return;
    }
    const auto replaced_one = variables_.find(entry.name);
    Variable variable{.earlier = replaced_one != variables_.end() ? replaced_one->second.value
                                                                  : Value{real_(entry.name).value_or("")}};
    bytes_ += variable.earlier.text.size();
    variable.entry = std::move(entry);
    variable.value = evaluate(variable);
    const std::string name = variable.entry.name;
    variables_.insert_or_assign(name, std::move(variable));
}

/// In a circle of references, the one that closes it gets the value from its own line.
void Dotenv::finalize(Variable& variable) {
    if (!std::exchange(variable.is_final, true)) {
        variable.value = evaluate(variable);
    }
}

Dotenv::Value Dotenv::evaluate(const Variable& variable) {
    Value result;
    for (const DotenvEntry::Part& part : variable.entry.parts) {
        const std::size_t start = result.text.size();
        if (part.expands) {
            expand(part.text, variable, result);
            result.text.replace(start, dsn::npos, replaced(std::string_view{result.text}.substr(start), R"(\\)", "\\"));
        } else {
            result.text += part.text;
        }
    }
    return result;
}

void Dotenv::expand(std::string_view text, const Variable& variable, Value& result) {
    constexpr std::size_t deepest = 32;
    constexpr std::size_t most_bytes = std::size_t{16} << 20U;
    const std::size_t last_bracket = text.rfind(')');
    ++depth_;
    for (std::size_t at = 0; at < text.size();) {
        if (depth_ > deepest || bytes_ > most_bytes) {
            throw InvalidArgument{variable.entry.location +
                                  ": its references go over 32 levels deep, or expand to more than 16 MiB"};
        }
        const std::size_t dollar = std::min(text.find('$', at), text.size());
        const std::string_view before = text.substr(at, dollar - at);
        const std::size_t backslashes = before.size() - (before.find_last_not_of('\\') + 1);
        const std::string_view after = text.substr(std::min(dollar + 1, text.size()));
        result.text += before;
        at = dollar + 1;
        if (dollar == text.size()) {
            break;
        }
        if (backslashes % 2 == 1) {
            result.text.back() = '$';
        } else if (!after.starts_with('(')) {
            at += expand_reference(after, variable, result);
        } else if (last_bracket == dsn::npos || last_bracket <= dollar + 2) {
            result.text += '$';
        } else if (result.problem.empty()) {
            result.problem = variable.entry.location + ": " + in_quotes(variable.entry.name) +
                             " is the output of a $(command), which is not run; export the variable instead";
        }
    }
    --depth_;
}

/// `text` follows a `$`, as in `NAME` or `{NAME:-default}`. Returns how much of it belongs to the reference.
std::size_t Dotenv::expand_reference(std::string_view text, const Variable& variable, Value& result) {
    const bool opened = text.starts_with('{');
    std::size_t end = opened ? 1 : 0;
    const std::string name{text.substr(end, variable_name_length(text.substr(end)))};
    end += name.size();
    std::string_view fallback;
    if (text.substr(end, 2) == ":-" || text.substr(end, 2) == ":=") {
        fallback = text.substr(end, text.find('}', end) - end);
        end += fallback.size();
    }
    const bool closed = text.substr(end, 1) == "}";
    if (name.empty() && fallback.empty() && !closed) {
        result.text += '$';
        return 0;
    }
    if (opened && !closed) {
        throw InvalidArgument{variable.entry.location + ": a ${ is never closed"};
    }
    Value value = referenced(name, variable);
    if (value.text.empty() && value.problem.empty() && !fallback.empty()) {
        if (fallback.find_first_of("'\"{") != dsn::npos) {
            value.problem = variable.entry.location + ": a default value cannot hold quotes or a '{'";
        } else {
            expand(fallback.substr(2), variable, value);
        }
        if (fallback.starts_with(":=") && !all_loaded_ && value.problem.empty()) {
            define({.name = name, .parts = {{value.text}}, .location = variable.entry.location});
        }
    }
    bytes_ += value.text.size() + value.problem.size();
    result.text += value.text + (closed && !opened ? "}" : "");
    result.problem = result.problem.empty() ? std::move(value.problem) : result.problem;
    return end + (closed ? 1 : 0);
}

Dotenv::Value Dotenv::referenced(const std::string& name, const Variable& from) {
    if (name == from.entry.name) {
        return from.earlier;
    }
    const auto found = variables_.find(name);
    if (found == variables_.end()) {
        return {real_(name).value_or("")};
    }
    if (all_loaded_) {
        finalize(found->second);
    }
    return found->second.value;
}
// NOLINTEND(misc-no-recursion)

} // namespace consoomer::detail::messaging
