#include <consoomer/sql/transports.hpp>

#include "sql/config/dsn.hpp"
#include "sql/queue/queue.hpp"

#include "amqp/config/dsn_text.hpp"
#include "platform/path.hpp"

#include <filesystem>

namespace consoomer::sql {

namespace {

std::string whole_dsn(const messenger::TransportConfig& transport, const messenger::Config& config) {
    std::string dsn = detail::resolve_dsn(transport.dsn, transport.options, config.database_url);
    const Options options = parse_dsn(dsn); // a wrong option is refused here, where the bus can say whose it is
    if (const std::string& suffix = transport.source.queue_suffix; !suffix.empty()) {
        detail::check_queue_name(options.queue_name + suffix);
        // Of two settings with one name the later counts.
        dsn += dsn.find('?') == std::string::npos ? '?' : '&';
        dsn += "queue_name=" + consoomer::detail::dsn::percent_encoded(options.queue_name + suffix);
        return detail::resolve_dsn(dsn, {}, config.database_url);
    }
    return dsn;
}

std::unique_ptr<consoomer::detail::Backend> open_queue(const messenger::TransportConfig& transport,
                                                       const messenger::Config& config) {
    return std::make_unique<detail::Queue>(parse_dsn(whole_dsn(transport, config), {.logger = config.logger}));
}

std::string identify_table(const std::string& dsn) {
    const Options options = parse_dsn(dsn);
    const Database& database = options.database;
    std::string table = consoomer::detail::dsn::lower_case(options.table_name);
    if (database.driver == Driver::sqlite) {
        std::error_code error;
        const auto file = std::filesystem::weakly_canonical(
            std::filesystem::absolute(consoomer::detail::platform::to_path(database.name), error), error);
        return table + '\n' + (error ? database.name : consoomer::detail::platform::to_text(file));
    }
    if (database.driver == Driver::mysql) {
        const bool local = database.host.empty() || database.host.starts_with('/');
        return (table.find('.') == std::string::npos ? consoomer::detail::dsn::lower_case(database.name) + '.' : "") +
               table + "\nmysql\n" +
               (local ? "localhost" : consoomer::detail::messaging::canonical_host(database.host)) + '\n' +
               (database.port.empty() ? "3306" : database.port);
    }
    const auto parameter = [&database](const char* name, const std::string& otherwise) {
        const auto found = database.parameters.find(name);
        return found != database.parameters.end() ? found->second : otherwise;
    };
    const std::string host = parameter("hostaddr", database.host);
    const bool local_socket = host.empty() || host.starts_with('/');
    return (table.find('.') == std::string::npos ? "public." : "") + table + '\n' +
           (local_socket ? "localhost" : consoomer::detail::messaging::canonical_host(host)) + '\n' +
           (database.port.empty() ? "5432" : database.port) + '\n' +
           (database.name.empty() ? database.user : database.name) + '\n' + parameter("service", "") + '\n' +
           parameter("options", ""); // which may set the search path
}

} // namespace

messenger::TransportFactory transports() {
    return messenger::TransportFactory{consoomer::detail::messaging::SqlSchemes{
        .names = detail::schemes(), .resolve = whole_dsn, .open = open_queue, .identify_table = identify_table}};
}

} // namespace consoomer::sql
