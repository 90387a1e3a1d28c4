#pragma once

#include "cli/terminal/errors.hpp"
#include <consoomer/options.hpp>

#include <stop_token>
#include <string>

namespace consoomer::cli {

/// The management API could not be asked, or refused. The text says what to do, and never holds a password.
struct ManagementError : CommandError {
    explicit ManagementError(const std::string& message, long http_status = 0)
        : CommandError{message}, status{http_status} {}

    /// Zero if there was no answer.
    long status;
};

struct HttpRequest {
    /// With no login.
    std::string url{};
    std::string user{};
    std::string password{};
    TlsOptions tls{};
    /// Zero is no limit.
    Duration connect_timeout{};
    Duration timeout{};
};

struct HttpResponse {
    long status = 0;
    std::string body{};
};

/// Blocks. Throws `ManagementError` if there is no whole answer of at most 64 MiB in time, and `Cancelled` on `stop`.
/// Thread-safe.
HttpResponse http_get(const HttpRequest& request, const std::stop_token& stop);

} // namespace consoomer::cli
