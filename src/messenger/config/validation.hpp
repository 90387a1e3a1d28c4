#pragma once

#include <consoomer/errors.hpp>
#include <consoomer/messenger/config.hpp>

#include <string>

namespace consoomer::detail::messaging {

/// An error that says where the transport was configured.
InvalidArgument refusal(const messenger::TransportConfig& transport, const std::string& reason);

/// Throws if the transport signs every message and has no secret, so that a worker could only set them all aside.
void require_signing_secret(const messenger::TransportConfig& transport);

/// Empty if the strategy can work.
std::string why_invalid(const messenger::RetryStrategy& strategy);

/// Checks what concerns the config as a whole, and fills in each transport's failure transport.
messenger::Config validated(messenger::Config config);

} // namespace consoomer::detail::messaging
