#pragma once

#include "message_format.hpp"

namespace consoomer::detail::messaging {

/// The message for `handler`, by its codec or from any JSON value, or null if it takes raw envelopes. Throws
/// `DecodeError`.
std::shared_ptr<const void> decode_payload(std::string_view body, const Handler& handler);

/// The same for a value that came from a body of that size. It may change the value.
std::shared_ptr<const void> decode_value(nlohmann::json& value, const JsonDecoder& decoder, std::size_t body_size);

// Symfony's bodies are JSON objects, whatever the handler.

/// Throws `InvalidArgument` for a value that PHP would not read back.
std::string encode_body(const Dispatch& dispatch);
/// As `decode_payload`.
std::shared_ptr<const void> decode_body(std::string_view body, const Handler& handler);

} // namespace consoomer::detail::messaging
