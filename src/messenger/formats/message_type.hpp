#pragma once

#include <consoomer/messenger/config.hpp>

#include <string>
#include <string_view>

// What overrides a format's own rule for a message's type.
namespace consoomer::detail::messaging {

/// Holds the type of a message that has left its transport, where its `type` property and header do not.
inline constexpr std::string_view recorded_type_header = "X-Consoomer-Type";

/// What `type_from` gives, or else the recorded type; empty if neither says. Throws `DecodeError` if `type_from`
/// throws.
std::string given_type(const messenger::TypeFrom& type_from, const Envelope& envelope);
/// The same, but empty in place of the error.
std::string given_type_if_any(const messenger::TypeFrom& type_from, const Envelope& envelope);

/// `resendable_headers`, with `type` recorded unless every format would find it anyway.
Headers headers_with_type(const Envelope& envelope, const std::string& type);

} // namespace consoomer::detail::messaging
