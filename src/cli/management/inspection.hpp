#pragma once

#include "management_api.hpp"

#include <functional>
#include <string>

namespace consoomer::cli {

/// Its texts hold names from the broker, so escape them for a terminal.
struct Finding {
    enum class Level { ok, warning, failure };

    Level level = Level::ok;
    std::string stage{};
    /// With no full stop.
    std::string detail{};
    std::string advice{};
    /// One line for a POSIX shell that mends it. It holds no password.
    std::string command{};
};

/// Checks what AMQP cannot show: alarms, rights, bindings, dead-letter routes and policies. It changes nothing. What
/// the API's user may not read is a warning. False if it could not get as far as the routes. Throws `ManagementError`.
bool inspect(const ManagementApi& api, const Options& options, bool for_worker,
             const std::function<void(const Finding&)>& report, const std::stop_token& stop);

} // namespace consoomer::cli
