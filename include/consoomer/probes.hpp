#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/metrics.hpp>

#include <chrono>
#include <optional>
#include <string>

// What a `Health` means to a liveness and a readiness probe. `MonitoringServer` serves both over HTTP.
namespace consoomer {

/// When a liveness probe should fail.
struct ProbeOptions {
    /// A handler that has no timeout of its own counts as stuck after this long. Zero means never. The default is
    /// RabbitMQ's consumer timeout, after which the broker gives the message to another consumer anyway.
    Duration stuck_after = std::chrono::minutes{30};
};

/// Returns the reason why the process should be restarted, or nothing if all is well. An outage of the broker is never
/// such a reason, because a restart would not end it.
[[nodiscard]] inline std::optional<std::string> why_not_live(const Health& health, const ProbeOptions& options = {}) {
    if (health.stuck_handlers > 0) {
        return "handlers that still run after their timeout: " + std::to_string(health.stuck_handlers);
    }
    if (options.stuck_after > Duration::zero() && health.longest_handler > options.stuck_after) {
        const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(health.longest_handler);
        return "a handler has been running for " + std::to_string(seconds.count()) + " s";
    }
    return std::nullopt;
}

/// Returns the reason why messages cannot be sent or received now, or nothing if they can.
[[nodiscard]] inline std::optional<std::string> why_not_ready(const Health& health) {
    if (!health.connected) {
        return "not connected";
    }
    if (health.blocked) {
        return "the broker is blocking publishers: " + health.blocked_reason;
    }
    return std::nullopt;
}

} // namespace consoomer
