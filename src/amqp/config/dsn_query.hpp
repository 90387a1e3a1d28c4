#pragma once

#include "dsn_text.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/field.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// A DSN's query and a table of options, as one tree of settings.
namespace consoomer::detail::dsn {

using Warnings = std::vector<std::string>;

/// No option nests this deep. The bound keeps recursion short whatever the input.
inline constexpr std::size_t deepest_setting = 8;

/// A value, or a group of settings. As in PHP, a list is a group whose names are numbers.
struct Setting {
    std::string name{};
    /// What errors call it.
    std::string label{};
    Field value{};
    std::vector<Setting> children{};
    bool is_group = false;
    /// Its name is only its place in a list.
    bool listed = false;
    /// It comes from a query, where all values are text.
    bool untyped = false;
    /// The query gives it different values, of which the last counts.
    bool repeated = false;
    /// The name of the next child that `[]` appends.
    std::uint64_t next_index = 0;

    [[nodiscard]] bool is_null() const { return !is_group && value.get_if<std::nullptr_t>() != nullptr; }
    [[nodiscard]] bool is_blank() const { return is_null() || (!is_group && value.text() == ""); }

    /// The child of that name, which is added if need be. An empty name appends to a list.
    Setting& child(std::string_view child_name) {
        is_group = true;
        if (child_name.empty()) {
            return children.emplace_back(Setting{.name = std::to_string(next_index++), .listed = true});
        }
        if (const auto found = std::ranges::find(children, child_name, &Setting::name); found != children.end()) {
            return *found;
        }
        if (const auto index = to_number<std::uint32_t>(child_name)) {
            next_index = std::max(next_index, std::uint64_t{*index} + 1);
        }
        return children.emplace_back(Setting{.name = std::string{child_name}});
    }
};

/// `a[b][]` as `a`, `b` and an empty name.
inline std::vector<std::string_view> split_key(std::string_view key, const std::string& label) {
    std::vector<std::string_view> names{key.substr(0, key.find('['))};
    key.remove_prefix(names.front().size());
    while (key.starts_with('[') && has(key, "]")) {
        names.push_back(key.substr(1, key.find(']') - 1));
        key.remove_prefix(names.back().size() + 2);
    }
    if (names.front().empty() || !key.empty()) {
        refuse(label + " is not a name followed by pairs of brackets, such as queues[orders][binding_keys][]");
    }
    if (names.size() > deepest_setting) {
        refuse(label + " is nested too deeply; an argument can only be a text, a number or a boolean");
    }
    return names;
}

/// Refuses a value that has swallowed the next parameter.
inline void refuse_wrong_separator(std::string_view value, const std::string& label) {
    const std::size_t separator = value.find_first_of("?;");
    const std::size_t equals = value.find('=', separator);
    if (equals != npos && is_word(value.substr(separator + 1, equals - separator - 1), "_.-[]%")) {
        refuse(label + " runs into the next parameter; separate them with '&', or percent-encode the '?' or ';'");
    }
}

inline void add_parameter(Setting& root, std::string_view key, std::string value, const std::string& label,
                          Warnings& warnings) {
    Setting* setting = &root;
    for (const std::string_view name : split_key(key, label)) {
        if (!setting->is_group && !setting->is_blank()) {
            refuse(label + " is given both with and without brackets; keep one form");
        }
        setting = &setting->child(name);
        setting->label = setting->label.empty() ? label : setting->label;
    }
    if (setting->is_group && !value.empty()) {
        refuse(label + " is given both with and without brackets; keep one form");
    }
    if (setting->untyped && setting->value.text() != value) {
        setting->repeated = true;
        warnings.push_back(label + " is given more than once; the last value counts");
    }
    setting->value = std::move(value);
    setting->untyped = true;
}

inline Setting settings_of_query(std::string_view query, Dialect dialect, Warnings& warnings) {
    Setting root{.is_group = true};
    // A password in the query may run on past a raw '&', so from there on keys are not quoted.
    bool after_password = false;
    std::size_t position = 0;
    for (const std::string_view parameter : split(query, '&')) {
        if (parameter.empty()) {
            continue;
        }
        const std::string_view raw_key = parameter.substr(0, parameter.find('='));
        const std::string_view raw_value = parameter.substr(std::min(raw_key.size() + 1, parameter.size()));
        const std::string place = "parameter " + std::to_string(++position) + " of the DSN's query";
        const std::string key = form_decoded(raw_key, dialect, place);
        const std::string name = lower_case(key.substr(0, key.find('[')));
        const bool is_password = has(name, "passw") || has(name, "passphrase");
        after_password = after_password || is_password;
        const std::string label = after_password ? place : "option " + in_quotes(key);

        if (key.starts_with("amp;")) {
            refuse("the DSN has '&amp;' in it, as if copied from HTML or XML; write a plain '&'");
        }
        refuse_leftovers(raw_key, label);
        refuse_leftovers(raw_value, label);
        if (!is_password) {
            refuse_wrong_separator(raw_value, label);
        }
        if (raw_key.size() == parameter.size() && dialect == Dialect::consoomer && !key.starts_with("queues[")) {
            refuse(label + " has no '=' and value; if the '&' before it is part of a value, write that as %26");
        }
        add_parameter(root, key, form_decoded(raw_value, dialect, label), label, warnings);
    }
    return root;
}

// NOLINTBEGIN(misc-no-recursion): bounded by deepest_setting
inline void fill_setting(Setting& setting, const Field& field, const std::string& key, std::size_t depth) {
    setting.label = "option " + in_quotes(key);
    if (depth > deepest_setting) {
        refuse(setting.label + " is nested too deeply; an argument can only be a text, a number or a boolean");
    }
    const auto fill_child = [&](std::string_view name, const Field& value) {
        Setting& child = setting.child(name);
        fill_setting(child, value, depth == 0 ? child.name : key + '[' + child.name + ']', depth + 1);
    };
    if (const auto* table = field.get_if<Table>()) {
        setting.is_group = true;
        for (const auto& [name, value] : *table) {
            fill_child(name, value);
        }
    } else if (const auto* array = field.get_if<Array>()) {
        setting.is_group = true;
        for (const Field& value : *array) {
            fill_child("", value);
        }
    } else {
        setting.value = field;
    }
}

/// Merges groups name by name, and so lists place by place, as PHP's array_replace_recursive does.
inline void lay_over(Setting& lower, Setting upper) {
    if (!lower.is_group || !upper.is_group || lower.children.empty()) {
        lower = std::move(upper);
        return;
    }
    for (Setting& setting : upper.children) {
        Setting& target = lower.child(setting.name);
        lay_over(target, std::move(setting));
    }
}
// NOLINTEND(misc-no-recursion)

inline Setting settings_of(std::string_view query, const Table& beneath, Dialect dialect, Warnings& warnings) {
    Setting root;
    fill_setting(root, beneath, "", 0);
    lay_over(root, settings_of_query(query, dialect, warnings));
    std::erase_if(root.children, [](const Setting& setting) { return setting.is_null(); });
    return root;
}

[[noreturn]] inline void refuse_unknown(const Setting& setting, std::string_view name,
                                        const std::vector<std::string_view>& known) {
    refuse(setting.label + " is unknown" + suggestion(name, known));
}

} // namespace consoomer::detail::dsn
