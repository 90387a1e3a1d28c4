#include "failed_views.hpp"

#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/message_json.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/text.hpp"
#include "common/utc_time.hpp"

#include <consoomer/messenger/dead_letters.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace consoomer::cli {
namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

std::size_t line_limit(const FailedArguments& arguments) {
    constexpr std::size_t on_a_terminal = 50;
    if (arguments.limit) {
        return static_cast<std::size_t>(*arguments.limit);
    }
    return is_terminal(platform::standard_output) && !arguments.json && !arguments.all ? on_a_terminal : no_limit;
}

/// Prints an array with one element a line, as they come.
class JsonArray {
public:
    explicit JsonArray(std::stop_token stop) : stop_{std::move(stop)} {}

    void add(Table element) {
        print_out((std::exchange(empty_, false) ? "[\n" : ",\n") + to_json(std::move(element)), stop_);
    }
    void end() const { print_out(empty_ ? "[]\n" : "\n]\n", stop_); }

private:
    std::stop_token stop_;
    bool empty_ = true;
};

std::string name_of(sql::RowState state) {
    switch (state) {
    case sql::RowState::delayed:
        return "delayed";
    case sql::RowState::claimed:
        return "claimed";
    case sql::RowState::ready:
        break;
    }
    return "ready";
}

std::string age_of(std::chrono::sys_seconds time) {
    using namespace std::chrono;
    return brief_age(std::max(floor<seconds>(system_clock::now()) - time, seconds{0}));
}

/// The properties of a message in PHP's own format, whose body is hard to read. Nothing if it has no such form.
std::optional<std::string> php_message_of(const Envelope& envelope) {
    try {
        return messenger::php::message_as_json(envelope);
    } catch (const DecodeError&) {
        return std::nullopt;
    }
}

std::string or_dash(const std::string& text) {
    return text.empty() ? "-" : text;
}

/// Its message says more than its class, and only its start fits a line.
std::string brief_error(const std::string& error_class, const std::string& message) {
    constexpr std::size_t longest = 200;
    return cut_end(or_dash(message.empty() ? error_class : message), longest);
}

Field time_or_null(const std::optional<std::chrono::sys_seconds>& time) {
    return time ? Field{detail::format_utc(*time) + 'Z'} : Field{};
}

/// Only RabbitMQ's messages have a `ReceivedStamp`.
Table summary_of(const FailedEntry& row) {
    const messenger::History& history = row.history;
    const messenger::ErrorDetails error = history.error.value_or(messenger::ErrorDetails{});
    const auto* address = row.envelope.stamp<AmqpStamp>();
    const auto* received = row.envelope.stamp<ReceivedStamp>();
    Table summary{{"id", row.id},
                  {"type", or_null(history.type)},
                  {"state", name_of(row.state)},
                  {"original_transport", or_null(history.original_transport)},
                  {"original_queue", or_null(history.original_queue)},
                  {"retry_count", history.retry_count},
                  {"created_at", time_or_null(row.created_at)},
                  {"available_at", time_or_null(row.available_at)},
                  {"failed_at", or_null(history.failed_at)},
                  {"error_class", or_null(error.exception_class)},
                  {"error", or_null(error.message)},
                  {"routing_key", address != nullptr ? or_null(address->routing_key) : Field{}},
                  {"message_id", or_null(row.envelope.properties().message_id)}};
    if (received != nullptr) {
        summary.set("routing_key", received->routing_key);
        summary.set("exchange", received->exchange);
        summary.set("queue", received->queue);
    }
    if (const auto death = messenger::death_of(row.envelope.headers())) {
        summary.set("death_reason", death->reason);
        summary.set("death_count", death->count);
    }
    return summary;
}

const std::string& origin_label(const FailedEntry& row) {
    const messenger::History& history = row.history;
    const bool by_queue = row.envelope.stamp<ReceivedStamp>() != nullptr || history.original_transport.empty();
    return by_queue && !history.original_queue.empty() ? history.original_queue : history.original_transport;
}

std::string in_full(const FailedEntry& row) {
    constexpr std::string_view stamp_prefix = "X-Message-Stamp-";
    const std::size_t width = stdout_width().value_or(no_limit) - 1;
    std::string text;
    for (const auto& [name, value] : summary_of(row)) {
        if (value != Field{}) {
            text += hanging(fmt::format("{:20}", name), escaped(to_text(value)), width);
        }
    }
    text += "headers\n";
    for (const auto& [name, value] : row.envelope.headers()) {
        // A stamp's class says enough without its namespace, which is 50 characters long.
        const std::string label = name.starts_with(stamp_prefix) ? name.substr(name.rfind('\\') + 1) : name;
        text += name == "type" ? "" : fmt::format("  {}: {}\n", escaped(label), escaped(to_text(value)));
    }
    if (const auto json = php_message_of(row.envelope)) {
        text += fmt::format("message\n  {}\n", escaped(*json));
    }
    return text + fmt::format("body\n  {}\n", escaped(row.envelope.body()));
}

} // namespace

FailedEntry entry_of(const sql::Row& row) {
    return {row.id, row.envelope, messenger::history_of(row.envelope), row.state, row.created_at, row.available_at};
}

void list_entries(const EntrySource& source, std::optional<std::size_t> total, const FailedArguments& arguments,
                  const std::stop_token& stop) {
    const std::size_t limit = line_limit(arguments);
    if (arguments.json) {
        JsonArray array{stop};
        source(limit, [&array](const FailedEntry& row) { array.add(summary_of(row)); });
        array.end();
        return;
    }
    std::size_t listed = 0;
    std::vector<Row> rows;
    bool titled = false;
    const auto flush = [&] {
        const std::string table = render_table({{"ID", Column::Kind::number},
                                                {"AGE", Column::Kind::number},
                                                {"FROM"},
                                                {"TYPE", Column::Kind::class_name},
                                                {"ERROR"}},
                                               std::exchange(rows, {}), stdout_width());
        print_out(std::exchange(titled, true) ? table.substr(table.find('\n') + 1) : table, stop);
    };
    const auto add = [&](const FailedEntry& row) {
        constexpr std::size_t most_in_memory = 10'000;
        ++listed;
        const messenger::History& history = row.history;
        const messenger::ErrorDetails error = history.error.value_or(messenger::ErrorDetails{});
        const std::string state = row.state == sql::RowState::ready ? "" : "(" + name_of(row.state) + ") ";
        rows.push_back({std::to_string(row.id), row.created_at ? age_of(*row.created_at) : "-",
                        or_dash(origin_label(row)), or_dash(history.type),
                        state + brief_error(error.exception_class, error.message)});
        if (rows.size() == most_in_memory) {
            flush();
        }
    };
    source(limit, add);
    if (!rows.empty()) {
        flush();
    }
    if (total > limit) {
        note(fmt::format("showing {} of {}; --group sums them up, and --all lists all", limit, *total));
    } else if (!total && listed == limit) {
        note(fmt::format("showing the first {}; --group sums them up, and --all lists all", limit));
    }
}

void list_groups(messenger::FailureGroups found, const FailedArguments& arguments, const std::stop_token& stop) {
    for (; found.groups.size() > line_limit(arguments); found.groups.pop_back()) {
        found.ungrouped += found.groups.back().count;
    }
    if (arguments.json) {
        JsonArray array{stop};
        for (const sql::Group& group : found.groups) {
            array.add({{"count", group.count},
                       {"type", or_null(group.type)},
                       {"error_class", or_null(group.error_class)},
                       {"error", or_null(group.error_message)},
                       {"first_id", group.first_id},
                       {"last_id", group.last_id}});
        }
        array.end();
    } else if (!found.groups.empty()) {
        std::vector<Row> rows;
        for (const sql::Group& group : found.groups) {
            rows.push_back({std::to_string(group.count), std::to_string(group.last_id), or_dash(group.type),
                            brief_error(group.error_class, group.error_message)});
        }
        print_out(render_table({{"COUNT", Column::Kind::number},
                                {"LAST ID", Column::Kind::number},
                                {"TYPE", Column::Kind::class_name},
                                {"ERROR"}},
                               std::move(rows), stdout_width()),
                  stop);
    }
    if (found.ungrouped > 0) {
        note(fmt::format("not shown: {} in further groups", counted(found.ungrouped, "message")));
    }
}

void show_entries(const EntrySource& source, bool json, const std::stop_token& stop) {
    JsonArray array{stop};
    bool first = true;
    const auto show = [&](const FailedEntry& row) {
        if (json) {
            Table object = summary_of(row);
            set_headers_and_properties(object, row.envelope);
            set_body(object, row.envelope.body());
            if (auto message = php_message_of(row.envelope)) {
                object.set("message_json", std::move(*message));
            }
            array.add(std::move(object));
        } else {
            print_out((std::exchange(first, false) ? "" : "\n") + in_full(row), stop);
        }
    };
    source(no_limit, show);
    if (json) {
        array.end();
    }
}

} // namespace consoomer::cli
