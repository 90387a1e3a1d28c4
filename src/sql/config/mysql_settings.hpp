#pragma once

#include <consoomer/sql/options.hpp>

#include <map>
#include <string>
#include <string_view>

// What a DSN or a `Database` says about a MySQL or MariaDB server. None of it needs the client library.
namespace consoomer::sql::detail {

/// Reads `user:password@host:port/database`, and takes the settings that describe the server out of `settings`.
/// It leaves `password`, beside which no unknown option may be quoted.
void read_mysql_dsn(std::string_view address, std::map<std::string, std::string>& settings, Database& database);

/// Throws `InvalidArgument` unless this build can connect with these settings.
void check_mysql(const Database& database);

/// In order of strictness.
enum class TlsMode { disabled, preferred, required, verify_ca, verify_identity };

/// `ssl_mode`, or else what the other settings call for. Throws `InvalidArgument`.
TlsMode tls_mode_of(const Database& database);

/// As in PHP, `localhost` means the default socket. With a port, nobody would expect that.
inline bool uses_unix_socket(const Database& database) {
    return database.host.starts_with('/') ||
           ((database.host.empty() || database.host == "localhost") && database.port.empty());
}

} // namespace consoomer::sql::detail
