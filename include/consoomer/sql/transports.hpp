#pragma once

#include <consoomer/export.hpp>
#include <consoomer/messenger/transport_factory.hpp>

namespace consoomer::sql {

/// Lets a bus use the schemes `postgresql://`, `mysql://`, `sqlite:///` and `doctrine://default`. Write
/// `Bus bus{config, sql::transports()}`. To look at the rows of such a transport, open
/// `Transport{bus.describe(name).sql_dsn}`.
[[nodiscard]] CONSOOMER_API messenger::TransportFactory transports();

} // namespace consoomer::sql
