#include "dsn.hpp"

#include "mysql_settings.hpp"

#include "amqp/config/dsn_url.hpp"
#include "amqp/config/dsn_values.hpp"
#include "platform/environment.hpp"
#include "platform/path.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/sql/options.hpp>

#ifdef CONSOOMER_WITH_POSTGRESQL
#include <libpq-fe.h>
#endif

#include <map>

// No error here quotes the authority or a value: in a mangled DSN either can hold the password.
namespace consoomer::sql {

namespace {

namespace platform = consoomer::detail::platform;
namespace text = consoomer::detail::dsn;
using consoomer::detail::in_quotes;
using text::npos;
using text::refuse;
using Settings = std::map<std::string, std::string>;

constexpr std::array<std::string_view, 5> postgres_schemes{"postgresql", "postgres", "pgsql", "pdo-pgsql", "pdo_pgsql"};
constexpr std::array<std::string_view, 6> mysql_schemes{"mysql",  "mariadb",   "mysql2",
                                                        "mysqli", "pdo-mysql", "pdo_mysql"};
constexpr std::array<std::string_view, 4> sqlite_schemes{"sqlite", "sqlite3", "pdo-sqlite", "pdo_sqlite"};
constexpr std::array<std::string_view, 9> own_options{"table_name", "queue_name",      "redeliver_timeout",
                                                      "auto_setup", "use_notify",      "check_delayed_interval",
                                                      "prefetch",   "connect_timeout", "query_timeout"};
/// Doctrine's and Symfony's, with nothing to do here. We always speak UTF-8, and wait on the socket.
constexpr std::array<std::string_view, 11> php_options{
    "serverVersion",  "server_version", "charset",        "driver",         "driverOptions",     "defaultTableOptions",
    "default_dbname", "persistent",     "use_savepoints", "transport_name", "get_notify_timeout"};

bool among(const auto& names, std::string_view name) {
    return std::ranges::find(names, name) != names.end();
}

std::string scheme_of(std::string_view dsn) {
    const std::size_t end = dsn.find("://");
    return end == npos ? "" : text::lower_case(dsn.substr(0, end));
}

struct Url {
    std::string scheme{};
    /// Between the scheme and the query, not yet percent-decoded.
    std::string address{};
    Settings settings{};
};

std::string decoded(std::string_view raw) {
    return text::percent_decoded(raw, text::Dialect::symfony, {});
}

Url split_url(std::string_view dsn) {
    if (text::trimmed(dsn).empty()) {
        refuse("the DSN is empty; it looks like postgresql://user:password@host:5432/database?queue_name=name");
    }
    dsn = text::cleaned(dsn);
    if (!is_dsn(dsn)) {
        refuse("an SQL DSN starts with postgresql://, mysql://, mariadb://, sqlite:/// or doctrine://; other databases "
               "are not supported");
    }
    if (text::has(dsn, "%kernel.")) {
        refuse("the DSN holds a %kernel...% parameter that only Symfony can resolve; put its value there");
    }
    Url url{.scheme = scheme_of(dsn)};
    dsn.remove_prefix(url.scheme.size() + 3);
    if (!among(sqlite_schemes, url.scheme) && dsn.find('@', dsn.find_first_of("/?")) != npos) {
        text::refuse_ambiguous();
    }
    url.address = dsn.substr(0, dsn.find('?'));
    for (const std::string_view pair : text::split(dsn.substr(std::min(url.address.size() + 1, dsn.size())), '&')) {
        const std::size_t equals = std::min(pair.find('='), pair.size());
        const std::string name = decoded(pair.substr(0, equals));
        const std::string_view value = pair.substr(std::min(equals + 1, pair.size()));
        if (among(own_options, name)) {
            text::refuse_leftovers(value, "option " + name);
        }
        if (!pair.empty()) {
            // PHP must read our own options alike; in a password for libpq, a plus is a plus.
            url.settings[name] =
                among(own_options, name) ? text::form_decoded(value, text::Dialect::symfony, {}) : decoded(value);
        }
    }
    return url;
}

/// The settings that libpq reads in `dsn`, and without a value all the others that it knows. Empty if it cannot.
std::map<std::string, std::optional<std::string>> libpq_settings([[maybe_unused]] const std::string& dsn) {
    std::map<std::string, std::optional<std::string>> settings;
#ifdef CONSOOMER_WITH_POSTGRESQL
    const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> all{PQconninfoParse(dsn.c_str(), nullptr),
                                                                             PQconninfoFree};
    for (const PQconninfoOption* one = all.get(); one != nullptr && one->keyword != nullptr; ++one) {
        settings[one->keyword] = one->val == nullptr ? std::nullopt : std::optional<std::string>{one->val};
    }
#endif
    return settings;
}

bool is_libpq_keyword(const std::string& name) {
    return libpq_settings("").contains(name);
}

/// Doctrine ignores what it does not know, so a DATABASE_URL may have settings for other programs. One that may be a
/// typing error, be about TLS or belong to a password stays, and is refused.
void drop_foreign_settings(Url& url) {
    Settings unread = url.settings;
    if (Database unused; among(mysql_schemes, url.scheme)) {
        detail::read_mysql_dsn(url.address, unread, unused);
    }
    for (const auto& [name, value] : unread) {
        const std::string word = text::lower_case(name);
        if (!is_libpq_keyword(name) && !text::has(word, "ssl") && !text::has(word, "tls") &&
            !unread.contains("password") && !unread.contains("sslpassword") &&
            text::suggestion(name, {own_options.begin(), own_options.end()}).empty()) {
            url.settings.erase(name);
        }
    }
}

Url database_behind(const Url& doctrine, std::optional<std::string> database_url) {
    if (doctrine.address != "default" && doctrine.address != "default/") {
        refuse("only doctrine://default is known, as DATABASE_URL; for another connection give its own "
               "postgresql://, mysql:// or sqlite:/// DSN");
    }
    if (!database_url) {
        database_url = platform::environment_variable("DATABASE_URL");
    }
    if (!database_url || database_url->empty()) {
        refuse("doctrine://default means the variable DATABASE_URL, which is not set");
    }
    try {
        Url url = split_url(*database_url);
        if (url.scheme == "doctrine") {
            refuse("it must name the database itself");
        }
        drop_foreign_settings(url);
        return url;
    } catch (const InvalidArgument& error) {
        refuse(std::string{"DATABASE_URL: "} + error.what());
    }
}

Url resolve(std::string_view dsn, const Table& options, const std::optional<std::string>& database_url) {
    Url url = split_url(dsn);
    for (const auto& [name, value] : options) {
        const auto scalar = text::scalar_text(value);
        if (!scalar && value != Field{}) {
            refuse("option " + in_quotes(name) + " takes a single text, number or boolean");
        }
        if (scalar) {
            url.settings.emplace(name, *scalar);
        }
    }
    if (url.scheme != "doctrine") {
        return url;
    }
    Url database = database_behind(url, database_url);
    url.settings.merge(database.settings);
    database.settings = std::move(url.settings);
    return database;
}

void set_keyword(Database& database, const std::string& name, const std::string& value) {
    const std::map<std::string_view, std::string*> fields{{"host", &database.host},
                                                          {"port", &database.port},
                                                          {"user", &database.user},
                                                          {"password", &database.password},
                                                          {"dbname", &database.name}};
    (fields.contains(name) ? *fields.at(name) : database.parameters[name]) = value;
}

// PHP ends the password at the last '@' and keeps a stray '%'. libpq gets it encoded, so that it reads it alike.
void read_postgres_address(std::string_view address, Database& database) {
    std::string credentials;
    if (const std::size_t at = address.rfind('@'); at != npos) {
        const std::string_view raw = address.substr(0, at);
        const std::size_t colon = std::min(raw.find(':'), raw.size());
        credentials = text::percent_encoded(decoded(raw.substr(0, colon))) +
                      text::percent_encoded(decoded(raw.substr(colon)), ":") + '@';
        address.remove_prefix(at + 1);
    }
    const auto parsed = libpq_settings("postgresql://" + credentials + std::string{address});
    if (parsed.empty()) {
        refuse("the DSN's user, host or database cannot be read; it looks like "
               "postgresql://user:password@host:5432/database, with other characters percent-encoded");
    }
    for (const auto& [name, value] : parsed) {
        if (value) {
            set_keyword(database, name, *value);
        }
    }
}

std::string sqlite_path(std::string_view address) {
    if (const std::string path = decoded(address); platform::starts_with_drive(platform::path_in_file_url(path))) {
        return std::string{platform::path_in_file_url(path)};
    }
    if (address.starts_with("/./") || address.starts_with("/../") || address.starts_with("//") ||
        address == "/:memory:") {
        address.remove_prefix(1);
    } else if (!address.starts_with('/') && !address.starts_with('.') && address != ":memory:") {
        refuse("an SQLite DSN looks like sqlite:///absolute/path.db, or sqlite:///./relative/path.db");
    }
    return std::string{platform::path_in_file_url(decoded(address))};
}

void read_own_option(const std::string& name, const std::string& value, Options& options) {
    text::Setting setting;
    setting.label = "option " + name;
    setting.value = value;
    if (name == "table_name" || name == "queue_name") {
        (name == "table_name" ? options.table_name : options.queue_name) = value;
    } else if (name == "auto_setup" || name == "use_notify") {
        text::read(setting, name == "auto_setup" ? options.auto_setup : options.use_notify);
    } else if (name == "prefetch") {
        text::read(setting, options.prefetch);
    } else if (name == "check_delayed_interval") {
        options.check_delayed_interval = text::duration_of(setting, 1e3, "milliseconds, such as 60000");
    } else if (name == "redeliver_timeout") {
        options.redeliver_timeout =
            std::chrono::floor<std::chrono::seconds>(text::duration_of(setting, 1e6, "seconds, such as 3600"));
    } else {
        text::read(setting, name == "connect_timeout" ? options.connect_timeout : options.query_timeout);
    }
}

[[noreturn]] void refuse_unknown(const std::string& name, const Settings& settings) {
    if (settings.contains("password") || settings.contains("sslpassword")) {
        refuse("the DSN has an unknown option; if that is a part of a password, write its '&' as %26");
    }
    refuse("unknown option " + in_quotes(name) + text::suggestion(name, {own_options.begin(), own_options.end()}));
}

} // namespace

bool is_dsn(std::string_view dsn) {
    return among(detail::schemes(), scheme_of(text::trimmed(dsn)));
}

Options parse_dsn(std::string_view dsn, Options base) {
    Url url = resolve(dsn, {}, std::nullopt);
    Database& database = base.database;
    if (among(sqlite_schemes, url.scheme)) {
        database.driver = Driver::sqlite;
        database.name = sqlite_path(url.address);
    } else if (among(mysql_schemes, url.scheme)) {
        database.driver = Driver::mysql;
        detail::read_mysql_dsn(url.address, url.settings, database);
    } else {
        detail::require_postgres_driver();
        database.driver = Driver::postgresql;
        read_postgres_address(url.address, database);
    }
    for (const auto& [name, value] : url.settings) {
        if (among(own_options, name)) {
            read_own_option(name, value, base);
        } else if (database.driver == Driver::postgresql && is_libpq_keyword(name)) {
            set_keyword(database, name, value);
        } else if (database.driver == Driver::mysql && name == "password") {
            database.password = value;
        } else if (!among(php_options, name.substr(0, name.find('[')))) {
            refuse_unknown(name, url.settings);
        }
    }
    validate(base);
    return base;
}

std::vector<std::string> detail::schemes() {
    std::vector<std::string> all{"doctrine"};
    all.insert(all.end(), postgres_schemes.begin(), postgres_schemes.end());
    all.insert(all.end(), mysql_schemes.begin(), mysql_schemes.end());
    all.insert(all.end(), sqlite_schemes.begin(), sqlite_schemes.end());
    return all;
}

std::string detail::resolve_dsn(std::string_view dsn, const Table& options,
                                const std::optional<std::string>& database_url) {
    const Url url = resolve(dsn, options, database_url);
    std::string resolved = url.scheme + "://" + url.address;
    char separator = '?';
    for (const auto& [name, value] : url.settings) {
        resolved += std::exchange(separator, '&') + text::percent_encoded(name) + '=' + text::percent_encoded(value);
    }
    return resolved;
}

} // namespace consoomer::sql
