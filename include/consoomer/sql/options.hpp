#pragma once

#include <consoomer/duration.hpp>
#include <consoomer/export.hpp>

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace spdlog {
class logger;
}

namespace consoomer::sql {

/// `mysql` serves MariaDB too, and needs a build with `CONSOOMER_WITH_MYSQL`.
enum class Driver { postgresql, sqlite, mysql };

/// Where the table is. What is empty takes the client library's default. SQLite uses only `name`.
struct Database {
    Driver driver = Driver::postgresql;
    /// A name, an address or the directory of a socket. Several hosts, and their ports, are separated by commas.
    /// MySQL takes one host, or the path of the socket itself.
    std::string host{};
    std::string port{};
    std::string user{};
    std::string password{};
    /// The database, or the path of SQLite's file.
    std::string name{};
    /// Further libpq keywords, such as `sslmode`, or MySQL's `ssl_` options. Some hold secrets.
    std::map<std::string, std::string> parameters{};
};

/// docs/sql.md maps these to a DSN's options.
struct Options {
    Database database{};
    /// On PostgreSQL it may be `schema.table`, and on MySQL `database.table`.
    std::string table_name = "messenger_messages";
    std::string queue_name = "default";
    /// A claim that nobody has renewed for this long is void. We renew ours three times as often.
    std::chrono::seconds redeliver_timeout{3600};
    /// Sending and consuming create the table if it is missing, and other calls take a missing table as empty.
    bool auto_setup = true;
    /// Whether a PostgreSQL consumer uses LISTEN. Without it, as behind a transaction pooler, it looks every second.
    /// So does every consumer on MySQL.
    bool use_notify = true;
    /// How often an idle consumer looks for rows that nothing announced. Zero is never.
    Duration check_delayed_interval = std::chrono::seconds{60};
    /// The most rows that a consumer has claimed and not settled. If not given, one for each of a worker's threads,
    /// and 10 for `Transport::get()`.
    std::optional<std::size_t> prefetch{};
    /// For each host.
    Duration connect_timeout = std::chrono::seconds{10};
    /// For each statement, waiting for locks included.
    Duration query_timeout = std::chrono::seconds{30};
    /// If null, warnings and errors go to stderr. It is called on the transport's thread too.
    std::shared_ptr<spdlog::logger> logger{};
};

/// Whether the scheme is one that `parse_dsn` takes.
[[nodiscard]] CONSOOMER_API bool is_dsn(std::string_view dsn);

/// Lays a `postgresql://`, `mysql://`, `sqlite:///` or `doctrine://default` DSN over `base` and validates the result.
/// The last means the environment's `DATABASE_URL`. No I/O. Throws `InvalidArgument`, which never shows the password.
[[nodiscard]] CONSOOMER_API Options parse_dsn(std::string_view dsn, Options base = {});

/// Throws `InvalidArgument`, naming the option, if `options` cannot work. `Transport` calls it.
CONSOOMER_API void validate(const Options& options);

/// For people, without any secret: `postgresql://app@db:5432/shop`, or `sqlite:///var/lib/app.db`.
[[nodiscard]] CONSOOMER_API std::string to_string(const Database& database);

} // namespace consoomer::sql
