#pragma once

#include <consoomer/field.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace consoomer::detail::messaging {

/// As PHP turns a scalar into a string; nothing for a list or a map.
std::optional<std::string> as_text(const Field& value);

/// Nothing unless it is one of the AMQP extension's flags.
std::optional<Field> php_constant(std::string_view name);

/// Applies one of Symfony's env() processors that need nothing but the value. Throws `InvalidArgument` with the end of
/// a sentence about the variable, such as "is not a number".
Field processed(std::string_view processor, const Field& value);

/// The processor `key`: nothing if there is no such entry. Throws in the same way.
std::optional<Field> entry_of(const Field& collection, std::string_view key);

} // namespace consoomer::detail::messaging
