#include "env_processors.hpp"

#include "text_editing.hpp"
#include "yaml_tree.hpp"

#include "amqp/config/dsn_values.hpp"
#include "common/base64.hpp"
#include <consoomer/detail/text.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>

namespace consoomer::detail::messaging {

namespace {

std::optional<double> real_in(std::string_view text) {
    const std::optional<Field> number = yaml_number(without_blanks(text));
    const auto whole = number ? number->integer() : std::nullopt;
    return whole ? static_cast<double>(*whole) : dsn::to_real(without_blanks(text));
}

bool is_true(std::string_view text) {
    const std::string word = dsn::lower_case(without_blanks(text));
    return word == "true" || word == "on" || word == "yes" || real_in(text).value_or(0) != 0;
}

Field to_float(std::string_view text) {
    const auto real = real_in(text);
    return real ? *real : throw InvalidArgument{"is not a number"};
}

Field to_int(std::string_view text) {
    if (const auto number = yaml_number(without_blanks(text)); number && number->integer()) {
        return *number;
    }
    const auto real = real_in(text);
    return real && std::abs(*real) < 0x1p63 ? static_cast<std::int64_t>(*real)
                                            : throw InvalidArgument{"is not a whole number"};
}

Field to_constant(std::string_view text) {
    const auto value = php_constant(text);
    return value ? *value : throw InvalidArgument{"names a constant that only PHP knows"};
}

/// PHP takes both alphabets, with or without padding and line breaks.
Field from_any_base64(std::string_view text) {
    std::string digits = replaced(replaced(text, "-", "+"), "_", "/");
    std::erase_if(digits, [](char c) { return !dsn::is_word({&c, 1}, "+/"); });
    digits.append((4 - (digits.size() % 4)) % 4, '=');
    const auto bytes = from_base64(digits);
    return bytes ? *bytes : throw InvalidArgument{"is not base64"};
}

Field from_csv(std::string_view text) {
    Array cells;
    for (bool more = !text.empty(); more;) {
        std::string cell;
        if (const std::size_t first = text.find_first_not_of(" \t"); first != dsn::npos && text[first] == '"') {
            text.remove_prefix(first);
            for (bool doubled = false; text.starts_with('"'); doubled = true) {
                const std::string_view part = text.substr(1, text.find('"', 1) - 1);
                cell.append(doubled ? "\"" : "").append(part);
                text.remove_prefix(std::min(part.size() + 2, text.size()));
            }
        }
        const std::size_t comma = text.find(',');
        cells.emplace_back(cell.append(text.substr(0, comma)));
        more = comma != dsn::npos;
        text.remove_prefix(more ? comma + 1 : 0);
    }
    return cells;
}

// NOLINTBEGIN(misc-no-recursion): bounded by `depth` and by deepest_setting
Field field_of_json(const nlohmann::json& json, std::size_t depth) {
    constexpr std::size_t deepest = 32;
    if (depth > deepest) {
        throw InvalidArgument{"is JSON of more than 32 levels"};
    }
    if (json.is_structured()) {
        std::vector<TableEntry> entries;
        Array items;
        for (const auto& item : json.items()) {
            Field value = field_of_json(item.value(), depth + 1);
            if (json.is_array()) {
                items.push_back(std::move(value));
            } else {
                entries.push_back({item.key(), std::move(value)});
            }
        }
        return json.is_array() ? Field{std::move(items)} : Field{Table{std::move(entries)}};
    }
    if (json.is_number()) {
        const auto real = json.get<double>();
        return json.is_number_float() || real > 0x1p63 ? Field{real} : Field{json.get<std::int64_t>()};
    }
    if (json.is_string()) {
        return json.get<std::string>();
    }
    return json.is_boolean() ? Field{json.get<bool>()} : Field{};
}

Field field_of_setting(const dsn::Setting& setting) {
    Array items;
    std::vector<TableEntry> entries;
    for (const dsn::Setting& child : setting.children) {
        entries.push_back({child.name, field_of_setting(child)});
        if (child.name == std::to_string(items.size())) {
            items.push_back(entries.back().value);
        }
    }
    if (!setting.is_group) {
        return setting.value;
    }
    return items.size() == entries.size() ? Field{std::move(items)} : Field{Table{std::move(entries)}};
}
// NOLINTEND(misc-no-recursion)

Field from_json_text(std::string_view text) {
    const nlohmann::json json = nlohmann::json::parse(text, nullptr, false);
    return json.is_structured() || json.is_null() ? field_of_json(json, 0)
                                                  : throw InvalidArgument{"is not a JSON object or list"};
}

/// Removes the first `mark` and what follows it, and returns the latter.
std::optional<std::string_view> cut_at(std::string_view& text, char mark) {
    const std::size_t at = text.find(mark);
    const auto tail = at != dsn::npos ? std::optional{text.substr(at + 1)} : std::nullopt;
    text = text.substr(0, at);
    return tail;
}

Field from_url(std::string_view text) {
    const auto or_null = [](std::optional<std::string_view> part) { return part ? Field{*part} : Field{}; };
    const auto decoded = [](std::optional<std::string_view> part) {
        return part ? Field{dsn::percent_decoded(*part, dsn::Dialect::symfony, {})} : Field{};
    };
    const std::string_view scheme = text.substr(0, text.find("://"));
    text.remove_prefix(std::min(scheme.size() + 3, text.size()));
    const auto fragment = cut_at(text, '#');
    const auto query = cut_at(text, '?');
    const auto path = cut_at(text, '/');
    std::optional<std::string_view> user;
    std::optional<std::string_view> password;
    if (const std::size_t at = text.rfind('@'); at != dsn::npos) {
        password = cut_at(user.emplace(text.substr(0, at)), ':');
        text.remove_prefix(at + 1);
    }
    const std::string_view host = text.substr(0, text.ends_with(']') ? dsn::npos : text.rfind(':'));
    const std::string_view digits = text.substr(std::min(host.size() + 1, text.size()));
    const auto port = dsn::to_number<std::uint16_t>(digits);
    if (host.empty() || (!digits.empty() && !port)) {
        throw InvalidArgument{"is not a URL with a scheme and a host"};
    }
    return Table{{"scheme", scheme},
                 {"host", host},
                 {"port", port ? Field{std::int64_t{*port}} : Field{}},
                 {"user", decoded(user)},
                 {"pass", decoded(password)},
                 {"path", path.value_or("")},
                 {"query", or_null(query)},
                 {"fragment", or_null(fragment)}};
}

Field from_query_string(std::string_view text) {
    constexpr std::size_t longest = std::size_t{16} << 10U;
    std::string_view url = text;
    cut_at(url, '#');
    const std::string_view query = cut_at(url, '?').value_or(text);
    if (query.size() > longest) {
        throw InvalidArgument{"has a query of more than 16 KiB"};
    }
    try {
        dsn::Warnings ignored;
        return field_of_setting(dsn::settings_of_query(query, dsn::Dialect::symfony, ignored));
    } catch (const InvalidArgument&) {
        throw InvalidArgument{"has a query that cannot be read"};
    }
}

using TextProcessor = std::pair<std::string_view, Field (*)(std::string_view)>;

constexpr std::array<TextProcessor, 13> text_processors{{
    {"base64", from_any_base64},
    {"bool", [](std::string_view text) { return Field{is_true(text)}; }},
    {"const", to_constant},
    {"csv", from_csv},
    {"float", to_float},
    {"int", to_int},
    {"json", from_json_text},
    {"not", [](std::string_view text) { return Field{!is_true(text)}; }},
    {"query_string", from_query_string},
    {"string", [](std::string_view text) { return Field{text}; }},
    {"trim", [](std::string_view text) { return Field{without_blanks(text)}; }},
    {"url", from_url},
    {"urlencode", [](std::string_view text) { return Field{dsn::percent_encoded(text)}; }},
}};

Field shuffled(const Field& collection) {
    Array items;
    if (const auto* table = collection.get_if<Table>()) {
        std::ranges::transform(*table, std::back_inserter(items), &TableEntry::value);
    } else if (const auto* list = collection.get_if<Array>()) {
        items = *list;
    } else {
        throw InvalidArgument{"is not a list"};
    }
    std::ranges::shuffle(items, std::random_device{});
    return items;
}

} // namespace

std::optional<std::string> as_text(const Field& value) {
    if (const auto* flag = value.get_if<bool>()) {
        return *flag ? "1" : "";
    }
    return value == Field{} ? "" : dsn::scalar_text(value);
}

std::optional<Field> php_constant(std::string_view name) {
    constexpr std::array<std::pair<std::string_view, std::int64_t>, 6> flags{{{"AMQP_NOPARAM", 0},
                                                                              {"AMQP_DURABLE", 2},
                                                                              {"AMQP_PASSIVE", 4},
                                                                              {"AMQP_EXCLUSIVE", 8},
                                                                              {"AMQP_AUTODELETE", 16},
                                                                              {"AMQP_INTERNAL", 32}}};
    name.remove_prefix(name.starts_with('\\') ? 1 : 0);
    // NOLINTNEXTLINE(readability-qualified-auto): an array's iterator is no pointer in MSVC
    const auto found = std::ranges::find(flags, name, [](const auto& flag) { return flag.first; });
    return found != flags.end() ? std::optional<Field>{found->second} : std::nullopt;
}

Field processed(std::string_view processor, const Field& value) {
    if (processor == "shuffle") {
        return shuffled(value);
    }
    // NOLINTNEXTLINE(readability-qualified-auto): an array's iterator is no pointer in MSVC
    const auto found = std::ranges::find(text_processors, processor, &TextProcessor::first);
    if (found == text_processors.end()) {
        throw InvalidArgument{"goes through the processor " + in_quotes(processor) +
                              ", which needs PHP; give the value in a plain variable"};
    }
    const auto text = as_text(value);
    return text ? found->second(*text) : throw InvalidArgument{"is a list or a map, and not a single value"};
}

std::optional<Field> entry_of(const Field& collection, std::string_view key) {
    if (const auto* table = collection.get_if<Table>()) {
        return table->contains(key) ? std::optional{table->at(key)} : std::nullopt;
    }
    const auto* list = collection.get_if<Array>();
    if (list == nullptr) {
        throw InvalidArgument{"is not a list or a map"};
    }
    const auto index = dsn::to_number<std::size_t>(key);
    return index && *index < list->size() ? std::optional{(*list)[*index]} : std::nullopt;
}

} // namespace consoomer::detail::messaging
