#pragma once

#include <string>
#include <string_view>

// The names that PHP and Symfony take.
namespace consoomer::detail::messaging {

/// It may start with a backslash.
bool is_class_name(std::string_view given);
/// A name without a namespace, such as an enum's case.
bool is_identifier(std::string_view name);
/// Whether it is in the namespace of symfony/uid or ramsey/uuid.
bool is_uuid_library_class(std::string_view name);

/// The name as PHP sends it. Throws `InvalidArgument` unless it is a class name.
std::string checked_class_name(std::string_view given);
/// The same, but it also takes a `serializedTypeName`, such as `order.created`, unless that looks like a mistyped
/// class.
std::string checked_type_header(std::string_view given);

} // namespace consoomer::detail::messaging
