#include "monitoring.hpp"

#include "cli/terminal/console.hpp"
#include "cli/terminal/errors.hpp"

#include <consoomer/errors.hpp>

#include <fmt/format.h>

namespace consoomer::cli {

std::unique_ptr<MonitoringServer> serve_monitoring(const std::string& address, const ProbeOptions& options) {
    try {
        auto server = std::make_unique<MonitoringServer>(address, options);
        note(fmt::format("metrics at http://{}:{}/metrics", address.substr(0, address.rfind(':')), server->port()));
        return server;
    } catch (const InvalidArgument& error) {
        throw UsageError{fmt::format("--metrics: {}", error.what())};
    } catch (const Error& error) {
        throw CommandError{fmt::format("--metrics: {}", error.what())};
    }
}

} // namespace consoomer::cli
