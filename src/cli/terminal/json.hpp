#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/field.hpp>

#include <optional>
#include <string>

// The program builds its JSON from the library's fields, which keeps nlohmann-json in one file.
namespace consoomer::cli {

enum class JsonStyle { one_line, indented };

/// With no raw control character and no final newline. Bytes, and text that is not UTF-8, become `{"base64": "..."}`.
std::string to_json(const Field& value, JsonStyle style = JsonStyle::one_line);

/// For people: text as it is, and anything else as JSON.
std::string to_text(const Field& value);

/// Whether it is a JSON object or array; PHP writes an empty object as `[]`.
bool is_json_container(const std::string& text);

/// Sets `body`, and `body_encoding` to `base64` if the body is not UTF-8.
void set_body(Table& object, const std::string& body);

/// Those that are set, under their AMQP names.
Table table_of(const Properties& properties);

template <class T>
Field or_null(const std::optional<T>& value) {
    return value ? Field{*value} : Field{};
}

inline Field or_null(const std::string& text) {
    return text.empty() ? Field{} : Field{text};
}

} // namespace consoomer::cli
