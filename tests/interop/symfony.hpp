#pragma once

#include "support/catch.hpp"
#include "support/mysql.hpp"
#include "support/peer.hpp"
#include "support/postgres.hpp"

#include <string>
#include <vector>

namespace consoomer::testing {

/// The command line of peer.php, which drives real Symfony.
inline std::vector<std::string> symfony_command(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"php", source_path("tests/interop/peer.php")});
    return arguments;
}

/// Symfony's own DSN. `port` may be a relay's.
inline std::string symfony_dsn(const std::string& exchange, std::uint16_t port = shared_broker().port()) {
    return "amqp://guest:guest@127.0.0.1:" + std::to_string(port) + "/%2f/" + exchange;
}

} // namespace consoomer::testing
