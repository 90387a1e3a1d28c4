#include <consoomer/sql/transport.hpp>

#include "messenger/formats/failure_search.hpp"
#include "sql/queue/queue.hpp"

#include <consoomer/messenger/stamps.hpp>

#include <algorithm>
#include <limits>

// Listing, counting, sending back and removing. No connection is held while the caller's code runs.
namespace consoomer::sql {

namespace {

using detail::Reading;
using detail::Statements;
using detail::StoredRow;

constexpr std::size_t page_size = 1000;
/// Few, since a process that is killed leaves its claims for redeliver_timeout.
constexpr std::size_t claims_at_once = 50;
constexpr std::size_t largest_page = 10'000;

/// Its ids sorted. A short queue is read by its ids, which spares walking past the rows of long ones.
Selection prepared(detail::Queue& queue, Selection selection, const std::stop_token& stop) {
    if (!selection.ids) {
        auto ids = queue.query(stop, [](Statements& statements) { return statements.some_ids(page_size); });
        if (ids.size() < page_size) {
            selection.ids = std::move(ids);
        }
    }
    if (auto& ids = selection.ids) {
        std::ranges::sort(*ids);
        ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
    }
    return selection;
}

/// Whether it has a condition that is tested after the rows are read.
bool filters_rows(const Selection& selection) {
    return selection.type || selection.error || selection.message_id || selection.before || selection.since;
}

bool meets(const StoredRow& row, const Selection& selection) {
    const detail::Seconds created = detail::from_column(row.created_at);
    if ((selection.before && created >= *selection.before) || (selection.since && created < *selection.since)) {
        return false;
    }
    if (!selection.error && !selection.message_id) {
        return true;
    }
    const Envelope envelope = detail::envelope_of(row.columns);
    return (!selection.message_id || envelope.properties().message_id == selection.message_id) &&
           (!selection.error ||
            consoomer::detail::messaging::error_contains(messenger::history_of(envelope), *selection.error));
}

detail::StoredPage select_page(detail::Queue& queue, const Selection& selection, RowId after, std::size_t limit,
                               Reading reading, const std::stop_token& stop) {
    if (selection.error || selection.message_id) {
        reading = std::max(reading, Reading::headers);
    }
    detail::StoredPage page =
        queue.query(stop, [&](Statements& statements) { return statements.select(selection, after, limit, reading); });
    std::erase_if(page.rows, [&selection](const StoredRow& row) { return !meets(row, selection); });
    return page;
}

/// Calls `visit` with each page of the selected rows that exist now. Those that come later have higher ids.
template <class Visit>
void walk(detail::Queue& queue, const Selection& wanted, Reading reading, std::size_t size, const Progress& progress,
          const std::stop_token& stop, Visit visit) {
    Selection selection = prepared(queue, wanted, stop);
    const RowId newest = queue.query(stop, [](Statements& statements) { return statements.last_id(); });
    selection.last_id = std::min(newest, selection.last_id.value_or(newest));
    std::size_t visited = 0;
    for (std::optional<RowId> after = 0; after;) {
        const detail::StoredPage page = select_page(queue, selection, *after, size, reading, stop);
        after = page.next;
        if (!page.rows.empty()) {
            visit(page.rows);
            visited += page.rows.size();
            if (progress) {
                progress(visited);
            }
        }
    }
}

Row row_of(StoredRow stored) {
    return {.id = stored.id,
            .envelope = detail::envelope_of(std::move(stored.columns)),
            .state = stored.state,
            .created_at = detail::from_column(stored.created_at),
            .available_at = detail::from_column(stored.available_at),
            .delivered_at =
                stored.delivered_at.empty() ? std::nullopt : std::optional{detail::from_column(stored.delivered_at)}};
}

/// Those of the rows that still exist, with their bodies. `ids` must be sorted.
std::vector<Row> whole_rows(detail::Queue& queue, const std::vector<RowId>& ids, const std::stop_token& stop) {
    detail::StoredPage stored = queue.query(stop, [&](Statements& statements) {
        return statements.select({.ids = ids}, std::numeric_limits<RowId>::min(), ids.size(), Reading::everything);
    });
    std::vector<Row> rows;
    for (StoredRow& row : stored.rows) {
        rows.push_back(row_of(std::move(row)));
    }
    return rows;
}

detail::StoredPage page_of(detail::Queue& queue, const Selection& selection, RowId after, std::size_t limit,
                           Reading reading, const std::stop_token& stop) {
    if (limit == 0 || limit > largest_page) {
        throw InvalidArgument{"a page holds from 1 to 10,000 rows; follow Page::next for more"};
    }
    const Selection wanted = prepared(queue, selection, stop);
    // A filter may drop rows after they are read, so do not ask for the last few one at a time.
    const std::size_t at_once = filters_rows(selection) || selection.ids ? std::max<std::size_t>(limit, 100) : limit;
    detail::StoredPage page{.next = after};
    while (page.next && page.rows.size() < limit) {
        detail::StoredPage stored = select_page(queue, wanted, *page.next, at_once, reading, stop);
        page.next = stored.next;
        for (StoredRow& row : stored.rows) {
            if (page.rows.size() == limit) {
                page.next = page.rows.back().id;
                break;
            }
            page.rows.push_back(std::move(row));
        }
    }
    return page;
}

/// Rows claimed for `send_back`. Those that are not settled by the end are released.
class Batch {
public:
    Batch(detail::Queue& queue, std::stop_token stop) : queue_{queue}, stop_{std::move(stop)} {}
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch() {
        for (const detail::ClaimId claim_id : claim_ids_) {
            consumer_.settle(claim_id, detail::Settlement::release);
        }
        consumer_.drain({});
    }

    // A commit that failed may have taken effect all the same, so its claims are adopted too, to be released.
    void claim(std::span<const RowId> ids, bool take_claimed) {
        const auto connection = queue_.lease(stop_);
        detail::Seconds now;
        ids_ = detail::again_after_deadlock([&] {
            connection->begin(stop_);
            now = detail::this_second();
            return Statements{*connection, queue_.options(), stop_}.claim(ids, now, take_claimed);
        });
        const auto adopt = [&] {
            claim_ids_.reserve(ids_.size());
            for (const RowId id : ids_) {
                claim_ids_.push_back(consumer_.adopt(id, now));
            }
        };
        try {
            connection->commit(stop_);
        } catch (...) {
            adopt();
            throw;
        }
        adopt();
    }

    void send_each(const std::function<bool(const Row&)>& send, BulkResult& outcome) {
        for (std::size_t i = 0; i < ids_.size(); ++i) {
            detail::throw_if_stopped(queue_.options(), stop_);
            const std::vector<Row> row = whole_rows(queue_, {ids_[i]}, stop_); // one body at a time
            if (!row.empty() && consumer_.holds(claim_ids_[i])) {
                const bool sent = send(row.front());
                consumer_.settle(claim_ids_[i], sent ? detail::Settlement::remove : detail::Settlement::release);
                ++(sent ? outcome.removed : outcome.declined);
            }
        }
        consumer_.flush(stop_);
    }

private:
    detail::Queue& queue_;
    std::stop_token stop_;
    detail::Consumer& consumer_ = queue_.consumer();
    std::vector<RowId> ids_;
    std::vector<detail::ClaimId> claim_ids_;
};

} // namespace

Page Transport::list(const Selection& selection, RowId after, std::size_t limit, const std::stop_token& stop) {
    const detail::StoredPage found = page_of(queue(), selection, after, limit, Reading::times, stop);
    return {.rows = whole_rows(queue(), detail::ids_of(found.rows), stop), .next = found.next};
}

Page Transport::list_without_bodies(const Selection& selection, RowId after, std::size_t limit,
                                    const std::stop_token& stop) {
    detail::StoredPage found = page_of(queue(), selection, after, limit, Reading::headers, stop);
    Page page{.next = found.next};
    for (StoredRow& row : found.rows) {
        page.rows.push_back(row_of(std::move(row)));
    }
    return page;
}

std::optional<Row> Transport::find(RowId id, const std::stop_token& stop) {
    std::vector<Row> rows = whole_rows(queue(), {id}, stop);
    return rows.empty() ? std::nullopt : std::optional{std::move(rows.front())};
}

Counts Transport::count(const Selection& selection, const std::stop_token& stop) {
    if (!selection.ids && !filters_rows(selection)) {
        return queue().query(stop, [&](Statements& statements) { return statements.count(selection.last_id); });
    }
    Counts counts;
    walk(queue(), selection, Reading::times, page_size, {}, stop, [&counts](const std::vector<StoredRow>& rows) {
        for (const StoredRow& row : rows) {
            counts.ready += row.state == RowState::ready ? 1U : 0U;
            counts.delayed += row.state == RowState::delayed ? 1U : 0U;
            counts.claimed += row.state == RowState::claimed ? 1U : 0U;
        }
        counts.last_id = rows.back().id;
    });
    return counts;
}

Groups Transport::group(const Selection& selection, const Progress& progress, const std::stop_token& stop) {
    consoomer::detail::messaging::FailureCounter counter;
    walk(queue(), selection, Reading::headers, page_size, progress, stop, [&](const std::vector<StoredRow>& rows) {
        for (const StoredRow& row : rows) {
            counter.add(row.id, messenger::history_of(detail::envelope_of(row.columns)));
        }
    });
    return counter.take();
}

std::vector<std::string> Transport::queue_names(const std::stop_token& stop) {
    auto names = queue().query(stop, [](Statements& statements) { return statements.queue_names(); });
    std::ranges::sort(names); // whatever the database's collation
    return names;
}

BulkResult Transport::send_back(const Selection& selection, const std::function<bool(const Row&)>& send,
                                const BulkOptions& bulk, const std::stop_token& stop) {
    BulkResult outcome;
    std::size_t selected = 0;
    walk(queue(), selection, Reading::times, claims_at_once, bulk.progress, stop,
         [&](const std::vector<StoredRow>& rows) {
             selected += rows.size();
             Batch batch{queue(), stop};
             batch.claim(detail::ids_of(rows), bulk.take_claimed);
             batch.send_each(send, outcome);
         });
    outcome.claimed = selected - outcome.removed - outcome.declined;
    return outcome;
}

BulkResult Transport::remove(const Selection& selection, const BulkOptions& bulk, const std::stop_token& stop) {
    BulkResult outcome;
    walk(queue(), selection, Reading::times, page_size, bulk.progress, stop, [&](const std::vector<StoredRow>& rows) {
        const std::size_t removed = queue().query(
            stop, [&](Statements& statements) { return statements.remove(detail::ids_of(rows), bulk.take_claimed); });
        outcome.removed += removed;
        outcome.claimed += rows.size() - removed;
    });
    return outcome;
}

std::size_t Transport::purge(const std::stop_token& stop) {
    return remove({}, {}, stop).removed;
}

} // namespace consoomer::sql
