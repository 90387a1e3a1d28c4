#include "header_json.hpp"

#include "amqp/config/dsn_text.hpp"
#include "common/base64.hpp"
#include <consoomer/detail/text.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <set>

namespace consoomer::sql::detail {

namespace {

using consoomer::detail::from_base64;
using consoomer::detail::is_utf8;
using consoomer::detail::to_base64;
using Json = nlohmann::json;

/// The only key of an object that stands for a header's bytes.
constexpr const char* bytes_key = "X-Consoomer-Base64";
/// Its base64 still fits the gigabyte that either database takes.
constexpr std::size_t largest_value = std::size_t{512} << 20U;

std::string json_name(const std::string& name) {
    return is_utf8(name) ? name : consoomer::detail::printable(name);
}

std::optional<std::string> bytes_in(const Table& table) {
    const auto text = table.size() == 1 ? table.text(bytes_key) : std::nullopt;
    return text ? from_base64(*text) : std::nullopt;
}

Json json_scalar(const Field& field) {
    if (const auto text = field.text()) {
        check_size(*text);
        return is_utf8(*text) ? Json(*text) : Json::object({{bytes_key, to_base64(*text)}});
    }
    return std::visit(
        []<class T>(const T& value) -> Json {
            if constexpr (std::is_arithmetic_v<T>) {
                return value;
            } else if constexpr (std::same_as<T, Decimal>) {
                return value.signed_value() / std::pow(10.0, value.scale);
            } else if constexpr (std::same_as<T, Timestamp>) {
                return value.seconds;
            } else {
                return nullptr;
            }
        },
        field.value());
}

void write_json(std::string& text, const Field& field, std::size_t levels_left);

/// Of a repeated name it writes the first, which is the one that `Table::find` gives.
void write_object(std::string& text, const Table& table, std::size_t levels_left, const Field* type = nullptr) {
    std::set<std::string> written;
    const auto write = [&](const std::string& name, const Field& value) {
        if (const auto [place, is_new] = written.insert(json_name(name)); is_new) {
            text += (written.size() > 1 ? "," : "") + Json(*place).dump() + ':';
            write_json(text, value, levels_left);
        }
    };
    text += '{';
    if (type != nullptr) {
        write("type", *type);
    }
    for (const auto& [name, value] : table) {
        write(name, value);
    }
    text += '}';
}

void write_json(std::string& text, const Field& field, std::size_t levels_left) {
    const auto* table = field.get_if<Table>();
    const auto* array = field.get_if<Array>();
    if (table == nullptr && array == nullptr) {
        text += json_scalar(field).dump();
    } else if (levels_left == 0) {
        throw InvalidArgument{fmt::format("a header nests more than {} deep; move it into the body", deepest_header)};
    } else if (table != nullptr) {
        write_object(text, *table, levels_left - 1);
    } else {
        text += '[';
        for (const Field& element : *array) {
            text += &element == array->data() ? "" : ",";
            write_json(text, element, levels_left - 1);
        }
        text += ']';
    }
}

/// Builds fields straight from the parser's events, since nlohmann's ordered object searches all its keys for each
/// new one. Of a repeated name it keeps the last value, as PHP does.
class TableReader final : public Json::json_sax_t {
public:
    explicit TableReader(std::size_t deepest) : deepest_{deepest} {}

    std::optional<Table> take() { return std::move(table_); }

    bool null() override { return add({}); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(std::int64_t value) override { return add(value); }
    bool number_unsigned(std::uint64_t value) override {
        return std::in_range<std::int64_t>(value) ? add(static_cast<std::int64_t>(value)) : add(value);
    }
    bool number_float(double value, const std::string& /*text*/) override { return add(value); }
    bool string(std::string& value) override { return add(std::move(value)); }
    bool binary(Json::binary_t& /*value*/) override { return false; }
    bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
        return false;
    }

    bool start_object(std::size_t /*size*/) override { return open(true); }
    bool start_array(std::size_t /*size*/) override { return open(false); }

    bool key(std::string& name) override {
        Level& level = open_.back();
        const auto [place, is_new] = level.places.try_emplace(name, level.entries.size());
        if (is_new) {
            level.entries.push_back({.name = std::move(name)});
        }
        level.current = place->second;
        return true;
    }

    bool end_object() override {
        Table table{std::move(open_.back().entries)};
        open_.pop_back();
        if (open_.empty()) {
            table_ = std::move(table);
            return true;
        }
        auto bytes = bytes_in(table);
        return bytes ? add(std::move(*bytes)) : open_.size() <= deepest_ && add(std::move(table));
    }

    bool end_array() override {
        Array elements = std::move(open_.back().elements);
        open_.pop_back();
        if (open_.empty() && elements.empty()) { // PHP's empty map
            table_.emplace();
            return true;
        }
        return open_.size() <= deepest_ && add(std::move(elements));
    }

private:
    struct Level {
        bool is_object = false;
        Array elements{};
        std::vector<TableEntry> entries{};
        std::map<std::string, std::size_t> places{};
        std::size_t current = 0;
    };

    // The innermost object may stand for bytes, and is then no level.
    bool open(bool is_object) {
        open_.push_back({.is_object = is_object});
        return open_.size() <= deepest_ + 2;
    }

    bool add(Field value) {
        if (open_.empty()) {
            return false;
        }
        Level& level = open_.back();
        (level.is_object ? level.entries[level.current].value : level.elements.emplace_back()) = std::move(value);
        return true;
    }

    std::size_t deepest_;
    std::vector<Level> open_;
    std::optional<Table> table_;
};

/// By the index of `Field::Value`. Rows hold these names, so they cannot change. JSON keeps the types that have none.
constexpr std::array<std::string_view, std::variant_size_v<Field::Value>> type_names{
    "", "",       "int8",  "uint8", "int16", "uint16", "int32", "uint32",
    "", "uint64", "float", "",      "",      "",       "bytes", "timestamp"};

/// Null if JSON loses nothing of it.
Field lost_type(const Field& field) {
    if (const auto* table = field.get_if<Table>()) {
        if (bytes_in(*table)) {
            return "table";
        }
        Table types = lost_types(*table);
        return types.empty() ? Field{} : Field{std::move(types)};
    }
    if (const auto* array = field.get_if<Array>()) {
        Array types(array->size());
        std::ranges::transform(*array, types.begin(), lost_type);
        const bool any = std::ranges::any_of(types, [](const Field& type) { return type != Field{}; });
        return any ? Field{std::move(types)} : Field{};
    }
    if (const auto* decimal = field.get_if<Decimal>()) {
        return fmt::format("decimal {}", unsigned{decimal->scale});
    }
    if (const auto* narrow = field.get_if<float>(); narrow != nullptr && !std::isfinite(*narrow)) {
        return fmt::format("float {}", *narrow);
    }
    if (const auto* wide = field.get_if<double>(); wide != nullptr && !std::isfinite(*wide)) {
        return fmt::format("double {}", *wide);
    }
    const std::string_view name = type_names.at(field.value().index());
    return name.empty() ? Field{} : Field{name};
}

template <class... Integers>
Field narrowed(std::int64_t number, std::string_view type) {
    Field result = number;
    const auto consider = [&]<class Integer>(Integer) {
        if (type_names.at(Field{Integer{}}.value().index()) == type && std::in_range<Integer>(number)) {
            result = static_cast<Integer>(number);
        }
    };
    (consider(Integers{}), ...);
    return result;
}

/// The number in a type such as `decimal 2`, if it is of that kind.
template <class Number>
std::optional<Number> argument_of(std::string_view type, std::string_view kind) {
    return type.starts_with(kind) ? consoomer::detail::dsn::to_number<Number>(type.substr(kind.size())) : std::nullopt;
}

Field fraction_as(double number, std::string_view type) {
    if (const auto scale = argument_of<std::uint8_t>(type, "decimal ")) {
        const double digits = std::round(number * std::pow(10.0, *scale));
        if (digits >= INT32_MIN && digits <= INT32_MAX) {
            return Decimal::of(static_cast<std::int32_t>(digits), *scale);
        }
    }
    const bool is_float = type == "float" && std::abs(number) <= std::numeric_limits<float>::max();
    return is_float ? Field{static_cast<float>(number)} : Field{number};
}

Field scalar_as(const Field& field, std::string_view type) {
    if (const auto text = field.text()) {
        if (type == "table") {
            return Table{{bytes_key, to_base64(*text)}};
        }
        return type == "bytes" ? Field{Bytes{std::string{*text}}} : field;
    }
    if (const auto* number = field.get_if<std::uint64_t>(); number != nullptr && type == "timestamp") {
        return Timestamp{*number};
    }
    if (const auto* number = field.get_if<std::int64_t>()) {
        if (type == "timestamp" && *number >= 0) {
            return Timestamp{static_cast<std::uint64_t>(*number)};
        }
        return narrowed<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                        std::uint64_t>(*number, type);
    }
    if (const auto* number = field.get_if<double>()) {
        return fraction_as(*number, type);
    }
    if (const auto number = argument_of<float>(type, "float ")) {
        return *number;
    }
    const auto number = argument_of<double>(type, "double ");
    return number ? Field{*number} : field;
}

Field with_type(const Field& field, const Field& type) {
    if (const auto *table = field.get_if<Table>(), *types = type.get_if<Table>();
        table != nullptr && types != nullptr) {
        return with_types(*table, *types);
    }
    if (const auto *array = field.get_if<Array>(), *types = type.get_if<Array>();
        array != nullptr && types != nullptr && array->size() == types->size()) {
        Array typed(array->size());
        std::ranges::transform(*array, *types, typed.begin(), with_type);
        return typed;
    }
    const auto name = type.text();
    return name ? scalar_as(field, *name) : field;
}

} // namespace

std::string to_json_object(const Table& table, std::size_t deepest) {
    std::string text;
    write_object(text, table, deepest, table.find("type")); // consumers pass over other types by how the text starts
    return text;
}

std::optional<Table> from_json_object(std::string_view text, std::size_t deepest) {
    TableReader reader{deepest};
    return Json::sax_parse(text, &reader) ? reader.take() : std::nullopt;
}

Table lost_types(const Table& table) {
    std::vector<TableEntry> types;
    for (const auto& [name, value] : table) {
        if (Field type = lost_type(value); type != Field{}) {
            types.push_back({json_name(name), std::move(type)});
        }
    }
    return Table{std::move(types)};
}

Table with_types(const Table& table, const Table& types) {
    std::map<std::string_view, const Field*> by_name;
    for (const auto& [name, type] : types) {
        by_name.emplace(name, &type);
    }
    std::vector<TableEntry> entries;
    for (const auto& [name, value] : table) {
        const auto type = by_name.find(name);
        entries.push_back({name, type != by_name.end() ? with_type(value, *type->second) : value});
    }
    return Table{std::move(entries)};
}

void check_size(std::string_view value) {
    if (value.size() > largest_value) {
        throw InvalidArgument{"a body or header of more than 512 MiB does not fit an SQL table"};
    }
}

} // namespace consoomer::sql::detail
