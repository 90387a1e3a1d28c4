#include <consoomer/sql/options.hpp>

#include "dsn.hpp"
#include "mysql_settings.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/detail/text.hpp>

#include <algorithm>

namespace consoomer::sql {

namespace {

namespace text = consoomer::detail::dsn;
using namespace std::chrono_literals;
using text::refuse;

bool has_nul(std::string_view value) {
    return value.find('\0') != text::npos;
}

bool is_name(std::string_view name) {
    return !name.empty() && !has_nul(name) && consoomer::detail::is_utf8(name);
}

void check_postgres(const Database& database) {
    detail::require_postgres_driver();
    for (const std::string_view port : text::split(database.port, ',')) {
        if (!port.empty() && text::to_number<std::uint16_t>(port).value_or(0) == 0) {
            refuse("the port must be a number from 1 to 65535; if that is the password, the '@' and the host are "
                   "missing after it");
        }
    }
    const auto cut_short = [](const auto& parameter) { return has_nul(parameter.second); };
    if (has_nul(database.host + database.user + database.password + database.name) ||
        std::ranges::any_of(database.parameters, cut_short)) {
        refuse("PostgreSQL's connection settings cannot hold a NUL");
    }
}

void check_sqlite(const Database& database) {
    if (database.name == ":memory:") {
        refuse("an SQLite database in memory cannot be shared between connections; name a file, or use in-memory://");
    }
    if (database.name.empty() || database.name.ends_with('/') || has_nul(database.name)) {
        refuse("SQLite needs the path of a file, as in sqlite:///var/lib/app/messages.db");
    }
}

} // namespace

void detail::require_postgres_driver() {
#ifndef CONSOOMER_WITH_POSTGRESQL
    refuse("this build of consoomer has no PostgreSQL driver; install libpq and build with "
           "-DCONSOOMER_WITH_POSTGRESQL=ON");
#endif
}

void detail::check_queue_name(std::string_view name) {
    const auto starts_character = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80; };
    if (!is_name(name) || std::ranges::count_if(name, starts_character) > 190) {
        refuse("a queue_name must be from 1 to 190 characters of UTF-8, without NUL");
    }
}

void validate(const Options& options) {
    if (options.database.driver == Driver::sqlite) {
        check_sqlite(options.database);
    } else if (options.database.driver == Driver::mysql) {
        detail::check_mysql(options.database);
    } else {
        check_postgres(options.database);
    }
    // It names the channel for notifications too.
    if (!is_name(options.table_name) || options.table_name.size() > 63) {
        refuse("option table_name must be from 1 to 63 bytes of UTF-8, without NUL");
    }
    detail::check_queue_name(options.queue_name);
    if (options.redeliver_timeout < 1s || options.redeliver_timeout > std::chrono::years{10}) {
        refuse("option redeliver_timeout must be from one second to ten years");
    }
    if (options.check_delayed_interval < 0s) {
        refuse("option check_delayed_interval must not be negative");
    }
    if (options.prefetch && (*options.prefetch == 0 || *options.prefetch > 10'000)) {
        refuse("option prefetch must be from 1 to 10,000");
    }
    if (options.connect_timeout <= 0s || options.query_timeout <= 0s) {
        refuse("options connect_timeout and query_timeout must be above zero");
    }
}

std::string to_string(const Database& database) {
    if (database.driver == Driver::sqlite) {
        return consoomer::detail::printable((database.name.starts_with('/') ? "sqlite://" : "sqlite:///") +
                                            database.name);
    }
    const auto ports = text::split(database.port, ',');
    std::string hosts;
    std::size_t index = 0;
    for (const std::string_view host : text::split(database.host, ',')) {
        const std::string_view port = ports[std::min(index, ports.size() - 1)];
        hosts += index++ > 0 ? "," : "";
        hosts += text::has(host, ":") && !host.starts_with('/') ? '[' + text::percent_encoded(host, ":.") + ']'
                                                                : text::percent_encoded(host);
        hosts += port.empty() ? "" : ':' + text::percent_encoded(port);
    }
    const std::string user = database.user.empty() ? "" : text::percent_encoded(database.user) + '@';
    return (database.driver == Driver::mysql ? "mysql://" : "postgresql://") + user + hosts + '/' +
           text::percent_encoded(database.name);
}

} // namespace consoomer::sql
