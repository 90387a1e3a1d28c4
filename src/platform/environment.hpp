#pragma once

#include <optional>
#include <string>

namespace consoomer::detail::platform {

/// A variable of the process's environment. On Windows it is converted to UTF-8, which `std::getenv` does not do.
std::optional<std::string> environment_variable(const std::string& name);

} // namespace consoomer::detail::platform
