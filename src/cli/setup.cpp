#include "commands.hpp"
#include "console.hpp"
#include "target.hpp"

#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace consoomer::cli {
namespace {

/// These say what now exists.
std::string set_up(const Options& options, const std::stop_token& stop) {
    BriefTransport{options}.setup(stop);
    const std::vector<std::string> queues = queue_names(options);
    return fmt::format("exchange {}{}{}", options.topology.exchange,
                       queues.empty() ? " (no queue is named)" : (queues.size() == 1 ? ", queue " : ", queues "),
                       fmt::join(queues, ", "));
}

std::string set_up(const sql::Options& options, const std::stop_token& stop) {
    sql::Transport{options}.setup(stop);
    return "table " + options.table_name;
}

} // namespace

ExitStatus run(const SetupArguments& arguments, const std::stop_token& stop) {
    const Targets targets = Resolver{arguments.target.config}.one_or_all(arguments.target.name);
    ExitStatus status = ExitStatus::done;
    // A server that does not answer costs one timeout, however many transports it has.
    std::vector<std::string> unreachable;
    for (const Target& target : targets.usable) {
        const std::string lead = target.transport.empty() ? "" : target.transport + ": ";
        const std::string place = std::visit([](const auto& options) { return place_of(options); }, target.options);
        if (std::ranges::find(unreachable, place) != unreachable.end()) {
            note(fmt::format("{}not set up, as {} cannot be reached", lead, place));
            continue;
        }
        try {
            note(lead + "set up " +
                 std::visit([&](const auto& options) { return set_up(options, stop); }, target.options));
        } catch (const Cancelled&) {
            throw;
        } catch (const Error& error) {
            note(lead + with_next_step(error));
            status = ExitStatus::failed;
            if (dynamic_cast<const ConnectionError*>(&error) != nullptr && error.retryable()) {
                unreachable.push_back(place);
            }
        }
    }
    return targets.misconfigured ? ExitStatus::usage : status;
}

} // namespace consoomer::cli
