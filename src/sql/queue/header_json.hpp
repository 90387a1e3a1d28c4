#pragma once

#include <consoomer/field.hpp>

#include <optional>
#include <string>
#include <string_view>

// Headers as JSON text. No step is quadratic in their number.
namespace consoomer::sql::detail {

/// Levels of tables and arrays in a row's headers.
inline constexpr std::size_t deepest_header = 128;

/// A JSON object that starts with `type`. Throws `InvalidArgument` for a value that is too large or too deep.
std::string to_json_object(const Table& table, std::size_t deepest = deepest_header);
/// Nothing if the text is no JSON object, or nests too deep.
std::optional<Table> from_json_object(std::string_view text, std::size_t deepest = deepest_header);

/// The AMQP types that JSON would lose, in the shape of the table: `{"n": "int32", "list": [null, "bytes"]}`.
Table lost_types(const Table& table);
/// Gives those types back. One that does not suit its value is passed over.
Table with_types(const Table& table, const Table& types);

/// Throws `InvalidArgument` for a body or header that no column can hold.
void check_size(std::string_view value);

} // namespace consoomer::sql::detail
