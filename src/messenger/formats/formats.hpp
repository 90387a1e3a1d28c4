#pragma once

#include "message_format.hpp"

#include <consoomer/messenger/config.hpp>

namespace consoomer::detail::messaging {

// The one place that knows which formats there are.

std::unique_ptr<const MessageFormat> make_format(const messenger::TransportConfig& transport,
                                                 const messenger::Config& config);

/// The best guess for an envelope that comes without its transport.
const MessageFormat& format_of(const Envelope& envelope);

inline bool is_symfonys(messenger::Format format) {
    return format == messenger::Format::symfony_json || format == messenger::Format::php;
}

/// `with_fresh_count`, for a message whose signature, if it has one, these secrets may verify and renew.
Envelope with_fresh_count_signed(const Envelope& failed, const messenger::Signing& signing);

/// Headers from which `history_of` finds, with no body, what it finds in the whole envelope.
CONSOOMER_API Headers headers_with_history(const Envelope& envelope);

/// Whether every message of the config has its type from Symfony.
bool is_all_symfony(const messenger::Config& config);

/// A declared name as messages carry it. Throws `InvalidArgument` if none of the config's formats allows it.
std::string checked_type_name(const messenger::Config& config, std::string_view name);

} // namespace consoomer::detail::messaging
