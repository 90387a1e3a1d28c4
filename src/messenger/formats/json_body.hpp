#pragma once

#include "message_format.hpp"

namespace consoomer::detail::messaging {

/// Throws `InvalidArgument` for a value that PHP would not read back.
std::string encode_body(const nlohmann::json& message, std::string_view type);

/// The message for `handler`, or null if it takes raw envelopes. Throws `DecodeError`.
std::shared_ptr<const void> decode_body(const std::string& body, const Handler& handler);

} // namespace consoomer::detail::messaging
