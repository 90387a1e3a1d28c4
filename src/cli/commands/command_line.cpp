// The one file that includes CLI11, which is slow to compile.
#include "arguments.hpp"
#include "cli/terminal/errors.hpp"
#include "cli/terminal/text.hpp"
#include "completion.hpp"
#include "help_text.hpp"
#include "values.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <functional>
#include <limits>

namespace consoomer::cli {
namespace {

constexpr std::int64_t unbounded = std::numeric_limits<std::int64_t>::max();

/// Whether a time of zero has one clear meaning.
enum class Zero { allowed, refused };

/// CLI11's own layout differs between its releases, and in none does it fit 80 columns.
std::string format_help(const CLI::App& app, const HelpText& text) {
    const auto entry = [](std::string name, const std::string& meaning) {
        constexpr std::size_t name_width = 26;
        name.insert(0, "  ").resize(std::max(name_width, name.size() + 2), ' ');
        return hanging(name, meaning, help_width);
    };
    std::string help = "Usage: " + std::string{text.usage} + "\n\n" + hanging("", text.about, help_width);
    const auto commands = app.get_subcommands([](const CLI::App*) { return true; });
    help += commands.empty() ? "" : "\nCommands:\n";
    for (const CLI::App* command : commands) {
        help += entry(command->get_name(), command->get_description());
    }
    help += "\nArguments:\n";
    for (const CLI::Option* option : app.get_options()) {
        if (option != app.get_help_ptr()) {
            const std::string name = option->get_name(option->get_positional(), !option->get_positional());
            help += entry(name + " " + option->get_option_text(), option->get_description());
        }
    }
    return help + entry("-h,--help", "Show this text") + "\nExamples:\n" + std::string{text.examples};
}

/// Declares the arguments of one command. Values come as text, so that every error has our wording.
class Command {
public:
    using Take = std::function<void(const std::string&)>;

    Command(CLI::App& app, const HelpText& text) : app_{&app} {
        app.formatter_fn(
            [&text](const CLI::App* self, const std::string&, CLI::AppFormatMode) { return format_help(*self, text); });
        app.require_subcommand(0, 1);
        app.allow_extras();
    }

    Command command(const std::string& name, const HelpText& text) {
        return {*app_->add_subcommand(name, std::string{text.summary}), text};
    }

    void when_chosen(std::function<void()> action) { app_->callback(std::move(action)); }

    void flag(const std::string& name, bool& value, const std::string& meaning) {
        app_->add_flag(name, value, meaning);
    }

    CLI::Option* value(const std::string& name, const std::string& placeholder, const std::string& meaning, Take take) {
        const CLI::callback_t take_all = [take = std::move(take)](const CLI::results_t& values) {
            std::ranges::for_each(values, take);
            return true;
        };
        return app_->add_option(name, take_all, meaning)->option_text(placeholder);
    }

    void list(const std::string& name, const std::string& meaning, Take take) {
        value(name, "...", meaning, std::move(take))->expected(1, -1)->allow_extra_args();
    }

    void text(const std::string& name, const std::string& placeholder, std::optional<std::string>& into,
              const std::string& meaning) {
        value(name, placeholder, meaning, [&into](const std::string& given) { into = given; });
    }

    void number(const std::string& name, std::optional<std::int64_t>& into, std::int64_t least, std::int64_t most,
                const std::string& meaning) {
        value(name, "N", meaning,
              [=, &into](const std::string& given) { into = parse_integer(name, given, least, most); });
    }

    void time(const std::string& name, std::optional<std::chrono::milliseconds>& into, const std::string& meaning,
              Zero zero = Zero::refused) {
        value(name, "TIME", meaning, [=, &into](const std::string& given) {
            into = parse_duration(name, given);
            if (into->count() == 0 && zero == Zero::refused) {
                throw UsageError{name + " must be 1ms or more; leave it out for its default"};
            }
        });
    }

    void config(std::optional<ConfigPath>& into) {
        const auto take = [&into](bool is_project) {
            return [&into, is_project](const std::string& path) {
                if (into) {
                    throw UsageError{"give --config or --project, not both"};
                }
                into = ConfigPath{path, is_project};
            };
        };
        value("-c,--config", "FILE", "A config file that names transports", take(false));
        value("--project", "DIR", "Read the config from this application's folder", take(true));
    }

    void target(TargetArguments& into) {
        text("TARGET", "", into.name, "A DSN, - for the DSN in CONSOOMER_DSN, or the name of a transport in --config");
        config(into.config);
    }

    void target_or_its_failures(TargetArguments& into) {
        target(into);
        flag("--parked", into.parked, "Use the queue of TARGET's failed messages");
        flag("--undecodable", into.undecodable, "Use the queue of messages that could not be decoded");
    }

    void retry_delays(std::optional<RetryDelays>& into, const std::string& meaning) {
        value("--retry-delays", "LIST", meaning,
              [&into](const std::string& given) { into = parse_delays("--retry-delays", given); });
    }

    void management(std::optional<std::string>& into) {
        text("--management", "URL", into, "RabbitMQ's management API (default: CONSOOMER_MANAGEMENT_URL)");
    }

    void filter(FilterArguments& into) {
        text("--type", "TYPE", into.type, "Only messages of this type");
        value("--error", "TEXT", "Only those whose last error contains this", [&into](const std::string& given) {
            if (given.empty()) {
                throw UsageError{"--error takes a part of an error's text, and an empty one would match all"};
            }
            into.error = given;
        });
        time("--older-than", into.older_than, "Only those that failed longer ago, such as 7d");
        time("--newer-than", into.newer_than, "Only those that failed within this time");
        text("--message-id", "ID", into.message_id, "Only those with this message_id property");
    }

    void browse(BrowseArguments& into) {
        management(into.management);
        flag("--force", into.force, "Read a quorum queue even if its delivery limit could then drop messages");
    }

    void send_rate(std::optional<RateLimit>& into) {
        value("--rate", "N/TIME", "Send at most so many, such as 100/s or 30/5m",
              [&into](const std::string& given) { into = parse_rate("--rate", given); });
    }

    void json(bool& into) { flag("--json", into, "Print JSON"); }
    void yes(bool& into) { flag("-y,--yes", into, "Do not ask first"); }

private:
    CLI::App* app_;
};

void declare(Command& command, CheckArguments& arguments) {
    command.target(arguments.target);
    command.json(arguments.json);
}

void declare(Command& command, SetupArguments& arguments) {
    command.target(arguments.target);
    const auto add_delay = [&arguments](const std::string& time) {
        arguments.delays.push_back(parse_duration("--delay", time));
    };
    const auto add_key = [&arguments](const std::string& key) { arguments.routing_keys.push_back(key); };
    command.value("--delay", "TIME", "Also create the queues for this delay; may be repeated", add_delay)->take_all();
    command.value("--routing-key", "KEY", "A key that is sent with those delays; may be repeated", add_key)->take_all();
    command.flag("--worker", arguments.worker, "Also create the queues for a worker's retries and failed messages");
    command.retry_delays(arguments.retry_delays, "The worker's retry delays; implies --worker");
    command.flag("--outbox", arguments.outbox, "Create only an outbox's tables, in the database TARGET");
    command.flag("--inbox", arguments.inbox, "Create only an inbox's table; may be combined with --outbox");
    command.flag("--print-sql", arguments.print_sql, "Print the statements for those tables, and run none");
}

void declare(Command& command, RelayArguments& arguments) {
    constexpr std::int64_t largest_batch = 10'000;
    command.text("DATABASE", "", arguments.database, "The DSN of the outbox's database");
    command.target(arguments.target);
    command.number("--batch-size", arguments.batch_size, 1, largest_batch,
                   "How many rows to send at once (default 1000)");
    command.time("--poll-interval", arguments.poll_interval, "How often to look for new rows (default 100ms)");
    command.text("--metrics", "ADDRESS:PORT", arguments.metrics, "Serve /metrics, /healthz and /readyz");
}

void declare(Command& command, SendArguments& arguments) {
    command.target_or_its_failures(arguments.target);
    command.text("BODY", "", arguments.body, "The message (default: all of stdin)");
    command.flag("--lines", arguments.lines, "Send each line that is not empty as a message");
    command.flag("--json", arguments.json, "Each line is a whole message, as consume and peek write it");
    command.text("--routing-key", "KEY", arguments.routing_key,
                 "The routing key (default: default_publish_routing_key)");
    const auto add_header = [&arguments](const std::string& header) {
        const std::size_t equals = header.find('=');
        if (equals == 0 || equals == std::string::npos) {
            throw UsageError{"--header takes NAME=VALUE, as in --header tenant=acme"};
        }
        arguments.headers.emplace_back(header.substr(0, equals), header.substr(equals + 1));
    };
    command.value("-H,--header", "NAME=VALUE", "A text header; may be repeated", add_header)->take_all();
    command.text("--content-type", "TYPE", arguments.content_type, "The content type, such as application/json");
    command.number("--priority", arguments.priority, 0, 255, "0 to 255; a classic queue needs x-max-priority");
    command.time("--delay", arguments.delay, "Deliver later: 1500ms, 30s, 5m, 2h, 1d", Zero::allowed);
}

void declare(Command& command, ConsumeArguments& arguments) {
    command.target_or_its_failures(arguments.target);
    command.number("--count", arguments.count, 1, unbounded, "Stop after N messages");
    command.time("--idle-timeout", arguments.idle_timeout, "Stop when none comes for this long, such as 2s");
    command.flag("--json", arguments.json, "Print a JSON object per line, with headers and properties");
}

void declare(Command& command, PeekArguments& arguments) {
    command.target_or_its_failures(arguments.target);
    command.number("--count,--limit", arguments.count, 1, unbounded,
                   "Print only the first N (default on a terminal: 10)");
    command.flag("--all", arguments.all, "Every message that is there now");
    command.filter(arguments.filter);
    command.browse(arguments.browse);
    command.flag("--json", arguments.json, "Print a JSON object per line, with headers and properties");
}

void declare(Command& command, MoveArguments& arguments) {
    command.text("FROM", "", arguments.from.name, "A DSN, - for CONSOOMER_DSN, or a transport of --config");
    command.text("TO", "", arguments.to, "Where to send the messages, in the same form as FROM");
    command.config(arguments.from.config);
    command.flag("--parked", arguments.from.parked, "Take from the queue of FROM's failed messages");
    command.flag("--undecodable", arguments.from.undecodable, "Take from the queue of FROM's undecodable messages");
    command.filter(arguments.filter);
    command.number("--count,--limit", arguments.limit, 1, unbounded, "Only the first N");
    command.send_rate(arguments.rate);
    command.browse(arguments.browse);
}

void declare(Command& command, WorkArguments& arguments) {
    constexpr std::int64_t most_threads = 1024;
    command.list("TARGET", "A DSN, - for CONSOOMER_DSN, or transports of --config, the most urgent first",
                 [&arguments](const std::string& name) { arguments.targets.push_back(name); });
    command.config(arguments.config);
    command.number("--threads", arguments.threads, 1, most_threads, "Commands to run at once (default 1)");
    command.retry_delays(arguments.retry_delays, "The wait before each retry, such as 1s,10s,5m, or none");
    command.value("--rate", "N/TIME", "Start at most so many commands, such as 100/s or 30/5m",
                  [&arguments](const std::string& given) { arguments.rate = parse_rate("--rate", given); });
    command.text("--order-by", "HEADER", arguments.order_by,
                 "Messages with the same value in this header run one at a time, in order");
    command.number("--limit", arguments.limit, 1, unbounded, "Stop after N messages");
    command.time("--time-limit", arguments.time_limit, "Stop after this long, such as 1h");
    command.time("--command-timeout", arguments.command_timeout, "End a command that runs longer, and retry");
    command.time("--stop-timeout", arguments.stop_timeout, "How long a stop waits for commands (default 30s)",
                 Zero::allowed);
    command.text("--metrics", "ADDRESS:PORT", arguments.metrics, "Serve /metrics, /healthz and /readyz");
    command.time("--stuck-after", arguments.stuck_after, "Fail /healthz once a command has run this long");
}

void declare(Command& command, StatsArguments& arguments) {
    command.target(arguments.target);
    command.flag("--outbox", arguments.outbox, "Show only the outbox in the database TARGET");
    command.flag("--watch", arguments.watch, "Redraw with rates until Ctrl-C");
    command.time("--interval", arguments.interval, "How often to redraw (default 1s)");
    command.management(arguments.management);
    command.json(arguments.json);
}

void declare(Command& command, FailedArguments& arguments) {
    using Action = FailedArguments::Action;
    command.target_or_its_failures(arguments.target);
    command.flag("--outbox", arguments.outbox, "Use the rows that the relay of TARGET's outbox has set aside");
    command.list("ID", "Only the messages with these ids", [&arguments](const std::string& id) {
        arguments.ids.push_back(parse_integer("ID", id, 1, unbounded));
    });
    command.filter(arguments.filter);
    command.browse(arguments.browse);
    command.flag("--all", arguments.all, "Every message that is there now");
    if (arguments.action == Action::list) {
        command.flag("--group", arguments.group, "Count by type and error, the commonest first");
        command.number("--limit", arguments.limit, 1, unbounded, "At most N lines (default on a terminal: 50)");
    }
    if (arguments.action == Action::retry) {
        command.text("--to", "TARGET", arguments.to, "Send the messages there, not to where they came from");
        command.text("--queue", "NAME", arguments.queue, "The queue for messages that do not say where they came from");
        command.send_rate(arguments.rate);
    }
    if (arguments.action == Action::retry || arguments.action == Action::remove) {
        command.flag("--claimed", arguments.claimed,
                     "Also take rows that a worker holds; use it only if that worker is dead");
        command.yes(arguments.yes);
    } else {
        command.json(arguments.json);
    }
}

void declare(Command& command, PurgeArguments& arguments) {
    command.target_or_its_failures(arguments.target);
    command.yes(arguments.yes);
}

void declare(Command& command, PruneArguments& arguments) {
    command.target(arguments.target);
    command.time("--older-than", arguments.older_than, "Delete stored bodies that are older, such as 30d",
                 Zero::allowed);
    command.management(arguments.management);
    command.value("--keep", "LIST", "Leave the queues of these delays, such as 1s,10s, and the ladder",
                  [&arguments](const std::string& given) { arguments.keep = parse_delays("--keep", given); });
    command.time("--watch", arguments.watch, "How long a delay queue must stay unused (default 12s)");
    command.flag("--dry-run", arguments.dry_run, "Only say what would be deleted");
    command.yes(arguments.yes);
}

void declare(Command& command, DoctorArguments& arguments) {
    command.target(arguments.target);
    command.management(arguments.management);
    command.json(arguments.json);
}

template <class Specific>
void add(Command& parent, const std::string& name, const HelpText& text, std::optional<Arguments>& chosen,
         Specific initial) {
    const auto arguments = std::make_shared<Specific>(std::move(initial));
    Command command = parent.command(name, text);
    declare(command, *arguments);
    command.when_chosen([arguments, &chosen] { chosen = *arguments; });
}

void add_commands(Command& program, std::optional<Arguments>& chosen) {
    using Action = FailedArguments::Action;
    add(program, "check", help::check, chosen, CheckArguments{});
    add(program, "setup", help::setup, chosen, SetupArguments{});
    add(program, "send", help::send, chosen, SendArguments{});
    add(program, "consume", help::consume, chosen, ConsumeArguments{});
    add(program, "peek", help::peek, chosen, PeekArguments{});
    add(program, "move", help::move, chosen, MoveArguments{});
    add(program, "work", help::work, chosen, WorkArguments{});
    add(program, "relay", help::relay, chosen, RelayArguments{});
    add(program, "stats", help::stats, chosen, StatsArguments{});
    Command failed = program.command("failed", help::failed);
    add(failed, "list", help::failed_list, chosen, FailedArguments{.action = Action::list});
    add(failed, "show", help::failed_show, chosen, FailedArguments{.action = Action::show});
    add(failed, "retry", help::failed_retry, chosen, FailedArguments{.action = Action::retry});
    add(failed, "remove", help::failed_remove, chosen, FailedArguments{.action = Action::remove});
    add(program, "purge", help::purge, chosen, PurgeArguments{});
    add(program, "prune", help::prune, chosen, PruneArguments{});
    add(program, "doctor", help::doctor, chosen, DoctorArguments{});
    const auto shell = std::make_shared<std::optional<std::string>>();
    Command completion = program.command("completion", help::completion);
    completion.text("SHELL", "", *shell, "bash, zsh or fish");
    completion.when_chosen([shell, &chosen] { chosen = HelpArguments{completion_script(shell->value_or(""))}; });
}

CommandSyntax syntax_of(const CLI::App& app) {
    CommandSyntax syntax{.name = app.get_name(), .summary = app.get_description()};
    for (const CLI::Option* option : app.get_options()) {
        if (option->get_positional()) {
            syntax.positionals.push_back(option->get_name(true));
            syntax.last_positional_repeats = option->get_allow_extra_args();
            continue;
        }
        CommandSyntax::Flag flag{.placeholder = option->get_option_text(), .meaning = option->get_description()};
        for (const std::string& name : option->get_snames()) {
            flag.names.push_back("-" + name);
        }
        for (const std::string& name : option->get_lnames()) {
            flag.names.push_back("--" + name);
        }
        syntax.flags.push_back(std::move(flag));
    }
    for (const CLI::App* command : app.get_subcommands([](const CLI::App*) { return true; })) {
        syntax.commands.push_back(syntax_of(*command));
    }
    return syntax;
}

/// What follows `work ... --` is COMMAND's, and CLI11 would read brackets and commas in it.
std::vector<std::string> split_off_command(std::vector<std::string>& words) {
    const auto mark = std::ranges::find(words, "--");
    if (mark == words.end() || words.front() != "work") {
        return {};
    }
    std::vector<std::string> command{std::next(mark), words.end()};
    words.erase(mark, words.end());
    return command;
}

[[noreturn]] void refuse(const CLI::App& app, const std::string& problem) {
    std::string path = "consoomer";
    for (const CLI::App* at = &app; !at->get_subcommands().empty();) {
        at = at->get_subcommands().front();
        path += " " + at->get_name();
    }
    throw UsageError{problem + "; see '" + path + " --help'"};
}

/// Only flags and commands are repeated: any other word may be a piece of a DSN that the shell took apart.
void refuse_leftovers(const CLI::App& app, bool command_chosen) {
    std::vector<std::string> extras = app.remaining(true);
    std::erase(extras, "--");
    if (!extras.empty() && extras.front().starts_with('-') && extras.front() != "-") {
        refuse(app, "unknown flag " + mentioned(extras.front().substr(0, extras.front().find('='))));
    }
    if (!command_chosen) {
        refuse(app, extras.empty() ? "a command is missing" : "unknown command " + mentioned(extras.front()));
    }
    if (!extras.empty()) {
        refuse(app, "too many arguments: put a DSN or a body in single quotes");
    }
}

} // namespace

Arguments parse_command_line(std::vector<std::string> words) {
    std::optional<Arguments> chosen;
    bool version = false;
    CLI::App app{"", "consoomer"};
    Command program{app, help::program};
    program.flag("--version", version, "Show the version");
    add_commands(program, chosen);
    if (!words.empty() && words.front() == "__complete") {
        return HelpArguments{completions(syntax_of(app), std::span{words}.subspan(1))};
    }

    std::vector<std::string> command = split_off_command(words);
    std::ranges::reverse(words); // CLI11 takes them from the back.
    try {
        app.parse(words);
    } catch (const CLI::CallForHelp&) {
        return HelpArguments{app.help()};
    } catch (const CLI::ArgumentMismatch& error) {
        refuse(app, error.what());
    } catch (const CLI::ParseError&) {
        refuse(app, "a flag was given a value that it does not accept");
    }
    if (version) {
        return HelpArguments{"consoomer " CONSOOMER_VERSION "\n"};
    }
    refuse_leftovers(app, chosen.has_value());
    Arguments arguments = std::move(chosen).value_or(Arguments{});
    if (auto* work = std::get_if<WorkArguments>(&arguments)) {
        work->command = std::move(command);
    }
    return arguments;
}

} // namespace consoomer::cli
