#pragma once

#include <optional>
#include <string_view>

namespace consoomer::detail {

/// The `float` or `double`, if `text` is one that fits and nothing else, in the syntax of `std::from_chars`.
template <class Real>
std::optional<Real> to_real(std::string_view text);

} // namespace consoomer::detail
