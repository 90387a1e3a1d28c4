#pragma once

#include "message_format.hpp"

#include <optional>

namespace consoomer::detail::messaging {

// What all formats share when a message is sent on.

inline constexpr std::string_view original_queue_header = "X-Consoomer-Original-Queue";
inline constexpr std::string_view crashes_header = "X-Consoomer-Crashes";
// These describe an undecodable message, whose stamps may be the very thing that is wrong and so stay as they are.
inline constexpr std::string_view original_transport_header = "X-Consoomer-Original-Transport";
inline constexpr std::string_view undecodable_header = "X-Consoomer-Undecodable";
// Beside it, if the message could be read and its handler failed: the type of what that threw.
inline constexpr std::string_view undecodable_class_header = "X-Consoomer-Undecodable-Class";
// Marks a parked message whose headers and properties no transport would take, and which are in its body instead.
inline constexpr std::string_view packed_header = "X-Consoomer-Packed";

inline constexpr std::size_t longest_error_text = 4000;

/// Valid UTF-8 of at most `longest` bytes, cut at a character boundary.
std::string clipped_text(std::string_view text, std::size_t longest);

/// A message that goes on from `failed` to `dead` still belongs to where it first gave up.
inline bool gave_up_before(const Envelope& envelope, const MessageFormat& format) {
    return !format.history(envelope).original_transport.empty();
}

/// Where a message first gave up, and why it was set aside, as far as those headers say.
messenger::History origin_in(const Headers& headers);
void erase_origin(Headers& headers);

/// Throws `DecodeError` for a message that has the `packed_header`.
void refuse_packed(const Headers& headers);

/// False too if a broker would refuse them for another reason than their size.
bool fit_a_broker(const Headers& headers);

/// The routing key that a received or stored message was first sent with, if it is known.
std::optional<std::string> first_routing_key(const Envelope& envelope);

/// One line of JSON with the message's headers, properties and routing key, whatever they hold.
std::string packed_metadata(const Envelope& envelope);

/// The headers without what the broker added or would act on twice, and without our count of crashes.
Headers resendable_headers(const Envelope& envelope);

} // namespace consoomer::detail::messaging
