#include "target.hpp"

#include "cli/terminal/console.hpp"
#include "cli/terminal/errors.hpp"
#include "cli/terminal/text.hpp"
#include "platform/environment.hpp"
#include "platform/path.hpp"

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/dsn.hpp>
#include <consoomer/queue_browser.hpp>
#include <consoomer/sql/transports.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace consoomer::cli {
namespace {

bool is_amqp_dsn(std::string_view dsn) {
    return dsn.substr(0, dsn.find("://")).find("amqp") != std::string_view::npos;
}

sql::Options sql_options(std::string_view dsn) {
    return sql::parse_dsn(dsn, {.logger = make_logger()});
}

/// `name` itself, unless it is `-`.
std::string dsn_named(const std::string& name) {
    if (name != "-") {
        return name;
    }
    std::string dsn = platform::environment_variable("CONSOOMER_DSN").value_or("");
    if (dsn.empty()) {
        throw UsageError{"- as TARGET reads CONSOOMER_DSN, which is not set or is empty; export it first"};
    }
    return dsn;
}

Target target_of(const messenger::TransportInfo& info) {
    if (info.amqp) {
        return {.transport = info.name, .failure_transport = info.failure_transport, .options = *info.amqp};
    }
    if (info.kind == messenger::TransportKind::sql) {
        return {
            .transport = info.name, .failure_transport = info.failure_transport, .options = sql_options(info.sql_dsn)};
    }
    throw UsageError{fmt::format("'{}' lives inside the application's process, out of this program's reach; "
                                 "name a RabbitMQ or SQL transport",
                                 info.name)};
}

/// Where a worker sets the messages of `target` aside.
Target side_of(Target target, const std::string& suffix) {
    target.transport += target.transport.empty() ? "" : suffix;
    target.keeps_failures = false;
    target.set_aside = true;
    target.application_format.reset();
    if (target.sql() != nullptr) {
        target.sql()->queue_name += suffix;
    } else {
        target.options = queues_beside(*target.amqp(), suffix);
    }
    return target;
}

} // namespace

Resolver::Resolver(const std::optional<ConfigPath>& config, Table amqp_defaults)
    : amqp_defaults_{std::move(amqp_defaults)} {
    if (!config) {
        return;
    }
    if (config->path.find("://") != std::string::npos) {
        throw UsageError{std::string{config->is_project ? "--project takes the path of a folder"
                                                        : "--config takes the path of a messenger.yaml"} +
                         "; give a DSN as TARGET instead"};
    }
    if (std::error_code ignored;
        !config->is_project && std::filesystem::is_directory(platform::to_path(config->path), ignored)) {
        throw UsageError{"--config takes a file, and this is a folder; for a Symfony application use --project DIR"};
    }
    is_project_ = config->is_project;
    config_ = with_defaults(is_project_ ? messenger::Config::from_project(platform::to_path(config->path))
                                        : messenger::Config::from_yaml(platform::to_path(config->path)));
    bus_.emplace(config_, sql::transports());
    config_.warnings.clear(); // a worker's bus would log them again
}

messenger::Config Resolver::with_defaults(messenger::Config config) const {
    config.logger = config.amqp.logger = make_logger();
    for (messenger::TransportConfig& transport : config.transports) {
        for (const auto& [name, value] : amqp_defaults_) {
            if (is_amqp_dsn(transport.dsn) && !transport.options.contains(name)) {
                transport.options.set(name, value);
            }
        }
    }
    return config;
}

Target Resolver::one(const std::optional<std::string>& name) const {
    if (!name || name->empty()) {
        throw UsageError{
            bus_ ? fmt::format("TARGET is missing; the config has {}", fmt::join(bus_->transport_names(), ", "))
                 : "TARGET is missing: give a DSN, - for CONSOOMER_DSN, or a transport with --config FILE or "
                   "--project DIR"};
    }
    if (*name == "-") {
        return from_dsn(dsn_named(*name));
    }
    if (has_transport(*name)) {
        return from_config(*name);
    }
    if (name->find_first_of(":@") != std::string::npos) {
        return from_dsn(*name);
    }
    const std::size_t dot = std::min(name->rfind('.'), name->size());
    const std::string suffix = name->substr(dot);
    if ((suffix == ".undecodable" || suffix == ".suspect") && has_transport(name->substr(0, dot))) {
        return side_of(from_config(name->substr(0, dot)), suffix);
    }
    require_transport(*name);
    return from_config(*name);
}

Target Resolver::chosen(const TargetArguments& arguments) const {
    Target target = one(arguments.name);
    if (!arguments.parked && !arguments.undecodable) {
        return target;
    }
    if (arguments.parked && arguments.undecodable) {
        throw UsageError{"give --parked or --undecodable, not both"};
    }
    if (target.transport.empty()) {
        const WorkerTargets worker = for_worker({arguments.name.value_or("")});
        target = target_of(worker.bus.describe(worker.bus.describe(worker.transports.front()).failure_transport));
        target.transport.clear();
    } else if (!target.failure_transport.empty()) {
        target = from_config(target.failure_transport);
    } else if (arguments.parked) {
        throw UsageError{fmt::format("{} has no failure_transport, so nothing is parked", target.transport)};
    }
    return arguments.parked ? target : side_of(target, ".undecodable");
}

WorkerTargets Resolver::for_worker(const std::vector<std::string>& names,
                                   const std::optional<RetryDelays>& delays) const {
    messenger::Config config;
    std::vector<std::string> transports = names;
    if (Target first = one(names.at(0)); first.transport.empty()) {
        if (names.size() > 1) {
            throw UsageError{"a worker takes one DSN, in single quotes, and its COMMAND goes after --; for several "
                             "queues, list them in that DSN as queues[]=NAME"};
        }
        if (first.amqp() != nullptr) {
            required_queue_names(*first.amqp());
        }
        config = with_defaults(messenger::Config::from_dsn(dsn_named(names.front())));
        transports = {config.transports.front().name};
    } else {
        std::ranges::for_each(names, [this](const std::string& name) {
            require_transport(name);
            static_cast<void>(from_config(name)); // It refuses what is out of this program's reach.
        });
        if (bus_ && !delays) {
            return {*bus_, std::move(transports)};
        }
        config = config_;
    }
    for (messenger::TransportConfig& transport : config.transports) {
        if (delays && std::ranges::find(transports, transport.name) != transports.end()) {
            transport.retry_strategy = {.max_retries = delays->size(), .delays = *delays};
        }
    }
    return {messenger::Bus{std::move(config), sql::transports()}, std::move(transports)};
}

Targets Resolver::one_or_all(const std::optional<std::string>& name) const {
    if (name || !bus_) {
        return {.usable = {one(name)}};
    }
    Targets targets;
    for (const messenger::TransportConfig& transport : config_.transports) {
        if (has_other_scheme(transport.dsn)) {
            if (!transport.dsn.starts_with("sync:") && !transport.dsn.starts_with("in-memory:")) {
                note(fmt::format("skipping '{}', which is neither RabbitMQ nor SQL", transport.name));
            }
            continue;
        }
        try {
            targets.usable.push_back(from_config(transport.name));
        } catch (const InvalidArgument& error) {
            note(error.what());
            targets.misconfigured = true;
        }
    }
    if (targets.usable.empty()) {
        throw UsageError{"the config has no RabbitMQ or SQL transport that can be used"};
    }
    return targets;
}

void Resolver::require_transport(const std::string& name) const {
    if (!bus_) {
        throw UsageError{fmt::format(
            "TARGET {} is not a DSN; if it names a transport, add --config FILE or --project DIR", mentioned(name))};
    }
    if (!has_transport(name)) {
        throw UsageError{fmt::format("the config has no transport {}; it has {}", mentioned(name),
                                     fmt::join(bus_->transport_names(), ", "))};
    }
}

bool Resolver::has_transport(const std::string& name) const {
    return std::ranges::find(config_.transports, name, &messenger::TransportConfig::name) != config_.transports.end();
}

Target Resolver::from_dsn(const std::string& dsn) const {
    if (sql::is_dsn(dsn)) {
        return {.options = sql_options(dsn)};
    }
    // With anything but a plain word before the `://`, the parser says more: it knows quotes and `NAME=`.
    if (has_other_scheme(dsn) && dsn.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == dsn.find("://")) {
        throw UsageError{"TARGET is neither RabbitMQ nor a known database; a DSN starts with amqp-consoomer://, "
                         "amqp://, postgresql://, mysql:// or sqlite:///"};
    }
    return {.options = parse_symfony_dsn(dsn, {.logger = make_logger()}, amqp_defaults_)};
}

Target Resolver::from_config(const std::string& name) const {
    const messenger::TransportInfo info = bus_->describe(name);
    Target target = target_of(info);
    if (is_project_ &&
        std::ranges::find(config_.transports, name, &messenger::TransportConfig::name)->source.foreign_format.empty()) {
        target.application_format = info.format;
    }
    target.keeps_failures = config_.failure_transport == name ||
                            std::ranges::any_of(config_.transports, [&name](const messenger::TransportConfig& other) {
                                return other.failure_transport == name;
                            });
    return target;
}

bool has_other_scheme(std::string_view dsn) {
    return dsn.find("://") != std::string_view::npos && !is_amqp_dsn(dsn) && !sql::is_dsn(dsn);
}

Table no_size_guard() {
    return {{"max_body_bytes", 0}};
}

Options queues_beside(Options options, std::string_view suffix) {
    std::vector<QueueOptions> queues;
    for (const std::string& name : required_queue_names(options)) {
        queues.push_back({.name = name + std::string{suffix}});
    }
    options.publish.default_publish_routing_key = queues.front().name;
    // Passive, since their type and arguments are the worker's to choose.
    options.topology = {.exchange = "amq.default", .queue_flags = {.passive = true}, .queues = std::move(queues)};
    options.consume.stream_offset.reset();
    return options;
}

Target without_unused_queues(Target target, const std::stop_token& stop) {
    Options* options = target.amqp();
    if (!target.set_aside || options == nullptr || options->topology.queues.size() < 2) {
        return target;
    }
    std::vector<QueueOptions> existing;
    for (const TopologyFinding& finding : QuickClosingTransport{*options}.check_topology(stop)) {
        if (finding.state != TopologyFinding::State::missing) {
            existing.push_back({.name = finding.name});
        }
    }
    if (!existing.empty()) {
        options->topology.queues = std::move(existing);
    }
    return target;
}

std::vector<std::string> queue_names(const Options& options) {
    std::vector<std::string> names;
    for (const QueueOptions& queue : detail::queues_of(options.topology)) {
        names.push_back(queue.name);
    }
    return names;
}

std::vector<std::string> required_queue_names(const Options& options) {
    std::vector<std::string> names = queue_names(options);
    if (names.empty()) {
        throw UsageError{"TARGET names no queue; add queue=NAME to its DSN, or queues[NAME] to an amqp:// DSN"};
    }
    return names;
}

std::vector<QueueOptions> queues_to_review(const Options& options) {
    std::vector<QueueOptions> queues = detail::queues_of(options.topology);
    if (options.topology.partitions && queues.size() > 1) {
        queues.resize(1);
        queues.front().name += ", like every partition,";
    }
    return queues;
}

Options with_only_queue(Options options, const std::string& queue) {
    if (options.topology.partitions) {
        options.topology = {.exchange = options.topology.exchange, .queues = {{.name = queue}}};
    }
    std::erase_if(options.topology.queues, [&queue](const QueueOptions& other) { return other.name != queue; });
    options.consume.stream_offset.reset();
    return options;
}

std::string place_of(const Options& options) {
    std::vector<std::string> hosts;
    for (const Host& host : options.connection.hosts) {
        const std::string name = host.name.find(':') == std::string::npos ? host.name : '[' + host.name + ']';
        hosts.push_back(fmt::format("{}:{}", name, detail::port_of(host, options.tls)));
    }
    return fmt::format("{}, vhost {}", fmt::join(hosts, ","), options.connection.vhost);
}

std::string place_of(const sql::Options& options) {
    return fmt::format("{}, table {}", sql::to_string(options.database), options.table_name);
}

std::string no_table_at(const sql::Options& options) {
    return fmt::format("there is no table yet at {}; check the DSN, or run 'consoomer setup'", place_of(options));
}

bool is_not_found(const std::exception& error) {
    constexpr int not_found = 404;
    const auto* refusal = dynamic_cast<const BrokerError*>(&error);
    return refusal != nullptr && refusal->reply_code() == not_found;
}

std::string with_next_step(const std::exception& error) {
    if (dynamic_cast<const Unroutable*>(&error) != nullptr || is_not_found(error)) {
        return fmt::format("{} ('consoomer setup' creates the queues and bindings of TARGET)", error.what());
    }
    if (const auto* unsafe = dynamic_cast<const UnsafeToBrowse*>(&error); unsafe != nullptr && unsafe->can_force()) {
        return fmt::format("{} (--management URL checks its real limit; 'consoomer move' and 'failed retry --all' need "
                           "no look; --force looks all the same)",
                           error.what());
    }
    const auto* known = dynamic_cast<const Error*>(&error);
    if (dynamic_cast<const BrokerError*>(&error) != nullptr ||
        dynamic_cast<const ConnectionError*>(&error) != nullptr ||
        (known != nullptr && known->retryable() && dynamic_cast<const Nacked*>(&error) == nullptr)) {
        return fmt::format("{} ('consoomer doctor' checks TARGET step by step)", error.what());
    }
    return dynamic_cast<const Cancelled*>(&error) != nullptr ? "interrupted" : error.what();
}

QuickClosingTransport::~QuickClosingTransport() {
    try {
        close(Countdown{std::chrono::seconds{2}}.token());
    } catch (const std::exception&) {
        // Every command has reported its own sends by now.
    }
}

} // namespace consoomer::cli
