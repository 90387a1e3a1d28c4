#include "mysql_settings.hpp"

#include "amqp/config/dsn_url.hpp"
#include "amqp/config/dsn_values.hpp"

#include <array>
#include <utility>

// No error here quotes a value: in a mangled DSN any of them can hold the password.
namespace consoomer::sql::detail {

namespace {

namespace dsn = consoomer::detail::dsn;
using QuerySettings = std::map<std::string, std::string>;

/// Each spelling of a TLS setting, and its name in `Database::parameters`. The numbers are PDO's MYSQL_ATTR_SSL_*.
constexpr std::array<std::pair<const char*, const char*>, 13> tls_spellings{{
    {"driverOptions[1007]", "ssl_key"},
    {"driverOptions[1008]", "ssl_cert"},
    {"driverOptions[1009]", "ssl_ca"},
    {"driverOptions[1010]", "ssl_capath"},
    {"driverOptions[1011]", "ssl_cipher"},
    {"sslmode", "ssl_mode"},
    {"ssl-mode", "ssl_mode"},
    {"ssl_mode", "ssl_mode"},
    {"ssl_key", "ssl_key"},
    {"ssl_cert", "ssl_cert"},
    {"ssl_ca", "ssl_ca"},
    {"ssl_capath", "ssl_capath"},
    {"ssl_cipher", "ssl_cipher"},
}};

std::string url_decoded(std::string_view raw) {
    return dsn::percent_decoded(raw, dsn::Dialect::symfony, {});
}

void take_setting(QuerySettings& settings, const char* name, std::string& field) {
    if (auto entry = settings.extract(name)) {
        field = std::move(entry.mapped());
    }
}

// PHP ends the password at the last '@'.
void read_mysql_address(std::string_view address, Database& database) {
    if (const std::size_t at = address.rfind('@'); at != dsn::npos) {
        const std::string_view credentials = address.substr(0, at);
        const std::size_t colon = credentials.find(':');
        database.user = url_decoded(credentials.substr(0, colon));
        if (colon != dsn::npos) {
            database.password = url_decoded(credentials.substr(colon + 1));
        }
        address.remove_prefix(at + 1);
    }
    if (const std::size_t slash = address.find('/'); slash != dsn::npos) {
        if (slash + 1 < address.size()) {
            database.name = url_decoded(address.substr(slash + 1));
        }
        address = address.substr(0, slash);
    }
    const std::size_t colon = address.find(':', address.starts_with('[') ? address.find(']') : 0);
    if (colon != dsn::npos) {
        database.port = address.substr(colon + 1);
        address = address.substr(0, colon);
    }
    if (address.starts_with('[') && address.ends_with(']')) {
        address = address.substr(1, address.size() - 2);
    }
    if (!address.empty()) {
        database.host = url_decoded(address);
    }
}

void read_socket(QuerySettings& settings, Database& database) {
    std::string socket;
    take_setting(settings, "unix_socket", socket);
    // With any other host PHP uses TCP, and we must reach the same server.
    if (socket.empty() || !(database.host.empty() || database.host == "localhost")) {
        return;
    }
    if (!socket.starts_with('/')) {
        dsn::refuse("option unix_socket must be an absolute path, such as /run/mysqld/mysqld.sock");
    }
    database.host = socket;
    database.port.clear();
}

void read_tls_settings(QuerySettings& settings, Database& database) {
    for (const auto& [spelling, name] : tls_spellings) {
        std::string value;
        take_setting(settings, spelling, value);
        if (!value.empty()) {
            database.parameters[name] = value;
        }
    }
    dsn::Setting verify;
    verify.label = "option driverOptions[1014]";
    const auto entry = settings.extract("driverOptions[1014]"); // PDO::MYSQL_ATTR_SSL_VERIFY_SERVER_CERT
    if (!entry || database.parameters.empty() || database.parameters.contains("ssl_mode")) {
        return;
    }
    bool verifies = false;
    if (!entry.mapped().empty()) {
        verify.value = entry.mapped();
        dsn::read(verify, verifies);
    }
    database.parameters["ssl_mode"] = verifies ? "verify_identity" : "required";
    if (!verifies) {
        database.parameters.erase("ssl_ca");
        database.parameters.erase("ssl_capath");
    }
}

bool names_authority(const Database& database) {
    return database.parameters.contains("ssl_ca") || database.parameters.contains("ssl_capath");
}

void check_tls_settings(const Database& database) {
    for (const auto& [name, value] : database.parameters) {
        const auto is_named = [&wanted = name](const auto& spelling) { return wanted == spelling.second; };
        if (std::ranges::none_of(tls_spellings, is_named) || value.empty() || value.find('\0') != dsn::npos) {
            dsn::refuse("MySQL's parameters are ssl_mode, ssl_ca, ssl_capath, ssl_cert, ssl_key and ssl_cipher, each "
                        "with a value that has no NUL");
        }
    }
    const TlsMode mode = tls_mode_of(database);
    if (mode == TlsMode::verify_ca && !names_authority(database)) {
        dsn::refuse("ssl_mode=verify_ca needs ssl_ca or ssl_capath; verify_identity can use the system's authorities");
    }
    if (mode < TlsMode::required && database.parameters.contains("ssl_mode") && database.parameters.size() > 1) {
        dsn::refuse("the other ssl_ options need an ssl_mode of required, verify_ca or verify_identity");
    }
}

} // namespace

void read_mysql_dsn(std::string_view address, std::map<std::string, std::string>& settings, Database& database) {
    read_mysql_address(address, database);
    take_setting(settings, "host", database.host);
    take_setting(settings, "port", database.port);
    take_setting(settings, "user", database.user);
    take_setting(settings, "dbname", database.name);
    settings.erase("reconnect"); // in the URLs of some hosters; we always do
    read_socket(settings, database);
    read_tls_settings(settings, database);
}

TlsMode tls_mode_of(const Database& database) {
    const auto given = database.parameters.find("ssl_mode");
    if (given == database.parameters.end()) {
        if (names_authority(database)) {
            return TlsMode::verify_identity;
        }
        if (!database.parameters.empty()) {
            return TlsMode::required;
        }
        return uses_unix_socket(database) ? TlsMode::disabled : TlsMode::preferred;
    }
    // MySQL's word for each mode, and PostgreSQL's.
    constexpr std::array<std::array<std::string_view, 2>, 5> words{{{"disabled", "disable"},
                                                                    {"preferred", "prefer"},
                                                                    {"required", "require"},
                                                                    {"verify_ca", "verify_ca"},
                                                                    {"verify_identity", "verify_full"}}};
    std::string word = dsn::lower_case(given->second);
    std::ranges::replace(word, '-', '_');
    for (std::size_t mode = 0; mode < words.size(); ++mode) {
        if (word == words.at(mode)[0] || word == words.at(mode)[1]) {
            return static_cast<TlsMode>(mode);
        }
    }
    dsn::refuse("option ssl_mode takes disabled, preferred, required, verify_ca or verify_identity");
}

void check_mysql(const Database& database) {
#ifndef CONSOOMER_WITH_MYSQL
    dsn::refuse("this build of consoomer has no MySQL or MariaDB driver; install MariaDB Connector/C and build with "
                "-DCONSOOMER_WITH_MYSQL=ON");
#endif
    if (!database.port.empty() && dsn::to_number<std::uint16_t>(database.port).value_or(0) == 0) {
        dsn::refuse("a MySQL DSN has one host, and a port from 1 to 65535; if that is the password, the '@' and the "
                    "host are missing after it");
    }
    // The client library would read a ';' or an '=' in the host as further settings.
    const std::string& host = database.host;
    if (!host.empty() && !host.starts_with('/') && !dsn::is_host_name(host) && !dsn::is_ipv6(host)) {
        dsn::refuse("a MySQL DSN has one host: a name, an IPv4 address, or an IPv6 address in brackets; for a socket, "
                    "write mysql://user:password@localhost/database?unix_socket=/path");
    }
    if ((host + database.user + database.password + database.name).find('\0') != dsn::npos) {
        dsn::refuse("MySQL's connection settings cannot hold a NUL");
    }
    if (database.name.empty()) {
        dsn::refuse("the DSN names no database; it looks like mysql://user:password@host:3306/database");
    }
    check_tls_settings(database);
}

} // namespace consoomer::sql::detail
