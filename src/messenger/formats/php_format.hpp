#pragma once

#include "message_format.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

/// Symfony Messenger's default serializer, which keeps the message's class and its stamps in the body.
std::unique_ptr<const MessageFormat> make_php_format(messenger::TypeFrom type_from, std::string bus_name);

/// What the body and `origin_in` say. The type is the class.
messenger::History php_history(const Envelope& received);
/// The body for `with_fresh_count`. Throws `InvalidArgument` if it has marks that cannot be taken off.
std::string php_body_without_failure_marks(const std::string& body);

} // namespace consoomer::detail::messaging
