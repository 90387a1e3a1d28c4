#pragma once

#include "php_document.hpp"
#include "php_json.hpp"

#include <consoomer/messenger/php.hpp>

namespace consoomer::detail::messaging {

// A value as JSON, in which an object is its properties. `declared` may be null; it gives the values of enums. These
// throw `DecodeError` if the value contains itself, or if its back-references expand it too far.

/// Strings keep their bytes, and floats need not be finite.
JsonDocument php_to_json(const PhpDocument& document, const PhpValue& value, const messenger::php::Type* declared);
/// Valid JSON, as `php::message_as_json` describes it, with the keys in PHP's order.
std::string php_to_json_text(const PhpDocument& document, const PhpValue& value, const messenger::php::Type* declared);

} // namespace consoomer::detail::messaging
