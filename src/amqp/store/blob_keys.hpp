#pragma once

#include <string>
#include <string_view>

// The keys and digests of stored bodies.
namespace consoomer::detail {

/// Whether it can name nothing but an object of the store itself.
[[nodiscard]] bool is_blob_key(std::string_view key);
/// Throws `InvalidArgument` unless it is one.
void require_blob_key(std::string_view key);

/// Random, so that pruning an old body can never hit a new message.
[[nodiscard]] std::string new_body_key();
/// Whether it starts with such a key, as the draft of a write that was cut short does too.
[[nodiscard]] bool is_body_key(std::string_view key);

/// In lower-case hex.
[[nodiscard]] std::string sha256_of(std::string_view bytes);

} // namespace consoomer::detail
