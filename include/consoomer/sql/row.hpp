#pragma once

#include <consoomer/envelope.hpp>
#include <consoomer/messenger/failure_groups.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace consoomer::sql {

using RowId = std::int64_t;

/// If a row's `headers` column is not a JSON object, its envelope has only this header, which holds the column's text.
inline constexpr std::string_view raw_headers_header = "X-Consoomer-Raw-Headers";

/// A row is ready for delivery, delayed, or claimed by a consumer that is working on it.
enum class RowState { ready, delayed, claimed };

/// A copy of a stored message, from the moment that it was read.
struct Row {
    RowId id = 0;
    /// Its body has the original bytes, even if the table stores them as base64. You can send it, and need not ack it.
    /// If the message had a routing key, an `AmqpStamp` holds that.
    Envelope envelope{};
    RowState state = RowState::ready;
    std::chrono::sys_seconds created_at{};
    std::chrono::sys_seconds available_at{};
    /// When the row was last claimed, or its claim was last renewed.
    std::optional<std::chrono::sys_seconds> delivered_at{};
};

/// Selects the queue's rows that meet every condition that is set. If none is set, it selects all.
struct Selection {
    /// An empty vector selects nothing. But `.ids = {}` leaves this condition unset, so by itself it selects all.
    std::optional<std::vector<RowId>> ids{};
    /// The full name of the message's type, as `messenger::history_of` finds it.
    std::optional<std::string> type{};
    /// Leaves out rows with a higher id. Set it to `Counts::last_id` to act only on the rows that you counted.
    std::optional<RowId> last_id{};
    /// Text to find in the last error's message or class. Case does not matter.
    std::optional<std::string> error{};
    std::optional<std::string> message_id{};
    /// This and `since` are compared with `Row::created_at`.
    std::optional<std::chrono::sys_seconds> before{};
    std::optional<std::chrono::sys_seconds> since{};
};

/// One page of the result of `Transport::list`.
struct Page {
    /// In the order of their ids.
    std::vector<Row> rows{};
    /// Pass this as `after` to get the next page, which may turn out to be empty. The last page has no value here.
    std::optional<RowId> next{};
};

/// The number of rows in each state.
struct Counts {
    std::size_t ready = 0;
    std::size_t delayed = 0;
    std::size_t claimed = 0;
    /// The highest id among the counted rows, or 0 if there are none.
    RowId last_id = 0;

    [[nodiscard]] std::size_t total() const noexcept { return ready + delayed + claimed; }
};

using Group = messenger::FailureGroup;
using Groups = messenger::FailureGroups;

/// What `remove` or `send_back` did with the selected rows.
struct BulkResult {
    std::size_t removed = 0;
    /// The rows that stayed because a worker has claimed them.
    std::size_t claimed = 0;
    /// The rows that stayed because the callback of `send_back` returned false.
    std::size_t declined = 0;
};

/// Called between pages, on the calling thread, with the number of rows dealt with so far.
using Progress = std::function<void(std::size_t rows)>;

/// Options for `Transport::remove` and `Transport::send_back`.
struct BulkOptions {
    /// Also takes rows that are claimed. Use it when you know that their worker is dead.
    bool take_claimed = false;
    Progress progress{};
};

} // namespace consoomer::sql
