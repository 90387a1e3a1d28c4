#include "transport_registry.hpp"

#include "amqp_backend.hpp"
#include "memory_broker.hpp"

#include "amqp/config/dsn_text.hpp"
#include <consoomer/detail/text.hpp>
#include <consoomer/dsn.hpp>

#include <cmath>
#include <set>
#include <utility>

namespace consoomer::detail::messaging {

using messenger::TransportConfig;
using messenger::TransportKind;

namespace {

InvalidArgument refusal(const TransportConfig& transport, const std::string& reason) {
    const std::string& location = transport.source.location;
    return InvalidArgument{(location.empty() ? "transport " + in_quotes(transport.name) : location) + ": " + reason};
}

template <class Action>
auto blaming(const TransportConfig& transport, Action action) {
    try {
        return action();
    } catch (const InvalidArgument& error) {
        throw refusal(transport, error.what());
    }
}

/// In lower case. Empty unless it looks like a scheme, since what else a DSN starts with may be a password.
std::string scheme_of(std::string_view dsn) {
    dsn.remove_prefix(std::min(dsn.find_first_not_of(" \t\r\n"), dsn.size()));
    std::string scheme{dsn.substr(0, dsn.find("://"))};
    for (char& c : scheme) {
        c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    }
    const bool plain = scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") == std::string::npos;
    return plain && scheme.size() < dsn.size() ? scheme : std::string{};
}

std::string why_unsupported(const std::string& scheme) {
    if (scheme.empty()) {
        return "the DSN must start with a scheme, such as amqp://, with no quotes around it";
    }
    if (scheme == "doctrine" || scheme == "sqlite" || scheme == "pgsql" || scheme.starts_with("postgres")) {
        return scheme + ":// needs the SQL transport: link consoomer::sql and write Bus{config, sql::transports()}";
    }
    return "the scheme " + in_quotes(scheme) +
           " is not supported; use amqp://, amqps://, doctrine://, postgresql://, sqlite://, sync:// or in-memory://";
}

void check_retry_strategy(const TransportConfig& transport) {
    const messenger::RetryStrategy& strategy = transport.retry_strategy;
    if (strategy.delay.count() < 0 || strategy.max_delay.count() < 0) {
        throw refusal(transport, "retry_strategy's delay and max_delay must not be negative");
    }
    if (!std::isfinite(strategy.multiplier) || strategy.multiplier < 1) {
        throw refusal(transport, "retry_strategy.multiplier must be at least 1");
    }
    if (std::isnan(strategy.jitter) || strategy.jitter < 0 || strategy.jitter > 1) {
        throw refusal(transport, "retry_strategy.jitter must be from 0 to 1");
    }
}

Options amqp_defaults(const messenger::Config& config, std::size_t threads) {
    Options base = config.amqp;
    base.connection.persistent = true;
    base.topology.declare_queues_on_send = true;
    base.topology.redeclare_on_reconnect = true;
    if (base.consume.max_unacked_messages == ConsumeOptions{}.max_unacked_messages) {
        base.consume.max_unacked_messages = prefetch_for(threads);
    }
    if (!base.logger) {
        base.logger = config.logger;
    }
    if (config.tracer) { // the bus makes the spans
        base.tracer = nullptr;
    }
    return base;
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
    : config_{std::move(config)}, sql_{std::move(sql.schemes_)}, memory_{make_memory_broker()} {
    check_names();
    check_failure_routes();
    std::ranges::for_each(config_.transports, check_retry_strategy);
}

void TransportRegistry::check_names() const {
    std::set<std::string_view> names;
    for (const TransportConfig& transport : config_.transports) {
        if (transport.name.empty() || !is_utf8(transport.name) || !names.insert(transport.name).second) {
            throw refusal(transport, "each transport needs a name of its own, in UTF-8");
        }
    }
    const auto missing = [&names](const std::string& name) { return !name.empty() && !names.contains(name); };
    const auto no_such = [](const std::string& name) {
        return " names " + in_quotes(name) + ", which is no transport";
    };
    if (missing(config_.failure_transport)) {
        throw InvalidArgument{"failure_transport" + no_such(config_.failure_transport)};
    }
    for (const TransportConfig& transport : config_.transports) {
        if (missing(transport.failure_transport)) {
            throw refusal(transport, "failure_transport" + no_such(transport.failure_transport));
        }
    }
    for (const auto& [type, transports] : config_.routing) {
        for (const std::string& name : transports) {
            if (!names.contains(name)) {
                throw InvalidArgument{"the routing of " + in_quotes(type) + no_such(name)};
            }
        }
    }
    if (!is_utf8(config_.bus_name)) {
        throw InvalidArgument{"bus_name must be UTF-8"};
    }
}

/// Also gives the config's failure transport to those that name none.
void TransportRegistry::check_failure_routes() {
    std::map<std::string_view, const TransportConfig*> by_name;
    for (const TransportConfig& transport : config_.transports) {
        by_name.emplace(transport.name, &transport);
    }
    const auto route_from = [&by_name](const std::string& start, const std::set<std::string>& known_to_end) {
        std::set<std::string> visited;
        std::string path = in_quotes(start);
        for (std::string name = start; !name.empty() && !known_to_end.contains(name);) {
            const TransportConfig& transport = *by_name.at(name);
            visited.insert(name);
            name = transport.failure_transport;
            path += " to " + in_quotes(name);
            if (visited.contains(name)) {
                throw refusal(transport, "failure_transport leads in a circle, from " + path +
                                             "; let the last transport name none");
            }
        }
        return visited;
    };
    std::set<std::string> ending;
    for (const TransportConfig& transport : config_.transports) {
        ending.merge(route_from(transport.name, ending));
    }
    const std::set<std::string> common_route = route_from(config_.failure_transport, {});
    for (TransportConfig& transport : config_.transports) {
        if (transport.failure_transport.empty() && !common_route.contains(transport.name)) {
            transport.failure_transport = config_.failure_transport;
        }
    }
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

messenger::TransportInfo TransportRegistry::describe(std::string_view name, std::size_t threads) const {
    const TransportConfig& transport = find(name);
    if (!transport.source.unusable.empty()) {
        throw InvalidArgument{transport.source.unusable};
    }
    const auto kind = kind_of(transport);
    if (!kind) {
        throw refusal(transport, why_unsupported(scheme_of(transport.dsn)));
    }
    messenger::TransportInfo info{.name = transport.name,
                                  .kind = *kind,
                                  .retry_strategy = transport.retry_strategy,
                                  .failure_transport = transport.failure_transport};
    blaming(transport, [&] {
        if (kind == TransportKind::amqp) {
            info.amqp = parse_symfony_dsn(transport.dsn, amqp_defaults(config_, threads), transport.options);
        } else if (kind == TransportKind::sql) {
            info.sql_dsn = sql_.resolve(transport, config_);
        }
    });
    return info;
}

std::unique_ptr<Backend> TransportRegistry::open(std::string_view name, std::size_t threads,
                                                 std::string_view suffix) const {
    messenger::TransportInfo info = describe(name, threads);
    const TransportConfig& transport = find(name);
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

Backend* TransportRegistry::sender(std::string_view name) {
    std::unique_lock lock{mutex_};
    if (const auto found = senders_.find(name); found != senders_.end()) {
        return found->second.get();
    }
    lock.unlock(); // reading the DSN may log
    std::unique_ptr<Backend> opened = open(name, 1, {});
    const std::lock_guard again{mutex_};
    return senders_.try_emplace(std::string{name}, std::move(opened)).first->second.get();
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
    if (backend == nullptr) {
        throw refusal(transport, "sync:// has no queue for a worker; its handlers run inside dispatch()");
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
    for (const auto& [name, backend] : senders_) {
        if (backend) {
            all.emplace(name, backend->metrics());
        }
    }
    return all;
}

} // namespace consoomer::detail::messaging
