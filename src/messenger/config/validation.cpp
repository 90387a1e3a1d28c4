#include "validation.hpp"

#include "scheme.hpp"

#include <consoomer/detail/text.hpp>

#include <algorithm>
#include <cmath>
#include <set>

namespace consoomer::detail::messaging {

using messenger::TransportConfig;

namespace {

void check_names(const messenger::Config& config) {
    std::set<std::string_view> names;
    for (const TransportConfig& transport : config.transports) {
        if (transport.name.empty() || !is_utf8(transport.name) || !names.insert(transport.name).second) {
            throw refusal(transport, "each transport needs a name of its own, in UTF-8");
        }
    }
    const auto missing = [&names](const std::string& name) { return !name.empty() && !names.contains(name); };
    const auto no_such = [](const std::string& name) {
        return " names " + in_quotes(name) + ", which is not the name of a transport";
    };
    if (missing(config.failure_transport)) {
        throw InvalidArgument{"failure_transport" + no_such(config.failure_transport)};
    }
    for (const TransportConfig& transport : config.transports) {
        if (missing(transport.failure_transport)) {
            throw refusal(transport, "failure_transport" + no_such(transport.failure_transport));
        }
    }
    for (const auto& [type, transports] : config.routing) {
        for (const std::string& name : transports) {
            if (!names.contains(name)) {
                throw InvalidArgument{"the routing of " + in_quotes(type) + no_such(name)};
            }
        }
    }
    if (!is_utf8(config.bus_name)) {
        throw InvalidArgument{"bus_name must be UTF-8"};
    }
}

/// Also gives the config's failure transport to those that name none.
void resolve_failure_routes(messenger::Config& config) {
    std::map<std::string_view, const TransportConfig*> by_name;
    for (const TransportConfig& transport : config.transports) {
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
                                             "; remove failure_transport from the last of them");
            }
        }
        return visited;
    };
    std::set<std::string> ending;
    for (const TransportConfig& transport : config.transports) {
        ending.merge(route_from(transport.name, ending));
    }
    const std::set<std::string> common_route = route_from(config.failure_transport, {});
    for (TransportConfig& transport : config.transports) {
        if (transport.failure_transport.empty() && !common_route.contains(transport.name)) {
            transport.failure_transport = config.failure_transport;
        }
    }
}

void check_throttles(const messenger::Config& config) {
    constexpr std::size_t million = 1'000'000;
    for (const auto& [name, limiter] : config.rate_limiters) {
        if (std::max(limiter.rate.count, limiter.burst) > million || limiter.rate.period <= Duration::zero() ||
            (limiter.burst > 0 && limiter.rate.count == 0)) {
            throw InvalidArgument{"the rate limiter " + in_quotes(name) +
                                  " needs a period above zero, and a count and a burst of at most 1,000,000; with a "
                                  "burst, the count must be 1 or more"};
        }
    }
    for (const TransportConfig& transport : config.transports) {
        if (!transport.rate_limiter.empty() && !config.rate_limiters.contains(transport.rate_limiter)) {
            throw refusal(transport, "rate_limiter names " + in_quotes(transport.rate_limiter) +
                                         ", which is not one of the config's rate_limiters");
        }
        if (const std::string reason = why_invalid(transport.cooldown_strategy.pauses); !reason.empty()) {
            throw refusal(transport, "the pauses of cooldown_strategy have the same rules as retries: " + reason);
        }
    }
}

/// A program may have changed a transport's DSN or format since the files were read.
void settle_format(TransportConfig& transport) {
    const std::string scheme = scheme_of(transport.dsn);
    if (transport.format != messenger::Format::symfony_json && !transport.source.chose_php) {
        transport.source.foreign_format.clear();
    } else if (transport.format == messenger::Format::php && (scheme == "in-memory" || scheme == "sync")) {
        transport.format = messenger::Format::symfony_json;
    }
}

} // namespace

InvalidArgument refusal(const TransportConfig& transport, const std::string& reason) {
    const std::string& location = transport.source.location;
    return InvalidArgument{(location.empty() ? "transport " + in_quotes(transport.name) : location) + ": " + reason};
}

void require_signing_secret(const TransportConfig& transport) {
    if (transport.signing.all_types && transport.signing.secrets.empty()) {
        throw refusal(transport, "its messages are signed, and there is no secret; export APP_SECRET, read the config "
                                 "from the project's folder, or fill in the transport's signing.secrets");
    }
}

std::string why_invalid(const messenger::RetryStrategy& strategy) {
    if (strategy.delay.count() < 0 || strategy.max_delay.count() < 0) {
        return "retry_strategy's delay and max_delay must not be negative";
    }
    if (std::ranges::any_of(strategy.delays, [](std::chrono::milliseconds delay) { return delay.count() < 0; })) {
        return "retry_strategy.delays must not be negative";
    }
    if (!std::isfinite(strategy.multiplier) || strategy.multiplier < 1) {
        return "retry_strategy.multiplier must be at least 1";
    }
    if (std::isnan(strategy.jitter) || strategy.jitter < 0 || strategy.jitter > 1) {
        return "retry_strategy.jitter must be from 0 to 1";
    }
    return {};
}

messenger::Config validated(messenger::Config config) {
    check_names(config);
    resolve_failure_routes(config);
    check_throttles(config);
    for (TransportConfig& transport : config.transports) {
        settle_format(transport);
        if (transport.source.unworkable.empty() && transport.retry_strategy == messenger::RetryStrategy{}) {
            transport.source.unworkable = transport.source.foreign_retries;
        }
        if (const std::string reason = why_invalid(transport.retry_strategy); !reason.empty()) {
            throw refusal(transport, reason);
        }
    }
    return config;
}

} // namespace consoomer::detail::messaging
