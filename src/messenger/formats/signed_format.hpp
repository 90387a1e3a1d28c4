#pragma once

#include "message_format.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

/// One of Symfony's formats, with its messages' signatures checked and renewed. A message whose signature cannot be
/// verified is undecodable, so it is parked with nothing changed. Only a failure transport takes one that is signed as
/// unverified.
std::unique_ptr<const MessageFormat> with_signatures(std::unique_ptr<const MessageFormat> format,
                                                     const messenger::TransportConfig& transport,
                                                     bool is_failure_transport);

} // namespace consoomer::detail::messaging
