#include "statements.hpp"

#include "messenger/formats/formats.hpp"
#include <consoomer/messenger/stamps.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <utility>

namespace consoomer::sql::detail {

namespace {

/// Enough to tell PHP's own format by.
constexpr std::string_view body_start = "substr(body, 1, 5)";

std::int64_t number(const std::string& cell) {
    return cell.empty() ? 0 : std::stoll(cell);
}

std::string id_in(std::span<const RowId> ids) {
    return fmt::format("id IN ({})", fmt::join(ids, ","));
}

std::vector<RowId> ids_in(const Result& result) {
    std::vector<RowId> ids(result.size());
    std::ranges::transform(result, ids.begin(), [](const Cells& cells) { return number(cells[0]); });
    return ids;
}

std::vector<StoredRow> rows_of(Result result) {
    std::vector<StoredRow> rows;
    for (Cells& cells : result) {
        rows.push_back({.id = number(cells[0]),
                        .state = static_cast<RowState>(number(cells[1])),
                        .created_at = std::move(cells[2]),
                        .available_at = std::move(cells[3]),
                        .delivered_at = std::move(cells[4]),
                        .columns = {.body = std::move(cells[6]), .headers = std::move(cells[5])}});
    }
    return rows;
}

/// The last run of letters and digits in `type`, which no JSON writer escapes.
std::string last_word(std::string_view type) {
    constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    type = type.substr(0, type.find_last_of(plain) + 1);
    return std::string{type.substr(type.find_last_not_of(plain) + 1)};
}

void keep_type(std::vector<StoredRow>& rows, const std::string& type) {
    // What Symfony and we write starts with the type, which saves parsing the rest.
    std::string lead = encode(Envelope{"", {{"type", type}}}).headers;
    lead.back() = ',';
    std::erase_if(rows, [&](const StoredRow& row) {
        const std::string& headers = row.columns.headers;
        return !headers.starts_with(lead) && messenger::history_of(envelope_of(row.columns)).type != type;
    });
}

} // namespace

std::vector<RowId> ids_of(std::span<const StoredRow> rows) {
    std::vector<RowId> ids(rows.size());
    std::ranges::transform(rows, ids.begin(), &StoredRow::id);
    return ids;
}

Statements::Statements(Connection& connection, const Options& options, std::stop_token stop)
    : connection_{connection}, options_{options}, stop_{std::move(stop)}, table_{table_identifier(options)},
      dialect_{dialect_of(options)} {}

Result Statements::run(const std::string& sql) {
    return connection_.run(sql, std::exchange(parameters_, {}), stop_);
}

std::string Statements::bind(std::string value) {
    parameters_.push_back(std::move(value));
    return '$' + std::to_string(parameters_.size());
}

std::string Statements::in_queue() {
    return "queue_name = " + bind(options_.queue_name);
}

std::string Statements::unclaimed(Seconds now) {
    return fmt::format("(delivered_at IS NULL OR delivered_at < {})", bind(now - options_.redeliver_timeout));
}

std::string Statements::still_ours(const Claim& claim) {
    return fmt::format("delivered_at IN ({}, {})", bind(claim.confirmed), bind(claim.attempted));
}

std::string Statements::state(Seconds now) {
    return fmt::format("CASE WHEN NOT {} THEN {} WHEN available_at > {} THEN {} ELSE {} END", unclaimed(now),
                       static_cast<int>(RowState::claimed), bind(now), static_cast<int>(RowState::delayed),
                       static_cast<int>(RowState::ready));
}

std::string Statements::time_text(std::string_view expression) const {
    return fmt::format(fmt::runtime(dialect_.time_as_text), expression);
}

std::string Statements::columns(Seconds now, Reading reading) {
    const std::string_view partial_body = reading == Reading::headers ? body_start : "''";
    return fmt::format("id, {}, {}, {}, {}, {}, {}", state(now), time_text("created_at"), time_text("available_at"),
                       time_text("delivered_at"), reading == Reading::times ? "''" : "headers",
                       reading == Reading::everything ? "body" : partial_body);
}

std::string Statements::returning_id(const std::string& notified_queue) {
    if (dialect_.notify.empty()) {
        return dialect_.has_returning ? " RETURNING id" : "";
    }
    return " RETURNING id" +
           fmt::format(fmt::runtime(dialect_.notify), bind(options_.table_name), bind(notified_queue));
}

RowId Statements::insert(const NewRow& row) {
    const auto now = std::chrono::system_clock::now();
    const Result inserted =
        run(fmt::format("INSERT INTO {} (body, headers, queue_name, created_at, available_at) VALUES ({}, {}, {}, {}, "
                        "{}){}",
                        table_, bind(row.columns.body), bind(row.columns.headers), bind(row.queue_name),
                        bind(due_at(now, {})), bind(due_at(now, row.delay)), returning_id(row.queue_name)));
    if (!dialect_.has_returning) {
        return connection_.inserted_id();
    }
    if (inserted.empty()) {
        throw DatabaseError{"a trigger on table " + in_quotes(options_.table_name) + " discarded the new row"};
    }
    return number(inserted[0][0]);
}

std::vector<Statements::Range> Statements::ranges_after(const PassedOver& passed_over) const {
    using enum Range;
    if (!passed_over.position) {
        return {whole};
    }
    if (!dialect_.sorts_null_last) {
        return {same_times, later_claims, later};
    }
    return passed_over.delivered_at.empty() ? std::vector{same_times, later}
                                            : std::vector{same_times, later_claims, never_claimed, later};
}

std::string Statements::ready_in(Range range, Seconds now, const PassedOver& passed_over) {
    if (range == Range::whole || !passed_over.position) {
        return fmt::format("available_at <= {} AND {}", bind(now), unclaimed(now));
    }
    const std::string due = bind(passed_over.position->first);
    if (range == Range::later) {
        return fmt::format("available_at > {} AND available_at <= {} AND {}", due, bind(now), unclaimed(now));
    }
    if (range == Range::never_claimed) {
        return fmt::format("available_at = {} AND delivered_at IS NULL", due);
    }
    if (range == Range::same_times) {
        return fmt::format("available_at = {} AND delivered_at {} AND id > {}", due,
                           passed_over.delivered_at.empty() ? std::string{dialect_.is_null}
                                                            : "= " + bind(passed_over.delivered_at),
                           passed_over.position->second);
    }
    return fmt::format("available_at = {} AND delivered_at {} AND delivered_at < {}", due,
                       passed_over.delivered_at.empty() ? "IS NOT NULL" : "> " + bind(passed_over.delivered_at),
                       bind(now - options_.redeliver_timeout));
}

std::string Statements::not_led_by(const std::set<std::string>& leads) {
    if (leads.empty()) {
        return {};
    }
    std::vector<std::string> placeholders(leads.size());
    std::ranges::transform(leads, placeholders.begin(), [this](const std::string& lead) { return bind(lead); });
    const std::string start = fmt::format("substr(headers, 1, {})", longest_lead);
    return fmt::format(" AND {} NOT IN ({})", fmt::format(fmt::runtime(dialect_.before_comma), start),
                       fmt::join(placeholders, ","));
}

// Many of Symfony's tables have an index on available_at alone. Where the database would then sort and lock the whole
// queue, that index first tells in which second enough rows are reached, and the statement stops there.
void Statements::lock_in(Range range, Seconds now, const PassedOver& passed_over, std::size_t limit,
                         std::vector<StoredRow>& rows) {
    const bool in_stretches = dialect_.locks_all_that_it_sorts && (range == Range::whole || range == Range::later);
    std::string after;
    const auto source = [&] {
        return fmt::format("FROM {} WHERE {} AND {}{}{}", table_, in_queue(), ready_in(range, now, passed_over),
                           not_led_by(passed_over.leads), after.empty() ? "" : " AND available_at > " + bind(after));
    };
    while (rows.size() < limit) {
        const std::size_t wanted = limit - rows.size();
        const Result last = in_stretches ? run(fmt::format("SELECT {} {} ORDER BY available_at LIMIT 1 OFFSET {}",
                                                           time_text("available_at"), source(), wanted - 1))
                                         : Result{};
        std::ranges::move(rows_of(run(fmt::format("SELECT {} {}{} ORDER BY available_at, delivered_at, id LIMIT {}{}",
                                                  columns(now, Reading::everything), source(),
                                                  last.empty() ? "" : " AND available_at <= " + bind(last[0][0]),
                                                  wanted, dialect_.for_update_skip_locked))),
                          std::back_inserter(rows));
        if (last.empty()) {
            return;
        }
        after = last[0][0];
    }
}

// Each statement reads one range of the index in its order. Any other order, or an OR between ranges, would have the
// database sort every row that shares an available_at, for each step.
std::vector<StoredRow> Statements::lock_ready(Seconds now, std::size_t limit, const PassedOver* passed_over) {
    const PassedOver nothing;
    const PassedOver& skipped = passed_over != nullptr ? *passed_over : nothing;
    std::vector<StoredRow> rows;
    for (const Range range : ranges_after(skipped)) {
        lock_in(range, now, skipped, limit, rows);
    }
    return rows;
}

void Statements::mark_claimed(std::span<const RowId> ids, Seconds now) {
    if (!ids.empty()) {
        run(fmt::format("UPDATE {} SET delivered_at = {} WHERE {}", table_, bind(now), id_in(ids)));
    }
}

std::vector<RowId> Statements::claim(std::span<const RowId> ids, Seconds now, bool take_claimed) {
    std::vector<RowId> got = ids_in(run(
        fmt::format("SELECT id FROM {} WHERE {}{} ORDER BY id{}", table_, id_in(ids),
                    take_claimed ? std::string{dialect_.not_acked} : " AND " + unclaimed(now), dialect_.for_update)));
    mark_claimed(got, now);
    return got;
}

std::vector<RowId> Statements::renew(std::span<const Claim> claims) {
    std::vector<RowId> kept;
    connection_.begin(stop_);
    for (const Claim& claim : claims) {
        run(fmt::format("UPDATE {} SET delivered_at = {} WHERE id = {} AND {}", table_, bind(claim.attempted), claim.id,
                        still_ours(claim)));
        if (connection_.rows_changed() > 0) {
            kept.push_back(claim.id);
        }
    }
    connection_.commit(stop_);
    return kept;
}

// The test is not in WHERE, so that it waits for the row's lock: the commit of the claim may still be under way.
// delivered_at is set last, since MySQL lets each assignment see those before it.
void Statements::release(const Claim& claim) {
    const std::string ours = still_ours(claim);
    const std::string due = claim.settlement == Settlement::release_after_pause
                                ? bind(due_at(std::chrono::system_clock::now(), std::chrono::seconds{1}))
                                : "available_at";
    run(fmt::format("UPDATE {0} SET available_at = CASE WHEN {1} THEN {2} ELSE available_at END,"
                    " delivered_at = CASE WHEN {1} THEN NULL ELSE delivered_at END WHERE id = {3}{4}",
                    table_, ours, due, claim.id, returning_id(options_.queue_name)));
}

// An id alone is not enough to delete by: after a failover or a restore it may name another message.
void Statements::settle(std::span<const Claim> claims) {
    std::map<std::pair<Seconds, Seconds>, std::vector<RowId>> handled;
    std::vector<Claim> released;
    for (const Claim& claim : claims) {
        if (claim.settlement == Settlement::remove) {
            handled[{claim.confirmed, claim.attempted}].push_back(claim.id);
        } else {
            released.push_back(claim);
        }
    }
    const bool several_statements = handled.size() + released.size() > 1;
    if (several_statements) {
        connection_.begin(stop_);
    }
    for (const auto& [times, ids] : handled) {
        run(fmt::format("DELETE FROM {} WHERE {} AND {}", table_, id_in(ids),
                        still_ours({.confirmed = times.first, .attempted = times.second})));
    }
    for (const Claim& claim : released) {
        release(claim);
    }
    if (several_statements) {
        connection_.commit(stop_);
    }
}

std::optional<Seconds> Statements::next_due(Seconds now) {
    const Cells first =
        run(fmt::format("SELECT (SELECT {0} FROM {2} WHERE {3} AND available_at > {4} ORDER BY available_at LIMIT 1),"
                        " (SELECT {1} FROM {2} WHERE {3} AND available_at <= {4} AND delivered_at >= {5})",
                        time_text("available_at"), time_text("min(delivered_at)"), table_, in_queue(), bind(now),
                        bind(now - options_.redeliver_timeout)))
            .at(0);
    constexpr std::chrono::seconds tick{1};
    std::optional<Seconds> due;
    if (!first[0].empty()) {
        due = from_column(first[0]);
    }
    if (!first[1].empty()) {
        due = std::min(due.value_or(Seconds::max()), from_column(first[1]) + options_.redeliver_timeout + tick);
    }
    // A time that we cannot read must not make the consumer spin.
    return due ? std::optional{std::max(*due, now + tick)} : std::nullopt;
}

// Misled by old statistics, a planner would use the index on queue_name, and sort the whole queue for each page.
std::vector<StoredRow> Statements::read(std::string where, const Selection& selection, std::size_t limit,
                                        Reading reading) {
    where += fmt::format(" AND {} = {}{}", fmt::format(fmt::runtime(dialect_.without_index), "queue_name"),
                         bind(options_.queue_name), dialect_.not_acked);
    if (selection.last_id) {
        where += fmt::format(" AND id <= {}", *selection.last_id);
    }
    if (selection.type) {
        where += fmt::format(" AND ({} OR {} IN ('{}'))",
                             fmt::format(fmt::runtime(dialect_.contains), "headers", bind(last_word(*selection.type))),
                             body_start, fmt::join(php_body_starts, "','"));
        reading = std::max(reading, Reading::headers);
    }
    std::vector<StoredRow> rows = rows_of(run(fmt::format("SELECT {} FROM {} WHERE {} ORDER BY id LIMIT {}",
                                                          columns(this_second(), reading), table_, where, limit)));
    if (reading == Reading::headers) {
        add_php_histories(rows);
    }
    return rows;
}

// Few bodies are held at a time, since an e-mail's has its attachments.
void Statements::add_php_histories(std::vector<StoredRow>& rows) {
    constexpr std::size_t bodies_at_once = 16;
    std::vector<RowId> ids;
    for (StoredRow& row : rows) {
        if (starts_like_php(std::exchange(row.columns.body, {}))) {
            ids.push_back(row.id);
        }
    }
    for (std::size_t done = 0; done < ids.size(); done += bodies_at_once) {
        const auto some = std::span{ids}.subspan(done, std::min(bodies_at_once, ids.size() - done));
        for (Cells& cells : run(fmt::format("SELECT id, body FROM {} WHERE {}", table_, id_in(some)))) {
            std::string& headers = std::ranges::find(rows, number(cells[0]), &StoredRow::id)->columns.headers;
            const Envelope whole = envelope_of({std::move(cells[1]), headers});
            headers =
                encode(whole.with_body({}).with_headers(consoomer::detail::messaging::headers_with_history(whole)))
                    .headers;
        }
    }
}

StoredPage Statements::by_ids(const Selection& selection, std::span<const RowId> ids, std::size_t limit,
                              Reading reading) {
    if (ids.empty()) {
        return {};
    }
    return {.rows = read(id_in(ids.first(std::min(limit, ids.size()))), selection, limit, reading),
            .next = ids.size() > limit ? std::optional{ids[limit - 1]} : std::nullopt};
}

// Each statement looks at a stretch of the table, so that none outlasts query_timeout, however rare the rows are.
StoredPage Statements::by_stretches(const Selection& selection, RowId after, std::size_t limit, Reading reading) {
    constexpr std::size_t longest_stretch = 10'000;
    StoredPage page{.next = after};
    for (std::size_t stretch = limit; page.next && 2 * page.rows.size() < limit && stretch < 2 * longest_stretch;
         stretch *= 2) {
        const RowId from = *page.next;
        const Result end = run(
            fmt::format("SELECT id FROM {} WHERE id > {} ORDER BY id LIMIT 1 OFFSET {}", table_, from, stretch - 1));
        const RowId to = end.empty() ? std::numeric_limits<RowId>::max() : number(end[0][0]);
        const std::string range = fmt::format("id > {} AND id <= {}", from, to);
        std::ranges::move(read(range, selection, limit - page.rows.size(), reading), std::back_inserter(page.rows));
        if (page.rows.size() == limit) {
            page.next = page.rows.back().id;
        } else {
            page.next =
                end.empty() || (selection.last_id && to >= *selection.last_id) ? std::nullopt : std::optional{to};
        }
    }
    return page;
}

StoredPage Statements::select(const Selection& selection, RowId after, std::size_t limit, Reading reading) {
    const auto& ids = selection.ids;
    StoredPage page = ids ? by_ids(selection, {std::ranges::upper_bound(*ids, after), ids->end()}, limit, reading)
                          : by_stretches(selection, after, limit, reading);
    if (selection.type) {
        keep_type(page.rows, *selection.type);
    }
    return page;
}

std::vector<RowId> Statements::some_ids(std::size_t limit) {
    return ids_in(run(fmt::format("SELECT id FROM {} WHERE {} LIMIT {}", table_, in_queue(), limit)));
}

Counts Statements::count(std::optional<RowId> last_id) {
    const Seconds now = this_second();
    const Cells sums =
        run(fmt::format("SELECT count(*), count(CASE WHEN NOT {0} THEN 1 END),"
                        " count(CASE WHEN {0} AND available_at > {1} THEN 1 END), max(id) FROM {2} WHERE {3}{4}{5}",
                        unclaimed(now), bind(now), table_, in_queue(), dialect_.not_acked,
                        last_id ? fmt::format(" AND id <= {}", *last_id) : ""))
            .at(0);
    const auto size = [&sums](std::size_t column) { return static_cast<std::size_t>(number(sums[column])); };
    return {.ready = size(0) - size(1) - size(2), .delayed = size(2), .claimed = size(1), .last_id = number(sums[3])};
}

RowId Statements::last_id() {
    return number(run("SELECT max(id) FROM " + table_).at(0).at(0));
}

std::vector<std::string> Statements::queue_names() {
    std::vector<std::string> names;
    for (Cells& cells : run(fmt::format("SELECT DISTINCT queue_name FROM {} WHERE 1 = 1{} ORDER BY 1 LIMIT 10000",
                                        table_, dialect_.not_acked))) {
        names.push_back(std::move(cells[0]));
    }
    return names;
}

std::size_t Statements::remove(std::span<const RowId> ids, bool take_claimed) {
    if (ids.empty()) {
        return 0;
    }
    run(fmt::format("DELETE FROM {} WHERE {}{}", table_, id_in(ids),
                    take_claimed ? "" : " AND " + unclaimed(this_second())));
    return connection_.rows_changed();
}

} // namespace consoomer::sql::detail
