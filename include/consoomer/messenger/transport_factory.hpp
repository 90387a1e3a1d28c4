#pragma once

#include <consoomer/export.hpp>
#include <consoomer/messenger/config.hpp>
#include <consoomer/messenger/detail/backend.hpp>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace consoomer::detail::messaging {

/// No function contacts a server. All throw `InvalidArgument` for a wrong DSN or option; the bus adds where it came
/// from.
struct SqlSchemes {
    /// In lower case, without `://`.
    std::vector<std::string> names{};
    /// One DSN that says everything: the database, with the transport's options in its query.
    std::function<std::string(const messenger::TransportConfig&, const messenger::Config&)> resolve{};
    std::function<std::unique_ptr<Backend>(const messenger::TransportConfig&, const messenger::Config&)> open{};
    /// The same text for all resolved DSNs that lead to one table, as far as they show.
    std::function<std::string(const std::string& dsn)> identify_table{};
};

/// One spelling for a host's name and for the loopback addresses.
CONSOOMER_API std::string canonical_host(std::string_view name);

class TransportRegistry;

} // namespace consoomer::detail::messaging

namespace consoomer::messenger {

/// Lets a `Bus` use the SQL schemes. Get one from `sql::transports()`. A default-constructed one adds no scheme.
class TransportFactory {
public:
    TransportFactory() = default;
    explicit TransportFactory(detail::messaging::SqlSchemes schemes) : schemes_{std::move(schemes)} {}

private:
    friend class detail::messaging::TransportRegistry;
    detail::messaging::SqlSchemes schemes_;
};

} // namespace consoomer::messenger
