#include "cli/terminal/console.hpp"
#include "commands.hpp"
#include "monitoring.hpp"
#include "outbox_target.hpp"

#include <consoomer/sql/relay.hpp>

#include <fmt/format.h>

namespace consoomer::cli {
namespace {

sql::RelayOptions relay_options_of(const RelayArguments& arguments, const sql::Outbox& outbox) {
    sql::RelayOptions options;
    if (arguments.batch_size) {
        options.batch_size = static_cast<std::size_t>(*arguments.batch_size);
    }
    if (arguments.poll_interval) {
        options.poll_interval = *arguments.poll_interval;
    }
    options.on_active = [place = place_of(outbox.options())](bool active) {
        note((active ? "active: sending the rows of " : "standing by: another relay may send the rows of ") + place);
    };
    return options;
}

void run_until_stopped(sql::Relay& relay, const std::stop_token& stop) {
    relay.run(stop);
    const sql::RelayMetrics metrics = relay.metrics();
    note(fmt::format("stopped: {} sent, {} set aside", metrics.sent, metrics.set_aside));
}

} // namespace

ExitStatus run(const RelayArguments& arguments, const std::stop_token& stop) {
    if (!arguments.database || (!arguments.target.name && !arguments.target.config)) {
        throw UsageError{"relay needs the database's DSN, and a TARGET or --config FILE, as in: consoomer relay "
                         "postgresql://app@db/shop 'amqp-consoomer://rabbit/%2f/shop?queue=billing'"};
    }
    // Retries keep the order of the rows through a lost connection.
    Resolver resolver{arguments.target.config, {{"retry", true}}};
    const sql::Outbox outbox{database_of(resolver.one(arguments.database))};
    sql::RelayOptions options = relay_options_of(arguments, outbox);

    std::optional<Target> target =
        arguments.target.name ? std::optional{resolver.one(arguments.target.name)} : std::nullopt;
    std::optional<QuickClosingTransport> transport;
    std::optional<sql::Relay> relay;
    if (!target || !target->transport.empty()) {
        options.default_transport = target ? target->transport : "";
        relay.emplace(outbox, *resolver.bus(), std::move(options));
    } else if (arguments.target.config) {
        throw UsageError{"with a config, rows go to its transports; as TARGET, name the one for rows that have none"};
    } else if (target->amqp() != nullptr) {
        relay.emplace(outbox, transport.emplace(*target->amqp()), std::move(options));
    } else {
        relay.emplace(outbox, resolver.for_worker({*arguments.target.name}).bus, std::move(options));
    }
    const auto server = arguments.metrics ? serve_monitoring(*arguments.metrics, {}) : nullptr;
    const auto registration =
        server ? server->add(outbox.options().table_name, *relay) : MonitoringServer::Registration{};
    run_until_stopped(*relay, stop);
    return ExitStatus::done;
}

} // namespace consoomer::cli
