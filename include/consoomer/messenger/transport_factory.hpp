#pragma once

#include <consoomer/detail/backend.hpp>
#include <consoomer/messenger/config.hpp>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

/// Neither function does I/O. Both throw `InvalidArgument` for a wrong DSN or option; the bus adds where it came from.
struct SqlSchemes {
    /// In lower case, without `://`.
    std::vector<std::string> names{};
    /// One DSN that says everything: the database, with the transport's options in its query.
    std::function<std::string(const messenger::TransportConfig&, const messenger::Config&)> resolve{};
    std::function<std::unique_ptr<Backend>(const messenger::TransportConfig&, const messenger::Config&)> open{};
};

class TransportRegistry;

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

/// Adds the SQL schemes to a `Bus`. Get one from `sql::transports()`; the default one adds none.
class TransportFactory {
public:
    TransportFactory() = default;
    explicit TransportFactory(detail::messaging::SqlSchemes schemes) : schemes_{std::move(schemes)} {}

private:
    friend class detail::messaging::TransportRegistry;
    detail::messaging::SqlSchemes schemes_;
};

} // namespace consoomer::messenger
