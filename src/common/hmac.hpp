#pragma once

#include <string>
#include <string_view>

namespace consoomer::detail {

/// In lower-case hexadecimal.
std::string hmac_sha256(std::string_view key, std::string_view bytes);
/// The time that it takes does not tell where they differ.
bool equal_in_constant_time(std::string_view one, std::string_view other);

} // namespace consoomer::detail
