#include "cli/terminal/console.hpp"
#include "commands.hpp"
#include "outbox_target.hpp"
#include "target.hpp"

#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace consoomer::cli {
namespace {

/// The ladder is a fixed set of queues, so with no delay given it is made whole.
std::vector<PlannedDelay> planned_delays(const Options& options, const SetupArguments& arguments) {
    constexpr std::chrono::weeks whole_ladder{7};
    const bool ladder = options.delay.strategy == DelayStrategy::ladder;
    std::vector<std::chrono::milliseconds> delays = arguments.delays;
    if (delays.empty() && ladder) {
        delays.emplace_back(whole_ladder);
    }
    std::vector<std::string> keys = arguments.routing_keys;
    if (keys.empty() && options.topology.exchange == "amq.default") {
        keys = queue_names(options);
    } else if (keys.empty()) {
        keys.push_back(options.publish.default_publish_routing_key);
    }
    std::vector<PlannedDelay> planned;
    for (const std::chrono::milliseconds delay : delays) {
        for (const std::string& key : keys) {
            planned.push_back({.delay = delay, .routing_key = key});
        }
        for (const std::string& queue : queue_names(options)) {
            planned.push_back({.delay = delay, .queue = queue});
        }
    }
    return planned;
}

/// These say what now exists.
std::string set_up(const Options& options, const SetupArguments& arguments, const std::stop_token& stop) {
    QuickClosingTransport transport{options};
    transport.setup(stop);
    transport.setup_delays(planned_delays(options, arguments), stop);
    const std::vector<std::string> queues = queue_names(options);
    return fmt::format("exchange {}{}{}", options.topology.exchange,
                       queues.empty() ? " (no queue is named)" : (queues.size() == 1 ? ", queue " : ", queues "),
                       fmt::join(queues, ", "));
}

std::string set_up(const sql::Options& options, const SetupArguments& /*arguments*/, const std::stop_token& stop) {
    sql::Transport{options}.setup(stop);
    return "table " + options.table_name;
}

/// False if a server failed. A transport can be of use although no worker could run on it, so that is only a warning.
bool set_up_worker(const Resolver& resolver, const std::string& transport, const SetupArguments& arguments,
                   const std::stop_token& stop) {
    try {
        resolver.for_worker({transport}, arguments.retry_delays).bus.setup_for_worker(transport, stop);
    } catch (const InvalidArgument& error) {
        warn(fmt::format("{}: a worker's queues are not set up: {}", transport, error.what()));
    } catch (const Cancelled&) {
        throw;
    } catch (const Error& error) {
        note(fmt::format("{}: a worker's queues are not set up: {}", transport, with_next_step(error)));
        return false;
    }
    return true;
}

} // namespace

ExitStatus run(const SetupArguments& arguments, const std::stop_token& stop) {
    if (arguments.outbox || arguments.inbox || arguments.print_sql) {
        set_up_outbox_and_inbox(arguments, stop);
        return ExitStatus::done;
    }
    if (arguments.delays.empty() && !arguments.routing_keys.empty()) {
        throw UsageError{"--routing-key names the keys of delayed messages, so it needs --delay"};
    }
    const Resolver resolver{arguments.target.config};
    const Targets targets = resolver.one_or_all(arguments.target.name);
    std::optional<WorkerTargets> dsn_worker;
    if (targets.usable.front().transport.empty() && (arguments.worker || arguments.retry_delays)) {
        dsn_worker = resolver.for_worker({arguments.target.name.value_or("")}, arguments.retry_delays);
    }
    // A server that does not answer costs one timeout, however many transports it has.
    std::vector<std::string> unreachable;
    std::set<std::string> not_set_up;
    for (const Target& target : targets.usable) {
        const std::string lead = target.transport.empty() ? "" : target.transport + ": ";
        const std::string place = std::visit([](const auto& options) { return place_of(options); }, target.options);
        if (std::ranges::find(unreachable, place) != unreachable.end()) {
            note(fmt::format("{}not set up, as {} cannot be reached", lead, place));
            not_set_up.insert(target.transport);
            continue;
        }
        try {
            const std::string made =
                std::visit([&](const auto& options) { return set_up(options, arguments, stop); }, target.options);
            note(fmt::format("{}set up {}", lead, made));
        } catch (const Cancelled&) {
            throw;
        } catch (const Error& error) {
            note(lead + with_next_step(error));
            not_set_up.insert(target.transport);
            if (dynamic_cast<const ConnectionError*>(&error) != nullptr && error.retryable()) {
                unreachable.push_back(place);
            }
        }
    }
    bool complete = not_set_up.empty();
    // Only now, since a worker needs its failure transport too, whose error has been told once already.
    for (const Target& target : targets.usable) {
        if (target.transport.empty() || target.set_aside) {
            continue;
        }
        const std::string& needed = not_set_up.contains(target.transport) ? target.transport : target.failure_transport;
        if (not_set_up.contains(needed)) {
            note(fmt::format("{}: a worker's queues are not set up, as {} is not", target.transport, needed));
        } else {
            complete &= set_up_worker(resolver, target.transport, arguments, stop);
        }
    }
    if (complete && dsn_worker) {
        dsn_worker->bus.setup_for_worker(dsn_worker->transports.front(), stop);
        note("set up what a worker needs to retry and park messages");
    }
    if (targets.misconfigured) {
        return ExitStatus::usage;
    }
    return complete ? ExitStatus::done : ExitStatus::failed;
}

} // namespace consoomer::cli
