#pragma once

#include <cstddef>
#include <optional>

namespace consoomer::detail::platform {

/// The process's resident memory, if the system tells it.
std::optional<std::size_t> resident_bytes();

} // namespace consoomer::detail::platform
