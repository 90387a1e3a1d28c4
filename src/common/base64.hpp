#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace consoomer::detail {

/// For less than a gigabyte.
std::string to_base64(std::string_view bytes);
/// Nothing unless `text` is what `to_base64` would write.
std::optional<std::string> from_base64(std::string_view text);

} // namespace consoomer::detail
