#pragma once

#include "message_format.hpp"

#include <optional>

// CloudEvents 1.0, by its AMQP binding and its JSON format. Every format reads events, since one keeps its body and
// headers when it is parked or forwarded.
namespace consoomer::detail::messaging {

/// Marks an event that has left a transport of its own format.
inline constexpr std::string_view moved_event_header = "X-Consoomer-Cloud-Event";

/// The attribute that a header of that name holds, in lower case; nothing if it is another header.
std::optional<std::string> attribute_in(std::string_view header);
bool is_structured_event(const Envelope& envelope);

/// Throws `DecodeError` unless the envelope holds a valid event.
messenger::CloudEvent read_event(const Envelope& envelope);
/// Empty if there is no such attribute, or the event cannot be read.
std::string event_type_of(const Envelope& envelope);
/// The event's data, for `handler`. Throws `DecodeError`.
std::shared_ptr<const void> decode_event(const Envelope& envelope, const Handler& handler);

inline bool is_moved_event(const Envelope& envelope) {
    return envelope.headers().contains(moved_event_header);
}

/// Null unless the envelope has that mark. Throws `DecodeError`.
inline std::shared_ptr<const messenger::CloudEvent> moved_event(const Envelope& envelope) {
    return is_moved_event(envelope) ? std::make_shared<const messenger::CloudEvent>(read_event(envelope)) : nullptr;
}

} // namespace consoomer::detail::messaging
