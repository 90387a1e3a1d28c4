#include "platform/tls.hpp"

#include <cerrno>

namespace consoomer::detail::platform {

std::optional<std::vector<std::string>> system_certificates() {
    return std::nullopt;
}

std::error_code last_socket_error() noexcept {
    return {errno == EAGAIN ? 0 : errno, std::generic_category()};
}

} // namespace consoomer::detail::platform
