#include "outbox_table.hpp"

#include "common/base64.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

namespace consoomer::sql::detail {

namespace {

/// MariaDB makes a join of a list of 1000, which may scan the table.
constexpr std::size_t ids_in_one_delete = 500;

/// In the order of `OutboxTable::select`.
enum Selected : std::uint8_t {
    selected_id,
    selected_created,
    selected_size,
    selected_is_large,
    selected_message_id,
    selected_body,
    selected_headers,
    selected_key,
    selected_transport,
    selected_queue,
    selected_mandatory,
    selected_delay,
};

WaitingRow waiting_row_of(Cells& cells) {
    return {.key = {integer_in(cells[selected_id]), integer_in(cells[selected_created])},
            .row = {.message_id = std::move(cells[selected_message_id]),
                    .columns = {std::move(cells[selected_body]), std::move(cells[selected_headers])},
                    .routing_key = std::move(cells[selected_key]),
                    .transport = std::move(cells[selected_transport]),
                    .queue = std::move(cells[selected_queue]),
                    .mandatory = std::move(cells[selected_mandatory]),
                    .delay_ms = std::move(cells[selected_delay])}};
}

bool is_ascii(std::string_view text) {
    return std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
}

} // namespace

Insert insert_of(OutboxRow row, const Options& options) {
    Parameters values;
    for (std::string* text :
         {&row.message_id, &row.columns.body, &row.columns.headers, &row.routing_key, &row.transport, &row.queue}) {
        values.push_back(std::move(*text));
    }
    const std::string_view from_base64 = outbox_dialect_of(options).from_base64;
    const bool as_base64 = !from_base64.empty() && !std::ranges::all_of(values, is_ascii);
    std::vector<std::string> texts;
    for (std::string& value : values) {
        const std::string placeholder = '$' + std::to_string(texts.size() + 1);
        texts.push_back(as_base64 ? fmt::format(fmt::runtime(from_base64), placeholder) : placeholder);
        if (as_base64) {
            value = consoomer::detail::to_base64(value);
        }
    }
    values.push_back(std::move(row.mandatory));
    values.push_back(std::move(row.delay_ms));
    return {fmt::format("INSERT INTO {} (message_id, body, headers, routing_key, transport, queue, mandatory, delay_ms)"
                        " VALUES ({}, CASE $7 WHEN '1' THEN TRUE WHEN '0' THEN FALSE END, $8)",
                        table_identifier(options), fmt::join(texts, ", ")),
            std::move(values)};
}

OutboxTable::OutboxTable(Connection& connection, const Options& options, std::stop_token stop)
    : connection_{connection}, options_{options}, stop_{std::move(stop)}, table_{table_identifier(options)},
      dialect_{outbox_dialect_of(options)} {}

Result OutboxTable::select(const std::string& condition, std::size_t limit) {
    const std::string size = fmt::format(fmt::runtime(dialect_.byte_length), "body") + " + " +
                             fmt::format(fmt::runtime(dialect_.byte_length), "headers");
    return run(fmt::format(
        "SELECT id, {5}, {0}, CASE WHEN {0} > {1} THEN 1 END, message_id, CASE WHEN {0} <= {1} THEN body END,"
        " CASE WHEN {0} <= {1} THEN headers END, routing_key, transport, queue,"
        " CASE WHEN mandatory THEN 1 WHEN NOT mandatory THEN 0 END, delay_ms FROM {2} WHERE {3} ORDER BY id LIMIT {4}",
        size, batch_bytes / limit, table_, condition, limit, dialect_.created_ms));
}

std::vector<RowId> OutboxTable::late_ids(const ReadPosition& position, std::size_t limit) {
    std::vector<RowId> firsts;
    std::vector<RowId> lasts;
    for (const ReadPosition::Gap& gap : position.gaps()) {
        firsts.push_back(gap.first);
        lasts.push_back(gap.last);
    }
    std::vector<RowId> ids;
    if (!firsts.empty()) {
        for (const Cells& cells :
             run(fmt::format(fmt::runtime(dialect_.ids_in_ranges), table_, fmt::format("{}", fmt::join(firsts, ",")),
                             fmt::format("{}", fmt::join(lasts, ",")), limit))) {
            ids.push_back(integer_in(cells[0]));
        }
    }
    return ids;
}

std::vector<WaitingRow> OutboxTable::read(const ReadPosition& position, std::size_t limit) {
    Result found = select(fmt::format("id > {}", position.last()), limit);
    // The gaps are searched second, so that a row which committed before one of those cannot come after it.
    if (const std::vector<RowId> late = late_ids(position, limit); !late.empty()) {
        Result first = select(fmt::format("id IN ({})", fmt::join(late, ",")), limit);
        std::ranges::move(found, std::back_inserter(first));
        found = std::move(first);
    }
    std::vector<WaitingRow> rows;
    std::vector<RowId> large;
    std::size_t bytes = 0;
    for (Cells& cells : found) {
        bytes += static_cast<std::size_t>(integer_in(cells[selected_size]));
        if (rows.size() == limit || (bytes > batch_bytes && !rows.empty())) {
            break;
        }
        rows.push_back(waiting_row_of(cells));
        if (!cells[selected_is_large].empty()) {
            large.push_back(rows.back().key.id);
        }
    }
    if (!large.empty()) {
        read_large(rows, large);
    }
    return rows;
}

void OutboxTable::read_large(std::vector<WaitingRow>& rows, const std::vector<RowId>& ids) {
    std::map<RowId, Columns> found;
    for (Cells& cells :
         run(fmt::format("SELECT id, body, headers FROM {} WHERE id IN ({})", table_, fmt::join(ids, ",")))) {
        found[integer_in(cells[0])] = {std::move(cells[1]), std::move(cells[2])};
    }
    // Someone may have deleted one meanwhile.
    std::erase_if(rows, [&](const WaitingRow& row) {
        return std::ranges::binary_search(ids, row.key.id) && !found.contains(row.key.id);
    });
    for (WaitingRow& row : rows) {
        if (const auto columns = found.find(row.key.id); columns != found.end()) {
            row.row.columns = std::move(columns->second);
        }
    }
}

void OutboxTable::remove(std::span<const RowKey> rows) {
    while (!rows.empty()) {
        const std::span<const RowKey> part = rows.first(std::min(rows.size(), ids_in_one_delete));
        std::vector<RowId> ids(part.size());
        std::ranges::transform(part, ids.begin(), &RowKey::id);
        run(fmt::format("{} WHERE id IN ({}) AND {} <= {}", fmt::format(fmt::runtime(dialect_.delete_by_id), table_),
                        fmt::join(ids, ","), dialect_.created_ms,
                        std::ranges::max(part, {}, &RowKey::created_ms).created_ms));
        rows = rows.subspan(part.size());
    }
}

// The database copies the body. Sent again, with its escapes, it could be more than MySQL takes in one statement.
void OutboxTable::copy_to_failed(const WaitingRow& waiting, std::string_view error_class, std::string_view error) {
    const Options failed = failed_queue_of(options_);
    const Seconds now = this_second();
    Columns columns = as_set_aside(waiting.row, error_class, error, now);
    Parameters values{std::move(columns.headers), failed.queue_name, to_column(now), to_column(now)};
    const bool same_body = columns.body == waiting.row.columns.body;
    if (!same_body) {
        values.push_back(std::move(columns.body));
    }
    connection_.run(fmt::format("INSERT INTO {} (headers, queue_name, created_at, available_at, body)"
                                " SELECT $1, $2, $3, $4, {} FROM {} WHERE id = {}",
                                table_identifier(failed), same_body ? "body" : "$5", table_, waiting.key.id),
                    values, stop_);
}

void OutboxTable::review(ReadPosition& position) {
    if (!position.gaps().empty()) {
        const Cells numbers = run(std::string{dialect_.transaction_numbers}).at(0);
        position.expire(integer_in(numbers[0]), integer_in(numbers[1]));
    }
    const Result first = run(fmt::format("SELECT id FROM {} ORDER BY id LIMIT 1", table_));
    if (!first.empty() && !position.covers(integer_in(first[0][0]))) {
        position = {};
    }
}

OutboxBacklog OutboxTable::backlog() {
    const Cells cells = run(fmt::format("SELECT (SELECT count(*) FROM {0}), (SELECT count(*) FROM {1}),"
                                        " (SELECT {2} FROM {0} ORDER BY id LIMIT 1), {3}",
                                        table_, table_identifier(with_table_suffix(options_, failed_suffix)),
                                        dialect_.created_ms, dialect_.now_ms))
                            .at(0);
    const std::int64_t now = integer_in(cells[3]);
    const std::int64_t oldest = cells[2].empty() ? now : std::clamp<std::int64_t>(integer_in(cells[2]), 0, now);
    return {.waiting = static_cast<std::size_t>(integer_in(cells[0])),
            .oldest_age = std::chrono::milliseconds{now - oldest},
            .set_aside = static_cast<std::size_t>(integer_in(cells[1]))};
}

} // namespace consoomer::sql::detail
