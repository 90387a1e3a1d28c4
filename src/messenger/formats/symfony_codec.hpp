#pragma once

#include "message_format.hpp"

namespace consoomer::detail::messaging {

/// Symfony Messenger's JSON format. Symfony deletes what it cannot decode, so this writes nothing that PHP would
/// refuse.
std::unique_ptr<const MessageFormat> make_symfony_codec(std::string bus_name);

/// The name as PHP sends it. Throws `InvalidArgument` unless it is a class name.
std::string checked_class_name(std::string_view given);

} // namespace consoomer::detail::messaging
