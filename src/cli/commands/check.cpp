#include "abilities.hpp"
#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/text.hpp"
#include "commands.hpp"
#include "target.hpp"

#include <consoomer/dsn.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <sstream>

namespace consoomer::cli {
namespace {

double in_seconds(Duration time) {
    return std::chrono::duration<double>{time}.count();
}

/// Several hosts share one port, or have one each.
Array hosts_of(const sql::Database& database) {
    Array hosts;
    std::istringstream names{database.host};
    std::istringstream ports{database.port};
    const bool shared = database.port.find(',') == std::string::npos;
    for (std::string name; std::getline(names, name, ',');) {
        std::string port = shared ? database.port : "";
        if (!shared) {
            std::getline(ports, port, ',');
        }
        hosts.emplace_back(Table{{"host", name}, {"port", port.empty() ? Field{} : Field{std::stoi(port)}}});
    }
    return hosts;
}

const char* name_of(sql::Driver driver) {
    switch (driver) {
    case sql::Driver::sqlite:
        return "sqlite";
    case sql::Driver::mysql:
        return "mysql";
    case sql::Driver::postgresql:
        break;
    }
    return "postgresql";
}

/// libpq's further keywords are named without their values, some of which are secrets.
Table describe(const sql::Options& options) {
    Array parameters;
    for (const auto& [name, value] : options.database.parameters) {
        parameters.emplace_back(name);
    }
    return {{"driver", name_of(options.database.driver)},
            {"hosts", hosts_of(options.database)},
            {"user", or_null(options.database.user)},
            {"database", options.database.name},
            {"parameters", parameters},
            {"table_name", options.table_name},
            {"queue_name", options.queue_name},
            {"redeliver_timeout", in_seconds(options.redeliver_timeout)},
            {"auto_setup", options.auto_setup},
            {"use_notify", options.use_notify},
            {"check_delayed_interval", in_seconds(options.check_delayed_interval) * 1000},
            {"connect_timeout", in_seconds(options.connect_timeout)},
            {"query_timeout", in_seconds(options.query_timeout)}};
}

/// One row for each value, under the key that a DSN would give it.
void flatten(const std::string& key, const Field& value, std::vector<Row>& rows) {
    const auto* table = value.get_if<Table>();
    const auto* array = value.get_if<Array>();
    if (table != nullptr && !table->empty()) {
        for (const auto& [name, inner] : *table) {
            flatten(fmt::format("{}[{}]", key, name), inner, rows);
        }
    } else if (array != nullptr && !array->empty()) {
        for (std::size_t i = 0; i < array->size(); ++i) {
            flatten(fmt::format("{}[{}]", key, i), (*array)[i], rows);
        }
    } else if (table != nullptr || array != nullptr || value == Field{}) {
        rows.push_back({key, "-"});
    } else {
        rows.push_back({key, value.text() == "" ? "\"\"" : to_text(value)});
    }
}

std::string as_table(const Table& options) {
    std::vector<Row> rows;
    for (const auto& [name, value] : options) {
        flatten(name, value, rows);
    }
    return render_table({{"OPTION"}, {"VALUE"}}, std::move(rows), std::nullopt);
}

Table abilities_as_json(const Abilities& abilities) {
    return {{"transport", abilities.transport},
            {"server", or_null(abilities.server)},
            {"format", or_null(abilities.format)},
            {"failure_transport", or_null(abilities.failure_transport)},
            {"inspect", abilities.why_not_inspect.empty()},
            {"send", abilities.why_not_send.empty()},
            {"work", abilities.why_not_work.empty()},
            {"why_not_inspect", or_null(abilities.why_not_inspect)},
            {"why_not_send", or_null(abilities.why_not_send)},
            {"why_not_work", or_null(abilities.why_not_work)},
            {"remark", or_null(abilities.remark)}};
}

/// Whatever is a reason against one use is a reason against those after it.
std::string explanation_of(const Abilities& abilities) {
    if (!abilities.why_not_inspect.empty()) {
        return "cannot be used: " + abilities.why_not_inspect;
    }
    if (!abilities.why_not_send.empty()) {
        return "can only be inspected: " + abilities.why_not_send;
    }
    return abilities.why_not_work.empty() ? abilities.remark : "cannot be worked: " + abilities.why_not_work;
}

std::string abilities_as_text(const std::vector<Abilities>& all) {
    const auto verdict = [](const std::string& why_not) { return why_not.empty() ? "yes" : "no"; };
    const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
    std::vector<Row> rows;
    std::string explanations;
    for (const Abilities& one : all) {
        rows.push_back({one.transport, or_dash(one.format), verdict(one.why_not_inspect), verdict(one.why_not_send),
                        verdict(one.why_not_work), or_dash(one.server)});
        if (const std::string line = explanation_of(one); !line.empty()) {
            explanations +=
                hanging("", one.transport + ": " + line, stdout_width().value_or(std::numeric_limits<int>::max()));
        }
    }
    return render_table({{"TRANSPORT"}, {"FORMAT"}, {"INSPECT"}, {"SEND"}, {"WORK"}, {"SERVER"}}, std::move(rows),
                        std::nullopt) +
           (explanations.empty() ? "" : '\n' + explanations);
}

ExitStatus check_all(const Resolver& resolver, bool as_json, const std::stop_token& stop) {
    std::vector<Abilities> all;
    Array objects;
    for (const messenger::TransportConfig& transport : resolver.transports()) {
        objects.emplace_back(abilities_as_json(all.emplace_back(abilities_of(resolver, transport))));
    }
    if (all.empty()) {
        throw UsageError{"the config has no transport"};
    }
    print_out(as_json ? to_json(objects, JsonStyle::indented) + '\n' : abilities_as_text(all), stop);
    return std::ranges::any_of(all, &Abilities::misconfigured) ? ExitStatus::usage : ExitStatus::done;
}

} // namespace

ExitStatus run(const CheckArguments& arguments, const std::stop_token& stop) {
    const Resolver resolver{arguments.target.config};
    if (arguments.target.config && !arguments.target.name) {
        return check_all(resolver, arguments.json, stop);
    }
    Target target = resolver.one(arguments.target.name);
    Table options = target.amqp() != nullptr ? consoomer::describe(*target.amqp()) : describe(*target.sql());
    if (!target.transport.empty()) {
        options.set("failure_transport", or_null(target.failure_transport));
    }
    Abilities abilities;
    const auto configured =
        std::ranges::find(resolver.transports(), target.transport, &messenger::TransportConfig::name);
    if (configured != resolver.transports().end()) {
        abilities = abilities_of(resolver, *configured);
        options.set("format", or_null(abilities.format));
    }
    print_out(arguments.json ? to_json(options, JsonStyle::indented) + '\n' : as_table(options), stop);
    if (!abilities.why_not_work.empty()) {
        note(fmt::format("{} cannot be worked: {}", target.transport, abilities.why_not_work));
    }
    return abilities.misconfigured ? ExitStatus::usage : ExitStatus::done;
}

} // namespace consoomer::cli
