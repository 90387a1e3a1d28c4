#pragma once

#include <consoomer/field.hpp>

#include <nlohmann/json.hpp>

#include <initializer_list>
#include <optional>
#include <string>

// The API leaves fields out, sends null, and on RabbitMQ 3 writes an empty object as a list. These take all of that.
namespace consoomer::cli {

/// Null if there is nothing at that path.
inline const nlohmann::json& field_at(const nlohmann::json& value, std::initializer_list<const char*> path) {
    static const nlohmann::json nothing;
    const nlohmann::json* at = &value;
    for (const char* name : path) {
        const auto next = at->find(name);
        if (next == at->end()) {
            return nothing;
        }
        at = &*next;
    }
    return *at;
}

inline std::optional<std::string> text_in(const nlohmann::json& object, const char* name) {
    const nlohmann::json& value = field_at(object, {name});
    return value.is_string() ? std::optional{value.get<std::string>()} : std::nullopt;
}

/// Nothing for a number that no count, size or time can be.
inline std::optional<double> number_at(const nlohmann::json& value, std::initializer_list<const char*> path) {
    const nlohmann::json& number = field_at(value, path);
    const bool usable = number.is_number() && number.get<double>() >= 0 && number.get<double>() < 1e18;
    return usable ? std::optional{number.get<double>()} : std::nullopt;
}

inline nlohmann::json object_in(const nlohmann::json& object, const char* name) {
    const nlohmann::json& value = field_at(object, {name});
    return value.is_object() ? value : nlohmann::json::object();
}

/// Those of a queue or binding. Nothing if one has a type that our declarations do not use.
inline std::optional<Table> arguments_in(const nlohmann::json& object) {
    Table table;
    const nlohmann::json arguments = object_in(object, "arguments");
    for (const auto& [name, value] : arguments.items()) {
        if (value.is_string()) {
            table.set(name, value.get<std::string>());
        } else if (value.is_boolean()) {
            table.set(name, value.get<bool>());
        } else if (value.is_number_integer()) {
            table.set(name, value.get<std::int64_t>());
        } else {
            return std::nullopt;
        }
    }
    return table;
}

} // namespace consoomer::cli
