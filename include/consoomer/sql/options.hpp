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

/// The kind of database. `mysql` also serves MariaDB, and needs a build with `CONSOOMER_WITH_MYSQL`.
enum class Driver { postgresql, sqlite, mysql };

/// Where the database is. For an empty field, the client library's default is used. SQLite uses only `name`.
struct Database {
    Driver driver = Driver::postgresql;
    /// A host name, an IP address or the directory of a socket. Separate several hosts, and their ports, with commas.
    /// MySQL takes only one host, or the path of the socket itself.
    std::string host{};
    std::string port{};
    std::string user{};
    std::string password{};
    /// The database, or the path of SQLite's file.
    std::string name{};
    /// Further libpq keywords, such as `sslmode`, or MySQL's `ssl_` options. Some of them hold secrets, so do not log
    /// them.
    std::map<std::string, std::string> parameters{};
};

/// The settings of an SQL transport, an outbox or an inbox. A DSN can hold all of them but the logger.
struct Options {
    Database database{};
    /// On PostgreSQL it may be `schema.table`, and on MySQL `database.table`. If you leave the default, an outbox uses
    /// `consoomer_outbox` and an inbox `consoomer_inbox`.
    std::string table_name = "messenger_messages";
    std::string queue_name = "default";
    /// A consumer claims a row by marking it as its own. If the claim is not renewed for this long, another consumer
    /// may take the row. This library renews its claims three times within that period.
    std::chrono::seconds redeliver_timeout{3600};
    /// If the table is missing, sending and receiving create it, and the other calls treat it as empty.
    bool auto_setup = true;
    /// Whether a consumer on PostgreSQL waits for new rows with LISTEN. Turn it off behind a transaction pooler. The
    /// consumer then looks for rows every second, as it always does on MySQL.
    bool use_notify = true;
    /// How often an idle consumer looks for rows that it was not notified of. Zero means never.
    Duration check_delayed_interval = std::chrono::seconds{60};
    /// The most rows that a consumer may have claimed and not settled. The default is one for each thread of a worker,
    /// and 10 for `Transport::get()`.
    std::optional<std::size_t> prefetch{};
    /// The time that connecting to one host may take.
    Duration connect_timeout = std::chrono::seconds{10};
    /// The time that one statement may take, including its wait for locks.
    Duration query_timeout = std::chrono::seconds{30};
    /// Where the transport logs, from your threads and from its own. If it is null, warnings and errors go to stderr.
    std::shared_ptr<spdlog::logger> logger{};
};

/// Whether the scheme is one that `parse_dsn` takes.
[[nodiscard]] CONSOOMER_API bool is_dsn(std::string_view dsn);

/// Reads a `postgresql://`, `mysql://`, `sqlite:///` or `doctrine://default` DSN, and checks the result. The last
/// stands for the environment variable `DATABASE_URL`. What the DSN does not set is taken from `base`. It does no I/O.
/// Throws `InvalidArgument`, whose text never shows the password.
[[nodiscard]] CONSOOMER_API Options parse_dsn(std::string_view dsn, Options base = {});

/// Throws `InvalidArgument`, which names the option, if `options` cannot work. `Transport` calls it for you.
CONSOOMER_API void validate(const Options& options);

/// Describes the database without any secret, such as `postgresql://app@db:5432/shop` or `sqlite:///var/lib/app.db`.
[[nodiscard]] CONSOOMER_API std::string to_string(const Database& database);

} // namespace consoomer::sql
