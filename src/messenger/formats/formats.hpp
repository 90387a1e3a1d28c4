#pragma once

#include "message_format.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

// The one place that knows which formats there are.

std::unique_ptr<const MessageFormat> make_format(const messenger::TransportConfig& transport,
                                                 const messenger::Config& config);

/// For an envelope that comes without its transport.
const MessageFormat& format_of(const Envelope& envelope);

/// A declared name as messages carry it. Throws `InvalidArgument` if no format allows it.
std::string checked_type_name(std::string_view name);

} // namespace consoomer::detail::messaging
