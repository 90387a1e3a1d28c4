#include "cli/management/queue_activity.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "outbox_target.hpp"
#include "target.hpp"

#include <consoomer/detail/config/effective_options.hpp>
#include <consoomer/retry_policy.hpp>
#include <consoomer/sql/transport.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <future>
#include <map>

namespace consoomer::cli {
namespace {

/// What a kind of queue does not know, or an error hid, is left out.
struct Reading {
    std::string transport{};
    std::string queue{};
    std::optional<std::size_t> ready{};
    std::optional<std::size_t> consumers{};
    std::optional<std::size_t> delayed{};
    std::optional<std::size_t> claimed{};
    /// Of an outbox's first row.
    std::optional<Duration> oldest_age{};
    /// The change of `ready` in a second.
    std::optional<double> rate{};
    std::optional<std::size_t> unacked{};
    std::optional<double> rate_in{};
    std::optional<double> rate_out{};
    std::string error{};
    Clock::time_point time = Clock::now();
};

using Readings = std::vector<Reading>;

/// When a queue is listed. It is normal for those beside a target's own not to exist, and the user may have no right to
/// them, so only `always` reports an error.
enum class Shown { always, if_it_exists, if_not_empty };

struct Probe {
    std::string transport{};
    std::string queue{};
    std::function<Readings(const std::stop_token&)> read{};
    Shown shown = Shown::always;
    /// The index of the managed target that it belongs to, if any.
    std::optional<std::size_t> managed{};
};

/// A RabbitMQ target that the management API can tell more about.
struct ManagedTarget {
    std::string transport;
    Options options;
    ManagementApi api;
};

struct Survey {
    std::vector<Probe> probes{};
    std::vector<ManagedTarget> managed{};
};

/// One for each queue, so that a missing one does not hide the others. They share their connection.
void add_probes(const std::string& name, Options options, std::vector<Probe>& probes, Shown shown = Shown::always) {
    options.connection.persistent = true;
    options.logger = silent_logger(); // It would call a lost connection a consumer's, and the readings say it anyway.
    for (const std::string& queue : queue_names(options)) {
        const auto transport = std::make_shared<QuickClosingTransport>(with_only_queue(options, queue));
        probes.push_back({name, queue,
                          [name, transport](const std::stop_token& stop) {
                              const QueueStats stats = transport->queue_stats(stop).at(0);
                              return Readings{{name, stats.name, stats.messages, stats.consumers}};
                          },
                          shown});
    }
}

Reading count_rows(const std::string& name, sql::Transport& transport, const std::stop_token& stop) {
    const sql::Counts counts = transport.count({}, stop);
    return {name, transport.options().queue_name, counts.ready, std::nullopt, counts.delayed, counts.claimed};
}

Readings count_outbox(const std::string& name, const sql::Outbox& outbox, const std::stop_token& stop) {
    const sql::OutboxBacklog backlog = outbox.backlog(stop);
    return {{.transport = name,
             .queue = outbox.options().table_name,
             .ready = backlog.waiting,
             .oldest_age = backlog.oldest_age},
            {.transport = name, .queue = outbox.failed_options().table_name, .ready = backlog.set_aside}};
}

/// Beside the queue itself: where its messages are set aside, or for a DSN that names no queue the whole table.
void add_probes(const std::string& name, const sql::Options& options, std::vector<Probe>& probes) {
    const auto transport = std::make_shared<sql::Transport>(options);
    const auto read = [name, options, transport](const std::stop_token& stop) {
        const bool whole_table = name.empty() && options.queue_name == sql::Options{}.queue_name;
        const auto outbox = whole_table ? existing_outbox({.options = options}, stop) : std::nullopt;
        if (outbox && (outbox->options().table_name == options.table_name || !transport->table_exists(stop))) {
            return count_outbox(name, *outbox, stop);
        }
        if (!transport->table_exists(stop)) {
            throw Error{no_table_at(options)};
        }
        Readings readings{count_rows(name, *transport, stop)};
        for (const std::string& queue : transport->queue_names(stop)) {
            const auto has = [&](const char* suffix) { return queue == options.queue_name + suffix; };
            const bool parked = name.empty() && (has(".failed") || has(".failed.undecodable"));
            if (parked || has(".undecodable") || has(".suspect") || (whole_table && queue != options.queue_name)) {
                sql::Options other_options = options;
                other_options.queue_name = queue;
                sql::Transport other{other_options};
                readings.push_back(count_rows(name, other, stop));
            }
        }
        if (outbox) {
            std::ranges::move(count_outbox(name, *outbox, stop), std::back_inserter(readings));
        }
        return readings;
    };
    probes.push_back({name, options.queue_name, read});
}

/// Where a worker of a RabbitMQ target may have left messages. `dsn` is for a target that no config names.
void add_side_probes(const Resolver& resolver, const Target& target, const std::optional<std::string>& dsn,
                     std::vector<Probe>& probes) {
    const auto& options = std::get<Options>(target.options);
    try {
        add_probes(target.transport, queues_beside(options, ".undecodable"), probes,
                   target.keeps_failures ? Shown::if_it_exists : Shown::if_not_empty);
        add_probes(target.transport, queues_beside(options, ".suspect"), probes, Shown::if_not_empty);
        if (target.transport.empty()) {
            const Options parked = std::get<Options>(resolver.chosen({.name = dsn, .parked = true}).options);
            add_probes("", parked, probes, Shown::if_it_exists);
            add_probes("", queues_beside(parked, ".undecodable"), probes, Shown::if_not_empty);
        }
    } catch (const InvalidArgument&) {
        return; // No worker can have such a queue, as when its name would be too long.
    }
}

/// One URL serves one broker. Where a config has several, it is taken for the one with the URL's host.
std::optional<ManagementApi> api_for(const Options& options, const Targets& targets, const StatsArguments& arguments) {
    std::optional<ManagementApi> api = ManagementApi::configured(arguments.management, options);
    const auto is_elsewhere = [&options](const Target& other) {
        const auto* amqp = std::get_if<Options>(&other.options);
        return amqp != nullptr && !std::ranges::is_permutation(amqp->connection.hosts, options.connection.hosts, {},
                                                               &Host::name, &Host::name);
    };
    if (api && std::ranges::any_of(targets.usable, is_elsewhere) &&
        std::ranges::none_of(options.connection.hosts, [&api](const Host& host) { return api->is_on(host.name); })) {
        note(
            fmt::format("not asking the management API about {}, since its URL names another host", place_of(options)));
        return std::nullopt;
    }
    return api;
}

/// What the API said of a vhost, or why it did not.
struct Activity {
    VhostActivity queues{};
    std::string error{};
};

using Activities = std::map<std::string, std::shared_future<Activity>>;

Activities ask_api(const Survey& survey, const std::stop_token& stop) {
    Activities by_vhost;
    for (const ManagedTarget& target : survey.managed) {
        const std::string& vhost = target.options.connection.vhost;
        if (!by_vhost.contains(vhost)) {
            by_vhost[vhost] = std::async(std::launch::async, [&target, &vhost, stop]() -> Activity {
                try {
                    return {.queues = read_activity(target.api, vhost, stop)};
                } catch (const ManagementError& error) {
                    return {.error = error.what()};
                } catch (const Cancelled& error) {
                    return {.error = error.what()};
                }
            });
        }
    }
    return by_vhost;
}

void add_activity(Reading& reading, const Options& options, const Activity& activity) {
    reading.error = activity.error;
    if (!activity.error.empty()) {
        return;
    }
    if (const auto queue = activity.queues.find(reading.queue);
        queue != activity.queues.end() && queue->second.messages) {
        reading.delayed = delayed_for(reading.queue, options, activity.queues);
        reading.unacked = queue->second.unacked;
        reading.rate_in = queue->second.rate_in;
        reading.rate_out = queue->second.rate_out;
    }
}

/// All at once, so that a server that does not answer costs one timeout.
Readings read_all(const Survey& survey, const std::stop_token& stop) {
    const std::vector<Probe>& probes = survey.probes;
    const Activities activities = ask_api(survey, stop);
    std::vector<std::future<Readings>> answers;
    for (const Probe& probe : probes) {
        answers.push_back(std::async(std::launch::async, probe.read, stop));
    }
    Readings readings;
    for (std::size_t i = 0; i < probes.size(); ++i) {
        const Probe& probe = probes[i];
        try {
            for (Reading& reading : answers[i].get()) {
                if (probe.managed) {
                    const Options& options = survey.managed[*probe.managed].options;
                    add_activity(reading, options, activities.at(options.connection.vhost).get());
                }
                if (probe.shown != Shown::if_not_empty || reading.ready.value_or(0) + reading.unacked.value_or(0) > 0) {
                    readings.push_back(std::move(reading));
                }
            }
        } catch (const Error& error) {
            if (probe.shown == Shown::always) {
                readings.push_back(
                    {.transport = probe.transport, .queue = probe.queue, .error = with_next_step(error)});
            }
        }
    }
    for (const ManagedTarget& target : survey.managed) {
        const Activity& activity = activities.at(target.options.connection.vhost).get();
        if (const std::size_t delayed = delayed_for_any(target.options, activity.queues); delayed > 0) {
            readings.push_back({.transport = target.transport,
                                .queue = detail::delay_exchange_of(target.options),
                                .delayed = delayed});
        }
    }
    return readings;
}

void add_rates(Readings& readings, const Readings& earlier) {
    for (Reading& now : readings) {
        const auto before = std::ranges::find_if(earlier, [&now](const Reading& other) {
            return other.transport == now.transport && other.queue == now.queue;
        });
        if (before != earlier.end() && before->ready && now.ready) {
            now.rate = (static_cast<double>(*now.ready) - static_cast<double>(*before->ready)) /
                       std::chrono::duration<double>{now.time - before->time}.count();
        }
    }
}

Array as_objects(const Readings& readings, bool with_rates, bool with_api) {
    Array objects;
    for (const Reading& reading : readings) {
        Table object{{"transport", or_null(reading.transport)}, {"queue", reading.queue},
                     {"ready", or_null(reading.ready)},         {"consumers", or_null(reading.consumers)},
                     {"delayed", or_null(reading.delayed)},     {"claimed", or_null(reading.claimed)}};
        if (reading.oldest_age) {
            object.set("oldest_age_seconds", std::chrono::duration<double>{*reading.oldest_age}.count());
        }
        if (with_api) {
            object.set("unacked", or_null(reading.unacked));
            object.set("in_per_second", or_null(reading.rate_in));
            object.set("out_per_second", or_null(reading.rate_out));
        }
        if (with_rates) {
            object.set("ready_per_second", or_null(reading.rate));
        }
        object.set("error", or_null(reading.error));
        objects.emplace_back(std::move(object));
    }
    return objects;
}

std::string as_table(const Readings& readings, bool with_rates, bool with_api) {
    std::vector<Column> columns;
    std::vector<Row> rows(readings.size());
    const auto add = [&](Column column, const std::function<std::string(const Reading&)>& cell) {
        columns.push_back(std::move(column));
        for (std::size_t i = 0; i < readings.size(); ++i) {
            rows[i].push_back(cell(readings[i]));
        }
    };
    const auto add_count = [&](const char* title, std::optional<std::size_t> Reading::* count) {
        if (count == &Reading::ready || (with_api && count == &Reading::unacked) ||
            std::ranges::any_of(readings, [count](const Reading& r) { return (r.*count).has_value(); })) {
            add({title, Column::Kind::number}, [count](const Reading& r) {
                return r.*count ? std::to_string(*(r.*count)) : (r.error.empty() ? "-" : "?");
            });
        }
    };
    if (!readings.front().transport.empty()) {
        add({"TRANSPORT"}, &Reading::transport);
    }
    add({"QUEUE"}, &Reading::queue);
    add_count("READY", &Reading::ready);
    add_count("UNACKED", &Reading::unacked);
    add_count("CONSUMERS", &Reading::consumers);
    add_count("DELAYED", &Reading::delayed);
    add_count("CLAIMED", &Reading::claimed);
    if (std::ranges::any_of(readings, [](const Reading& r) { return r.oldest_age.has_value(); })) {
        add({"OLDEST", Column::Kind::number}, [](const Reading& r) {
            return r.oldest_age && r.ready > 0U ? brief_age(std::chrono::floor<std::chrono::seconds>(*r.oldest_age))
                                                : "-";
        });
    }
    if (with_api) {
        for (const auto& [title, rate] : {std::pair{"IN/S", &Reading::rate_in}, {"OUT/S", &Reading::rate_out}}) {
            add({title, Column::Kind::number}, [field = rate](const Reading& r) {
                return r.*field ? fmt::format("{:.1f}", *(r.*field)) : (r.error.empty() ? "-" : "?");
            });
        }
    }
    if (with_rates) {
        add({"READY/S", Column::Kind::number},
            [](const Reading& r) { return r.rate ? (*r.rate == 0 ? "0" : fmt::format("{:+.1f}", *r.rate)) : "-"; });
    }
    return render_table(columns, std::move(rows), stdout_width());
}

/// Says each different error once, and whether there was none.
bool report_errors(const Readings& readings) {
    std::vector<std::string> said;
    for (const Reading& reading : readings) {
        if (!reading.error.empty() && std::ranges::find(said, reading.error) == said.end()) {
            note(fmt::format("{}: {}", reading.queue, said.emplace_back(reading.error)));
        }
    }
    return said.empty();
}

void watch(const Survey& survey, const StatsArguments& arguments, const std::stop_token& stop) {
    constexpr std::string_view clear_screen = "\x1b[H\x1b[2J";
    const bool with_api = !survey.managed.empty();
    Readings earlier;
    do {
        Readings readings = read_all(survey, stop);
        if (stop.stop_requested()) {
            return;
        }
        add_rates(readings, earlier);
        if (arguments.json) {
            print_out(to_json(as_objects(readings, true, with_api)) + '\n', stop);
        } else {
            print_out(fmt::format("{}{}\n{}\n", is_terminal(platform::standard_output) ? clear_screen : "",
                                  utc_time(std::chrono::system_clock::now()), as_table(readings, true, with_api)),
                      stop);
        }
        report_errors(readings);
        earlier = std::move(readings);
    } while (detail::sleep_unless_stopped(arguments.interval.value_or(std::chrono::seconds{1}), stop));
}

} // namespace

ExitStatus run(const StatsArguments& arguments, const std::stop_token& stop) {
    if (arguments.interval && !arguments.watch) {
        throw UsageError{"--interval needs --watch"};
    }
    const Resolver resolver{arguments.target.config};
    const Targets targets = resolver.one_or_all(arguments.target.name);
    Survey survey;
    std::vector<Probe>& probes = survey.probes;
    for (const Target& target : targets.usable) {
        if (arguments.outbox) {
            const sql::Outbox outbox{database_of(resolver.one(arguments.target.name))};
            probes.push_back({"", outbox.options().table_name, std::bind_front(count_outbox, "", outbox)});
            break;
        }
        const std::size_t first_probe = probes.size();
        std::visit([&](const auto& options) { add_probes(target.transport, options, probes); },
                   without_unused_queues(target, stop).options);
        const auto* amqp = std::get_if<Options>(&target.options);
        if (amqp != nullptr && !target.set_aside && !queue_names(*amqp).empty()) {
            add_side_probes(resolver, target, arguments.target.name, probes);
        }
        if (auto api = amqp != nullptr ? api_for(*amqp, targets, arguments) : std::nullopt) {
            for (std::size_t i = first_probe; i < probes.size(); ++i) {
                probes[i].managed = survey.managed.size();
            }
            survey.managed.push_back({target.transport, *amqp, std::move(*api)});
        }
    }
    if (probes.empty()) {
        required_queue_names(std::get<Options>(targets.usable.front().options));
    }
    bool complete = true;
    if (arguments.watch) {
        watch(survey, arguments, stop);
    } else {
        const Readings readings = read_all(survey, stop);
        const bool with_api = !survey.managed.empty();
        print_out(arguments.json ? to_json(as_objects(readings, false, with_api), JsonStyle::indented) + '\n'
                                 : as_table(readings, false, with_api),
                  stop);
        complete = report_errors(readings);
    }
    if (targets.misconfigured) {
        return ExitStatus::usage;
    }
    return complete ? ExitStatus::done : ExitStatus::failed;
}

} // namespace consoomer::cli
