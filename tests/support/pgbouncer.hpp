#pragma once

#include "support/postgres.hpp"
#include "support/socket.hpp"

#ifndef _WIN32
#include <unistd.h>
#endif

#include <filesystem>
#include <optional>

namespace consoomer::testing {

/// Debian's PgBouncer in transaction mode, in front of a server. Its few connections take turns, so that whatever
/// relies on a session fails.
class PgBouncer {
public:
    explicit PgBouncer(const Postgres& server) : port_{Socket::reserve_port().port()} {
        std::filesystem::permissions(folder_.path(), std::filesystem::perms::others_exec,
                                     std::filesystem::perm_options::add);
        const std::string settings =
            "[databases]\npostgres = host=127.0.0.1 user=consoomer password=consoomer port=" +
            std::to_string(server.port()) +
            "\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = " + std::to_string(port_) +
            "\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n" +
            (is_root() ? "user = nobody\n" : ""); // it refuses to run as root
        process_.emplace(std::vector<std::string>{"/usr/sbin/pgbouncer", folder_.write("pgbouncer.ini", settings)});
        if (!process_->wait_for_output("process up")) {
            throw std::runtime_error{"PgBouncer did not start: " + process_->err()};
        }
    }

    [[nodiscard]] std::uint16_t port() const { return port_; }

private:
    static bool is_root() {
#ifdef _WIN32
        return false;
#else
        return geteuid() == 0;
#endif
    }

    TempDir folder_;
    std::uint16_t port_;
    std::optional<Process> process_;
};

} // namespace consoomer::testing
