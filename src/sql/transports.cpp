#include <consoomer/sql/transports.hpp>

#include "dsn.hpp"
#include "queue.hpp"

namespace consoomer::sql {

namespace {

std::string whole_dsn(const messenger::TransportConfig& transport, const messenger::Config& config) {
    std::string dsn = detail::resolve_dsn(transport.dsn, transport.options, config.database_url);
    static_cast<void>(parse_dsn(dsn)); // so that a wrong option is refused here, where the bus can say whose it is
    return dsn;
}

std::unique_ptr<consoomer::detail::Backend> open_queue(const messenger::TransportConfig& transport,
                                                       const messenger::Config& config) {
    return std::make_unique<detail::Queue>(parse_dsn(whole_dsn(transport, config), {.logger = config.logger}));
}

} // namespace

messenger::TransportFactory transports() {
    return messenger::TransportFactory{
        consoomer::detail::messaging::SqlSchemes{.names = detail::schemes(), .resolve = whole_dsn, .open = open_queue}};
}

} // namespace consoomer::sql
