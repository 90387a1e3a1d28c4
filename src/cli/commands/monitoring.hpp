#pragma once

#include <consoomer/monitoring.hpp>

#include <memory>
#include <string>

namespace consoomer::cli {

/// The server that `--metrics` asks for. It says where it listens. Throws a `UsageError` or a `CommandError`.
std::unique_ptr<MonitoringServer> serve_monitoring(const std::string& address, const ProbeOptions& options);

} // namespace consoomer::cli
