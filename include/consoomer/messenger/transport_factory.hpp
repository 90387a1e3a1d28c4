#pragma once

#include <consoomer/detail/backend.hpp>
#include <consoomer/messenger/config.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace consoomer::messenger {

/// Adds the SQL schemes to a `Bus`. Get one from `sql::transports()`: its fields are not an extension point yet.
///
/// Neither function does I/O. Both throw `InvalidArgument` for a wrong DSN or option; the bus adds where it came from.
struct TransportFactory {
    /// In lower case, without `://`.
    std::vector<std::string> schemes{};
    /// One DSN that says everything: the database, with the transport's options in its query.
    std::function<std::string(const TransportConfig&, const Config&)> resolve{};
    std::function<std::unique_ptr<consoomer::detail::Backend>(const TransportConfig&, const Config&)> open{};
};

} // namespace consoomer::messenger
