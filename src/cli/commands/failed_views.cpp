#include "failed_views.hpp"

#include "cli/terminal/console.hpp"
#include "cli/terminal/json.hpp"
#include "cli/terminal/table.hpp"
#include "cli/terminal/text.hpp"

#include <consoomer/messenger/stamps.hpp>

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
        print((std::exchange(empty_, false) ? "[\n" : ",\n") + to_json(std::move(element)), stop_);
    }
    void end() const { print(empty_ ? "[]\n" : "\n]\n", stop_); }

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

std::string or_dash(const std::string& text) {
    return text.empty() ? "-" : text;
}

/// Its message says more than its class, and only its start fits a line.
std::string brief_error(const std::string& error_class, const std::string& message) {
    constexpr std::size_t longest = 200;
    return cut_end(or_dash(message.empty() ? error_class : message), longest);
}

Table summary_of(const sql::Row& row) {
    const messenger::History history = messenger::history_of(row.envelope);
    const messenger::ErrorDetails error = history.error.value_or(messenger::ErrorDetails{});
    const auto* address = row.envelope.stamp<AmqpStamp>();
    return {{"id", row.id},
            {"type", or_null(history.type)},
            {"state", name_of(row.state)},
            {"original_transport", or_null(history.original_transport)},
            {"original_queue", or_null(history.original_queue)},
            {"retry_count", history.retry_count},
            {"created_at", utc_time(row.created_at)},
            {"available_at", utc_time(row.available_at)},
            {"failed_at", or_null(history.failed_at)},
            {"error_class", or_null(error.exception_class)},
            {"error", or_null(error.message)},
            {"routing_key", address != nullptr ? or_null(address->routing_key) : Field{}},
            {"message_id", or_null(row.envelope.properties().message_id)}};
}

std::string in_full(const sql::Row& row) {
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
    return text + fmt::format("body\n  {}\n", escaped(row.envelope.body()));
}

} // namespace

void for_each_row(sql::Transport& queue, const sql::Selection& selection, std::size_t limit,
                  const std::function<void(const sql::Row&)>& visit, const std::stop_token& stop) {
    constexpr std::size_t page_size = 200;
    for (std::optional<sql::RowId> after = 0; after && limit > 0;) {
        const sql::Page page = queue.list_without_bodies(selection, *after, std::min(limit, page_size), stop);
        std::ranges::for_each(page.rows, visit);
        limit -= page.rows.size();
        after = page.next;
    }
}

void list_rows(sql::Transport& queue, const sql::Selection& selection, std::size_t total,
               const FailedArguments& arguments, const std::stop_token& stop) {
    const std::size_t limit = line_limit(arguments);
    if (arguments.json) {
        JsonArray array{stop};
        for_each_row(queue, selection, limit, [&array](const sql::Row& row) { array.add(summary_of(row)); }, stop);
        array.end();
        return;
    }
    std::vector<Row> rows;
    bool titled = false;
    const auto flush = [&] {
        const std::string table = render_table({{"ID", Column::Kind::number},
                                                {"AGE", Column::Kind::number},
                                                {"FROM"},
                                                {"TYPE", Column::Kind::class_name},
                                                {"ERROR"}},
                                               std::exchange(rows, {}), stdout_width());
        print(std::exchange(titled, true) ? table.substr(table.find('\n') + 1) : table, stop);
    };
    const auto add = [&](const sql::Row& row) {
        constexpr std::size_t most_in_memory = 10'000;
        const messenger::History history = messenger::history_of(row.envelope);
        const messenger::ErrorDetails error = history.error.value_or(messenger::ErrorDetails{});
        const std::string state = row.state == sql::RowState::ready ? "" : "(" + name_of(row.state) + ") ";
        rows.push_back({std::to_string(row.id), age_of(row.created_at), or_dash(history.original_transport),
                        or_dash(history.type), state + brief_error(error.exception_class, error.message)});
        if (rows.size() == most_in_memory) {
            flush();
        }
    };
    for_each_row(queue, selection, limit, add, stop);
    if (!rows.empty()) {
        flush();
    }
    if (total > limit) {
        note(fmt::format("showing {} of {}; --group sums them up, and --all lists all", limit, total));
    }
}

void list_groups(sql::Transport& queue, const sql::Selection& selection, std::size_t total,
                 const FailedArguments& arguments, const std::stop_token& stop) {
    sql::Groups found = [&] {
        Progress progress{"read", total};
        return queue.group(selection, [&progress](std::size_t rows) { progress.update(rows); }, stop);
    }();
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
        print(render_table({{"COUNT", Column::Kind::number},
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

void show_rows(sql::Transport& queue, const sql::Selection& selection, bool json, const std::stop_token& stop) {
    JsonArray array{stop};
    bool first = true;
    const auto show = [&](const sql::Row& listed) {
        const std::optional<sql::Row> found = queue.find(listed.id, stop);
        if (!found) {
            return;
        }
        const sql::Row& row = *found;
        if (json) {
            Table object = summary_of(row);
            object.set("headers", row.envelope.headers());
            set_body(object, row.envelope.body());
            array.add(std::move(object));
        } else {
            print((std::exchange(first, false) ? "" : "\n") + in_full(row), stop);
        }
    };
    for_each_row(queue, selection, no_limit, show, stop);
    if (json) {
        array.end();
    }
}

} // namespace consoomer::cli
