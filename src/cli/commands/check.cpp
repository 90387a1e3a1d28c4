#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/table.hpp"
#include "commands.hpp"
#include "target.hpp"

#include <consoomer/dsn.hpp>

#include <fmt/format.h>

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

/// libpq's further keywords are named without their values, some of which are secrets.
Table describe(const sql::Options& options) {
    Array parameters;
    for (const auto& [name, value] : options.database.parameters) {
        parameters.emplace_back(name);
    }
    return {{"driver", options.database.driver == sql::Driver::sqlite ? "sqlite" : "postgresql"},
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

} // namespace

ExitStatus run(const CheckArguments& arguments, const std::stop_token& stop) {
    Target target = Resolver{arguments.target.config}.one(arguments.target.name);
    Table options = target.amqp() != nullptr ? consoomer::describe(*target.amqp()) : describe(*target.sql());
    if (!target.transport.empty()) {
        options.set("failure_transport", or_null(target.failure_transport));
    }
    print(arguments.json ? to_json(options, JsonStyle::indented) + '\n' : as_table(options), stop);
    return ExitStatus::done;
}

} // namespace consoomer::cli
