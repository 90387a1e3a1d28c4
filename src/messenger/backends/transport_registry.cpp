#include "transport_registry.hpp"

#include "amqp_backend.hpp"
#include "memory_broker.hpp"

#include "amqp/config/dsn_text.hpp"
#include "messenger/config/scheme.hpp"
#include "messenger/config/validation.hpp"
#include "messenger/formats/formats.hpp"
#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/detail/protocol/claim_check.hpp>
#include <consoomer/detail/text.hpp>
#include <consoomer/dsn.hpp>

#include <spdlog/logger.h>

#include <utility>

namespace consoomer::detail::messaging {

using messenger::TransportConfig;
using messenger::TransportKind;

namespace {

template <class Action>
auto blaming(const TransportConfig& transport, Action action) {
    try {
        return action();
    } catch (const InvalidArgument& error) {
        throw refusal(transport, error.what());
    }
}

std::string why_unsupported(const TransportConfig& transport) {
    const std::string scheme = scheme_of(transport.dsn);
    const bool symfony = is_symfonys(transport.format);
    if (scheme.empty()) {
        return std::string{transport.dsn.empty() ? "the DSN is empty. It" : "the DSN"} +
               " must start with a scheme, such as " + (symfony ? "amqp" : "amqp-consoomer") +
               "://, with no quotes around it";
    }
    if (scheme == "doctrine" || scheme == "sqlite" || scheme == "pgsql" || scheme.starts_with("postgres") ||
        scheme.starts_with("mysql") || scheme == "mariadb") {
        return scheme + ":// needs the SQL transport: link consoomer::sql and write Bus{config, sql::transports()}";
    }
    return "the scheme " + in_quotes(scheme) + " is not supported; use " +
           (symfony ? "amqp://, amqps://, doctrine://" : "amqp-consoomer://, amqps-consoomer://") +
           ", postgresql://, mysql://, sqlite://, sync:// or in-memory://";
}

Options amqp_defaults(const messenger::Config& config, std::size_t prefetch) {
    Options base = config.amqp;
    base.connection.persistent = true;
    base.topology.declare_queues_on_send = true;
    base.topology.redeclare_on_reconnect = true;
    if (base.consume.max_unacked_messages == ConsumeOptions{}.max_unacked_messages) {
        base.consume.max_unacked_messages = prefetch;
    }
    if (!base.logger) {
        base.logger = config.logger;
    }
    if (config.tracer) { // the bus makes the spans
        base.tracer = nullptr;
    }
    return base;
}

/// A type as the routing key would reach no queue through the nameless exchange, nor through a direct one whose queue
/// has no `binding_keys`.
std::optional<std::string> fixed_key_of(const Options& options) {
    const TopologyOptions& topology = options.topology;
    if (!options.publish.default_publish_routing_key.empty()) {
        return options.publish.default_publish_routing_key;
    }
    const std::vector<QueueOptions> queues = queues_of(topology);
    if (uses_default_exchange(topology)) {
        return queues.size() == 1 ? std::optional{queues.front().name} : std::nullopt;
    }
    const bool binds_keys =
        !topology.binding_keys.empty() ||
        std::ranges::any_of(topology.queues, [](const QueueOptions& queue) { return !queue.binding_keys.empty(); });
    return exchange_type_of(topology) == "direct" && !queues.empty() && !binds_keys
               ? std::optional{topology.routing_key}
               : std::nullopt;
}

/// Whether the lists have a broker in common.
bool overlap(const ConnectionOptions& one, const ConnectionOptions& other) {
    const auto address = [](const Host& host) {
        constexpr std::uint16_t plain_port = 5672;
        constexpr std::uint16_t tls_port = 5671;
        const std::uint16_t port = host.port.value_or(plain_port);
        return std::pair{canonical_host(host.name), port == tls_port ? plain_port : port};
    };
    return std::ranges::find_first_of(one.hosts, other.hosts, {}, address, address) != one.hosts.end();
}

bool in_one_place(const messenger::TransportInfo& one, const messenger::TransportInfo& other, const SqlSchemes& sql) {
    if (one.amqp && other.amqp) {
        return overlap(one.amqp->connection, other.amqp->connection) &&
               one.amqp->connection.vhost == other.amqp->connection.vhost;
    }
    if (one.kind == TransportKind::sql && other.kind == TransportKind::sql) {
        return sql.identify_table(one.sql_dsn) == sql.identify_table(other.sql_dsn);
    }
    return one.name == other.name;
}

} // namespace

std::string canonical_host(std::string_view name) {
    const std::string host = dsn::lower_case(name);
    return host == "127.0.0.1" || host == "::1" ? "localhost" : host;
}

TransportRegistry::TransportRegistry(messenger::Config config, messenger::TransportFactory sql)
    : config_{validated(std::move(config))}, sql_{std::move(sql.schemes_)}, memory_{make_memory_broker()} {
    formats_.emplace("", make_format({.format = is_all_symfony(config_) ? messenger::Format::symfony_json
                                                                        : messenger::Format::plain},
                                     config_));
    for (const TransportConfig& transport : config_.transports) {
        formats_.emplace(transport.name, make_format(transport, config_));
    }
}

const MessageFormat& TransportRegistry::format(std::string_view name) const {
    const auto found = formats_.find(name);
    return found != formats_.end() ? *found->second : *formats_.at(find(name).name);
}

const MessageFormat& TransportRegistry::format_that_finds(std::string_view type, const Envelope& envelope) const {
    for (const TransportConfig& transport : config_.transports) {
        const MessageFormat& candidate = format(transport.name);
        if (candidate.type_of(envelope) == type && candidate.why_undecodable(envelope).empty()) {
            return candidate;
        }
    }
    const MessageFormat& unrouted = format({});
    return config_.transports.empty() || unrouted.type_of(envelope) == type ? unrouted
                                                                            : format(config_.transports.front().name);
}

const TransportConfig& TransportRegistry::find(std::string_view name) const {
    const auto found = std::ranges::find(config_.transports, name, &TransportConfig::name);
    if (found != config_.transports.end()) {
        return *found;
    }
    std::string known;
    for (const TransportConfig& transport : config_.transports) {
        known += (known.empty() ? "" : ", ") + printable(transport.name);
    }
    // A DSN given in place of a name may hold a password.
    const std::string shown = name.find_first_of(":@") == std::string_view::npos ? in_quotes(name) : "like that DSN";
    throw InvalidArgument{"there is no transport named " + shown + "; the config has " +
                          (known.empty() ? "none" : known)};
}

std::optional<TransportKind> TransportRegistry::kind_of(const TransportConfig& transport) const {
    const std::string scheme = scheme_of(transport.dsn);
    if (scheme == "amqp" || scheme == "amqps" || scheme == "amqp-consoomer" || scheme == "amqps-consoomer") {
        return TransportKind::amqp;
    }
    if (scheme == "in-memory") {
        return TransportKind::in_memory;
    }
    if (scheme == "sync") {
        return TransportKind::sync;
    }
    if (std::ranges::find(sql_.names, scheme) != sql_.names.end()) {
        return TransportKind::sql;
    }
    return std::nullopt;
}

bool TransportRegistry::has_foreign_scheme(std::string_view name) const {
    const TransportConfig& transport = find(name);
    return !scheme_of(transport.dsn).empty() && !kind_of(transport);
}

/// A DSN is read many times, and its warnings are logged the first time.
Options TransportRegistry::amqp_options_of(const TransportConfig& transport, std::size_t prefetch) const {
    Options base = amqp_defaults(config_, prefetch);
    std::shared_ptr<spdlog::logger> logger = base.logger;
    if (const std::lock_guard lock{mutex_}; !read_before_.insert(transport.name).second) {
        base.logger = std::make_shared<spdlog::logger>("consoomer");
    }
    Options options = parse_symfony_dsn(transport.dsn, std::move(base), transport.options);
    options.logger = std::move(logger);
    return options;
}

messenger::TransportInfo TransportRegistry::describe(std::string_view name, std::size_t prefetch) const {
    const TransportConfig& transport = find(name);
    if (!transport.source.unusable.empty()) {
        throw InvalidArgument{transport.source.unusable};
    }
    const auto kind = kind_of(transport);
    if (!kind) {
        throw refusal(transport, why_unsupported(transport));
    }
    messenger::TransportInfo info{.name = transport.name,
                                  .kind = *kind,
                                  .retry_strategy = transport.retry_strategy,
                                  .failure_transport = transport.failure_transport,
                                  .format = transport.format};
    blaming(transport, [&] {
        if (kind == TransportKind::amqp) {
            info.amqp = amqp_options_of(transport, prefetch);
            if (!transport.source.queue_suffix.empty()) {
                info.amqp = failure_queue_options(*info.amqp, transport.source.queue_suffix);
            }
        } else if (kind == TransportKind::sql) {
            info.sql_dsn = sql_.resolve(transport, config_);
        }
    });
    return info;
}

std::unique_ptr<Backend> TransportRegistry::open(std::string_view name, std::size_t prefetch,
                                                 std::string_view suffix) const {
    return open(describe(name, prefetch), suffix);
}

std::unique_ptr<Backend> TransportRegistry::open(messenger::TransportInfo info, std::string_view suffix) const {
    const TransportConfig& transport = find(info.name);
    return blaming(transport, [&]() -> std::unique_ptr<Backend> {
        if (info.amqp) {
            return open_amqp_backend(std::move(*info.amqp), suffix);
        }
        if (info.kind == TransportKind::sql) {
            return sql_.open(transport, config_);
        }
        return info.kind == TransportKind::in_memory ? open_memory_backend(memory_, info.name) : nullptr;
    });
}

const TransportRegistry::Sender& TransportRegistry::opened_sender(std::string_view name) {
    std::unique_lock lock{mutex_};
    if (const auto found = senders_.find(name); found != senders_.end()) {
        return found->second;
    }
    lock.unlock(); // reading the DSN may log
    messenger::TransportInfo info = describe(name);
    Sender opened{.fixed_key = info.amqp ? fixed_key_of(*info.amqp) : std::nullopt};
    opened.backend = open(std::move(info), {});
    const std::lock_guard again{mutex_};
    return senders_.try_emplace(std::string{name}, std::move(opened)).first->second;
}

Backend* TransportRegistry::sender(std::string_view name) {
    return opened_sender(name).backend.get();
}

std::optional<std::string> TransportRegistry::routing_key_for(std::string_view name, std::string_view type) {
    if (is_symfonys(find(name).format)) {
        return std::nullopt;
    }
    return opened_sender(name).fixed_key.value_or(std::string{type});
}

Backend* TransportRegistry::message_sender(std::string_view name) {
    Backend* backend = sender(name);
    const TransportConfig& transport = find(name);
    if (!transport.source.foreign_format.empty() && backend != nullptr &&
        kind_of(transport) != TransportKind::in_memory) {
        throw InvalidArgument{transport.source.foreign_format};
    }
    return backend;
}

std::optional<ClaimCheckOptions> TransportRegistry::claim_check_of(std::string_view name) const {
    const std::optional<Options> amqp = describe(name).amqp;
    return amqp && is_enabled(amqp->claim_check) ? std::optional{amqp->claim_check} : std::nullopt;
}

bool TransportRegistry::share_a_queue(std::string_view one, std::string_view other) {
    if (sender(one) == nullptr || sender(other) == nullptr || !in_one_place(describe(one), describe(other), sql_)) {
        return false;
    }
    const std::vector<std::string> queues = sender(one)->queues();
    return std::ranges::find_first_of(queues, sender(other)->queues()) != queues.end();
}

void TransportRegistry::require_workable(std::string_view name) {
    const TransportConfig& transport = find(name);
    const Backend* backend = message_sender(name);
    require_signing_secret(transport);
    if (backend == nullptr) {
        throw refusal(transport,
                      "sync:// has no queue that a worker could receive from; its handlers run inside dispatch()");
    }
    if (backend->queues().empty()) {
        throw refusal(transport, "a worker needs a queue; add queue= or queues[] to the DSN");
    }
    if (!transport.source.unworkable.empty()) {
        throw InvalidArgument{transport.source.unworkable};
    }
}

std::map<std::string, Metrics> TransportRegistry::sender_metrics() const {
    const std::lock_guard lock{mutex_};
    std::map<std::string, Metrics> all;
    for (const auto& [name, opened] : senders_) {
        if (opened.backend) {
            all.emplace(name, opened.backend->metrics());
        }
    }
    return all;
}

} // namespace consoomer::detail::messaging
