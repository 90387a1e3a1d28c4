#pragma once

#include "message_format.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

/// Reads both modes of CloudEvents 1.0, and writes the binary one, with `source` as that attribute.
std::unique_ptr<const MessageFormat> make_cloud_events_format(messenger::TypeFrom type_from, std::string source);

} // namespace consoomer::detail::messaging
