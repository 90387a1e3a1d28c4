#pragma once

#include <consoomer/messenger/php.hpp>

#include <nlohmann/json_fwd.hpp>

#include <string_view>

namespace consoomer::detail::messaging {

/// The type of a message with those properties, with its class names as PHP writes them. Throws `InvalidArgument` for
/// a name that PHP would not take.
messenger::php::Type checked_php_type(std::vector<messenger::php::Property> properties);

/// A serialized object of that class. Every class in it is one that `declared`, which may be null, names. Throws
/// `InvalidArgument`, naming the property, for a value that does not suit its type.
std::string php_from_json(std::string_view class_name, const nlohmann::json& properties,
                          const messenger::php::Type* declared);

} // namespace consoomer::detail::messaging
