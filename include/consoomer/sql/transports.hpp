#pragma once

#include <consoomer/export.hpp>
#include <consoomer/messenger/transport_factory.hpp>

namespace consoomer::sql {

/// Gives a bus the schemes `postgresql://`, `mysql://`, `sqlite:///` and `doctrine://default`: `Bus bus{config,
/// sql::transports()}`. To look at such a transport's rows, open `Transport{bus.describe(name).sql_dsn}`.
[[nodiscard]] CONSOOMER_API messenger::TransportFactory transports();

} // namespace consoomer::sql
