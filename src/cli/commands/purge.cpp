#include "cli/terminal/console.hpp"
#include "cli/terminal/errors.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "target.hpp"

#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace consoomer::cli {
namespace {

/// These return the number deleted.
std::size_t purge(const Options& options, bool yes, const std::stop_token& stop) {
    required_queue_names(options);
    QuickClosingTransport transport{options};
    std::size_t total = 0;
    std::vector<std::string> parts;
    const std::vector<QueueStats> queues = transport.queue_stats(stop);
    for (const QueueStats& queue : queues) {
        total += queue.messages;
        parts.push_back(queues.size() == 1 ? queue.name : fmt::format("{} ({})", queue.name, queue.messages));
    }
    if (!yes) {
        if (total == 0) {
            return 0;
        }
        ask_permission_to(fmt::format("delete {} from {} at {}", counted(total, "message"), fmt::join(parts, ", "),
                                      place_of(options)),
                          stop);
    }
    return transport.purge(stop);
}

std::size_t purge(const sql::Options& options, bool yes, const std::stop_token& stop) {
    sql::Transport transport{options};
    const sql::Counts counts = transport.count({}, stop);
    const std::size_t total = counts.ready + counts.delayed;
    if (counts.claimed > 0) {
        note(fmt::format("leaving {} that a worker holds", counted(counts.claimed, "message")));
    }
    if (total == 0) {
        if (!transport.table_exists(stop)) {
            throw CommandError{no_table_at(options)};
        }
        return 0;
    }
    if (!yes) {
        ask_permission_to(
            fmt::format("delete {} from {} at {}", counted(total, "message"), options.queue_name, place_of(options)),
            stop);
    }
    Progress progress{"deleted", total};
    const sql::BulkOptions bulk{.progress = [&progress](std::size_t rows) { progress.update(rows); }};
    return transport.remove({.last_id = counts.last_id}, bulk, stop).removed;
}

} // namespace

ExitStatus run(const PurgeArguments& arguments, const std::stop_token& stop) {
    const Target target = without_unused_queues(Resolver{arguments.target.config}.chosen(arguments.target), stop);
    const std::size_t deleted =
        std::visit([&](const auto& options) { return purge(options, arguments.yes, stop); }, target.options);
    note("deleted " + counted(deleted, "message"));
    return ExitStatus::done;
}

} // namespace consoomer::cli
