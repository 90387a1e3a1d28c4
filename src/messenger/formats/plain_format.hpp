#pragma once

#include "message_format.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

/// The body is the message, and any message is one.
std::unique_ptr<const MessageFormat> make_plain_format(messenger::TypeFrom type_from);

/// The body, the dispatch's headers, and the `type` and `content_type` properties. Throws `InvalidArgument`.
Content plain_content(const Dispatch& dispatch);

} // namespace consoomer::detail::messaging
