#include "browsing.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "common/pacer.hpp"
#include "failed_on_broker.hpp"
#include "failed_resend.hpp"
#include "failed_views.hpp"
#include "outbox_target.hpp"
#include "target.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace consoomer::cli {
namespace {

using Action = FailedArguments::Action;

void require_a_selection(const FailedArguments& arguments) {
    if (arguments.all && !arguments.ids.empty()) {
        throw UsageError{"give ids or --all, not both"};
    }
    if (arguments.action != Action::list && arguments.ids.empty() && !arguments.filter.is_set() && !arguments.all) {
        throw UsageError{"say which messages: give their ids, --type, --error, --older-than, --newer-than or --all"};
    }
}

sql::Selection selection_of(const FailedArguments& arguments) {
    sql::Selection selection = row_selection(arguments.filter);
    if (!arguments.ids.empty()) {
        const std::set<sql::RowId> ids{arguments.ids.begin(), arguments.ids.end()};
        selection.ids.emplace(ids.begin(), ids.end());
    }
    return selection;
}

/// Names the ids that select nothing, and says whether there were none.
bool report_missing_ids(sql::Transport& queue, const sql::Selection& selection, std::size_t found,
                        const std::stop_token& stop) {
    if (!selection.ids || selection.ids->size() == found) {
        return true;
    }
    std::set<sql::RowId> missing{selection.ids->begin(), selection.ids->end()};
    for_each_row(queue, selection, missing.size(), [&missing](const sql::Row& row) { missing.erase(row.id); }, stop);
    note(fmt::format("{} has no message{} with id {}; a retry gives a new id, so list them again",
                     queue.options().queue_name, selection.type ? " of that type" : "", fmt::join(missing, ", ")));
    return false;
}

void explain_empty(sql::Transport& queue, const sql::Selection& selection, const std::stop_token& stop) {
    const std::string& name = queue.options().queue_name;
    if (selection.error || selection.message_id || selection.before || selection.since) {
        note(fmt::format("no message in {} matches", name));
    } else if (selection.type) {
        note(fmt::format("{} has no message of type '{}'; give the whole name, in single quotes", name,
                         *selection.type));
    } else if (!queue.table_exists(stop)) {
        note(no_table_at(queue.options()));
    } else if (const auto others = queue.queue_names(stop); !others.empty()) {
        note(fmt::format("{} is empty; the table has messages in {}", name,
                         cut_end(fmt::format("{}", fmt::join(others, ", ")), 200)));
    } else {
        note(name + " is empty");
    }
}

/// A worker's own DSN selects the messages that wait for it, which is seldom what is meant.
void point_to_parked(sql::Options options, const std::stop_token& stop) {
    const std::string given = options.queue_name;
    options.queue_name += ".failed";
    if (const std::size_t parked = sql::Transport{options}.count({}, stop).total(); parked > 0) {
        note(fmt::format("this is the queue {} itself; add --parked for the {} in {}", given,
                         counted(parked, "failed message"), options.queue_name));
    }
}

/// Runs a `remove` or `send_back`, says what it did, and returns whether it left no row.
bool change_rows(const std::string& verb, std::size_t total, const FailedArguments& arguments,
                 const std::function<sql::BulkResult(const sql::BulkOptions&)>& change) {
    sql::BulkResult outcome;
    {
        Progress progress{verb, total};
        outcome = change({arguments.claimed, [&progress](std::size_t rows) { progress.update(rows); }});
    }
    note(fmt::format("{} {}", verb, counted(outcome.removed, "message")));
    note_declined(outcome.declined);
    if (outcome.claimed > 0) {
        note(fmt::format("left {} that a worker holds; if that worker is dead, add --claimed", outcome.claimed));
    }
    return outcome.declined == 0 && outcome.claimed == 0;
}

bool retry(sql::Transport& queue, const sql::Selection& selection, std::size_t total, const Resend& resend,
           const FailedArguments& arguments, const std::stop_token& stop) {
    if (total > retry_flood && !arguments.yes && can_ask()) {
        ask_permission_to(fmt::format("send {} back from {}", counted(total, "message"), queue.options().queue_name),
                          stop);
    }
    std::size_t sent = 0;
    DeclineRemarks remarks;
    const auto leave = [&remarks](const sql::Row& row, const Error& error) {
        remarks.add(row.id, error);
        return false;
    };
    const RateLimit rate = arguments.rate.value_or(RateLimit{});
    detail::Pacer pacer{rate.count, rate.period};
    const auto send = [&](const sql::Row& row) {
        pacer.wait(stop);
        try {
            resend(row.envelope);
            ++sent;
            return true;
        } catch (const InvalidArgument& error) {
            return leave(row, error);
        } catch (const Unroutable& error) {
            return leave(row, error);
        }
    };
    try {
        return change_rows("retried", total, arguments,
                           [&](const sql::BulkOptions& bulk) { return queue.send_back(selection, send, bulk, stop); });
    } catch (const Error& error) {
        throw CommandError{fmt::format("stopped after {} of {}; the rest are still in {}, so run it again: {}", sent,
                                       total, queue.options().queue_name, with_next_step(error))};
    }
}

bool remove(sql::Transport& queue, const sql::Selection& selection, const sql::Counts& counts,
            const FailedArguments& arguments, const std::stop_token& stop) {
    const std::size_t total = counts.total() - (arguments.claimed ? 0 : counts.claimed);
    if (!arguments.yes && total > 0) {
        ask_permission_to(fmt::format("delete {} from {} at {}", counted(total, "message"), queue.options().queue_name,
                                      place_of(queue.options())),
                          stop);
    }
    return change_rows("deleted", total, arguments,
                       [&](const sql::BulkOptions& bulk) { return queue.remove(selection, bulk, stop); });
}

void view(sql::Transport& queue, const sql::Selection& selection, std::size_t total, const FailedArguments& arguments,
          const std::stop_token& stop) {
    const bool in_full = arguments.action == Action::show;
    const EntrySource source = [&](std::size_t limit, const EntryVisitor& visit) {
        (in_full ? for_each_whole_row : for_each_row)(
            queue, selection, limit, [&visit](const sql::Row& row) { visit(entry_of(row)); }, stop);
    };
    const auto group = [&] {
        Progress progress{"read", total};
        return queue.group(selection, [&progress](std::size_t rows) { progress.update(rows); }, stop);
    };
    if (in_full) {
        show_entries(source, arguments.json, stop);
    } else if (arguments.group) {
        list_groups(group(), arguments, stop);
    } else {
        list_entries(source, total, arguments, stop);
    }
}

} // namespace

ExitStatus run(const FailedArguments& arguments, const std::stop_token& stop) {
    Resolver resolver{arguments.target.config};
    Target target = arguments.outbox ? set_aside_rows_of(resolver, arguments) : resolver.chosen(arguments.target);
    require_a_selection(arguments);
    if (target.sql() == nullptr) {
        return run_failed_on_broker(resolver, target, arguments, stop);
    }
    sql::Selection selection = selection_of(arguments);
    const Resend resend = arguments.action == Action::retry ? resend_for(resolver, target, arguments, stop) : nullptr;

    sql::Transport queue{*target.sql()};
    const sql::Counts counts = queue.count(selection, stop);
    selection.last_id = counts.last_id;
    if (target.transport.empty()) {
        point_to_parked(queue.options(), stop);
        point_to_set_aside(target, stop);
    }
    bool complete = report_missing_ids(queue, selection, counts.total(), stop);
    if (counts.total() == 0 && !selection.ids) {
        explain_empty(queue, selection, stop);
    }
    if (arguments.action == Action::list || arguments.action == Action::show) {
        view(queue, selection, counts.total(), arguments, stop);
    } else if (counts.total() > 0) {
        complete &= resend ? retry(queue, selection, counts.total(), resend, arguments, stop)
                           : remove(queue, selection, counts, arguments, stop);
    }
    return complete ? ExitStatus::done : ExitStatus::failed;
}

} // namespace consoomer::cli
