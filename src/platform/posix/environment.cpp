#include "platform/environment.hpp"

#include <cstdlib>

namespace consoomer::detail::platform {

std::optional<std::string> environment_variable(const std::string& name) {
    const char* value = std::getenv(name.c_str()); // NOLINT(concurrency-mt-unsafe): the library never sets one
    return value != nullptr ? std::optional<std::string>{value} : std::nullopt;
}

} // namespace consoomer::detail::platform
