#pragma once

#include "claims.hpp"
#include "codec.hpp"
#include "sql/dialects/dialect.hpp"

#include <set>
#include <span>

namespace consoomer::sql::detail {

/// A row as the table has it. Columns that were not asked for are empty.
struct StoredRow {
    RowId id = 0;
    RowState state = RowState::ready;
    std::string created_at{};
    std::string available_at{};
    std::string delivered_at{};
    Columns columns{};
};

struct NewRow {
    std::string queue_name{};
    std::chrono::milliseconds delay{0};
    Columns columns{};
};

enum class Reading { times, headers, everything };

struct StoredPage {
    std::vector<StoredRow> rows{};
    std::optional<RowId> next{};
};

/// What a consumer that leaves some types to others need not read again.
struct PassedOver {
    /// The start of the `headers` column, up to its first comma, for each type that is left.
    std::set<std::string> leads{};
    /// The `available_at` and `id` of the last row seen.
    std::optional<std::pair<std::string, RowId>> position{};
    /// Its `delivered_at`, which the index sorts by between those two. Empty unless a claim on it has lapsed.
    std::string delivered_at{};
};

inline constexpr std::size_t longest_lead = 300;

/// Every statement on the rows of one queue, in any dialect. A short-lived view of its arguments.
class Statements {
public:
    Statements(Connection& connection, const Options& options, std::stop_token stop);

    RowId insert(const NewRow& row);

    /// The next rows that a consumer may take, locked until the transaction ends. Those that others have locked are
    /// skipped. `passed_over` is null for a consumer that has wanted everything so far.
    std::vector<StoredRow> lock_ready(Seconds now, std::size_t limit, const PassedOver* passed_over);
    void mark_claimed(std::span<const RowId> ids, Seconds now);
    /// Claims these rows, due or not, and returns those that it got.
    std::vector<RowId> claim(std::span<const RowId> ids, Seconds now, bool take_claimed);
    /// Returns the rows that were still ours.
    std::vector<RowId> renew(std::span<const Claim> claims);
    void settle(std::span<const Claim> claims);
    /// When, after `now`, the first delay or claim ends.
    std::optional<Seconds> next_due(Seconds now);

    /// It may return fewer than `limit` rows, or none, and still have a `next`. `selection.ids` must be sorted.
    StoredPage select(const Selection& selection, RowId after, std::size_t limit, Reading reading);
    /// Up to `limit` ids of the queue, in no order.
    std::vector<RowId> some_ids(std::size_t limit);
    Counts count(std::optional<RowId> last_id);
    /// Of the whole table, or 0.
    RowId last_id();
    std::vector<std::string> queue_names();
    std::size_t remove(std::span<const RowId> ids, bool take_claimed);

private:
    Result run(const std::string& sql);
    /// These return the placeholder.
    std::string bind(std::string value);
    std::string bind(Seconds time) { return bind(to_column(time)); }

    std::string in_queue();
    std::string unclaimed(Seconds now);
    std::string still_ours(const Claim& claim);
    std::string state(Seconds now);
    std::string columns(Seconds now, Reading reading);
    std::string returning_id(const std::string& notified_queue);
    [[nodiscard]] std::string time_text(std::string_view expression) const;
    /// The parts of the index that follow a row, in terms of that row.
    enum class Range { whole, same_times, later_claims, never_claimed, later };
    [[nodiscard]] std::vector<Range> ranges_after(const PassedOver& passed_over) const;
    std::string ready_in(Range range, Seconds now, const PassedOver& passed_over);
    std::string not_led_by(const std::set<std::string>& leads);
    /// Adds to `rows` until they are `limit`.
    void lock_in(Range range, Seconds now, const PassedOver& passed_over, std::size_t limit,
                 std::vector<StoredRow>& rows);
    void release(const Claim& claim);
    std::vector<StoredRow> read(std::string where, const Selection& selection, std::size_t limit, Reading reading);
    /// For rows that have the start of their body, which it takes off. One in PHP's own format gets its type and its
    /// history from the whole body, as headers.
    void add_php_histories(std::vector<StoredRow>& rows);
    StoredPage by_ids(const Selection& selection, std::span<const RowId> ids, std::size_t limit, Reading reading);
    StoredPage by_stretches(const Selection& selection, RowId after, std::size_t limit, Reading reading);

    Connection& connection_;
    const Options& options_;
    std::stop_token stop_;
    std::string table_;
    const Dialect& dialect_;
    /// Of the statement being put together.
    Parameters parameters_;
};

std::vector<RowId> ids_of(std::span<const StoredRow> rows);

} // namespace consoomer::sql::detail
