#include "outbox_target.hpp"

#include "cli/terminal/console.hpp"
#include "cli/terminal/errors.hpp"
#include "cli/terminal/text.hpp"

#include <consoomer/sql/inbox.hpp>

#include <fmt/format.h>

namespace consoomer::cli {

sql::Options database_of(const Target& target) {
    const auto* given = std::get_if<sql::Options>(&target.options);
    if (given == nullptr) {
        throw UsageError{"an outbox or inbox is a table, so DATABASE must be the DSN of your database, such as "
                         "postgresql://app@db/shop, and not RabbitMQ's"};
    }
    sql::Options options = *given;
    if (!target.transport.empty()) {
        options.table_name = sql::Options{}.table_name;
    }
    return options;
}

std::optional<sql::Outbox> existing_outbox(const Target& target, const std::stop_token& stop) {
    std::optional<sql::Outbox> outbox;
    try {
        outbox.emplace(database_of(target));
    } catch (const InvalidArgument&) { // no outbox can have that table's name
        return std::nullopt;
    }
    return outbox->table_exists(stop) ? outbox : std::nullopt;
}

Target set_aside_rows_of(const Resolver& resolver, const FailedArguments& arguments) {
    if (arguments.target.parked || arguments.target.undecodable) {
        throw UsageError{"--outbox names the rows that a relay has set aside; leave out --parked and --undecodable"};
    }
    if (arguments.queue && !arguments.to) {
        throw UsageError{"a row goes back into the outbox with the route that it had; --queue needs --to"};
    }
    return {.options = sql::Outbox{database_of(resolver.one(arguments.target.name))}.failed_options()};
}

void point_to_set_aside(const Target& target, const std::stop_token& stop) try {
    if (const auto outbox = existing_outbox(target, stop)) {
        if (const std::size_t rows = sql::Transport{outbox->failed_options()}.count({}, stop).total(); rows > 0) {
            note(fmt::format("add --outbox for the {} that the relay of {} has set aside", counted(rows, "message"),
                             outbox->options().table_name));
        }
    }
} catch (const sql::DatabaseError&) { // this user may have no right to the outbox
}

void set_up_outbox_and_inbox(const SetupArguments& arguments, const std::stop_token& stop) {
    if (!arguments.outbox && !arguments.inbox) {
        throw UsageError{"--print-sql shows the tables of --outbox and --inbox; add one of them, or both"};
    }
    if (arguments.worker || arguments.retry_delays || !arguments.delays.empty() || !arguments.routing_keys.empty()) {
        throw UsageError{"--outbox and --inbox set up only their tables; set up queues and delays with another call"};
    }
    const sql::Options database = database_of(Resolver{arguments.target.config}.one(arguments.target.name));
    if (arguments.outbox && arguments.inbox && database.table_name != sql::Options{}.table_name) {
        throw UsageError{"the outbox and the inbox cannot share the DSN's table_name; leave it out, or set each up "
                         "with a DSN of its own"};
    }
    const auto set_up = [&](const char* what, const auto& tables) {
        if (!arguments.print_sql) {
            tables.setup(stop);
            note(fmt::format("set up the {} at {}", what, place_of(tables.options())));
            return;
        }
        for (const std::string& statement : tables.setup_statements()) {
            print_out(statement + ";\n", stop);
        }
    };
    if (arguments.outbox) {
        set_up("outbox", sql::Outbox{database});
    }
    if (arguments.inbox) {
        set_up("inbox", sql::Inbox{database, "any"}); // all consumers share the table
    }
}

} // namespace consoomer::cli
