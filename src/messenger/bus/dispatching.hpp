#pragma once

#include "bus_state.hpp"
#include "open_dispatch.hpp"

#include <stop_token>
#include <string_view>

namespace consoomer::detail::messaging {

/// Encodes the message for each transport of its route, and then sends it there or calls its handler. If
/// `unsent` is not null, the copies go there instead. If `open` is not null, the sends are only begun.
void dispatch_message(BusState& bus, const DeclaredType& declared, const ErasedMessage& message,
                      const DispatchStamps& stamps, messenger::EncodedMessage* unsent, OpenDispatch* open);

/// `transport` is a name of the config's own.
void send_envelope(BusState& bus, const std::string& transport, const Envelope& envelope, const std::stop_token& stop);

} // namespace consoomer::detail::messaging
