#pragma once

#include <optional>
#include <string>
#include <system_error>
#include <vector>

// What OpenSSL leaves to its caller.
namespace consoomer::detail::platform {

/// The CAs that the system trusts for servers, each in DER. Nothing where OpenSSL's default paths lead to them.
std::optional<std::vector<std::string>> system_certificates();

/// Why this thread's last call on a socket failed. Empty if the socket was only busy.
std::error_code last_socket_error() noexcept;

} // namespace consoomer::detail::platform
