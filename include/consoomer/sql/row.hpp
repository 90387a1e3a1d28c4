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

/// A row whose `headers` column is not a JSON object has that column's text in this header, and no other header.
inline constexpr std::string_view raw_headers_header = "X-Consoomer-Raw-Headers";

enum class RowState { ready, delayed, claimed };

/// A stored message, as it was when it was read.
struct Row {
    RowId id = 0;
    /// With the body's own bytes, even if they are stored as base64. It can be sent, and needs no settling.
    /// If the message had a routing key, an `AmqpStamp` holds it.
    Envelope envelope{};
    RowState state = RowState::ready;
    std::chrono::sys_seconds created_at{};
    std::chrono::sys_seconds available_at{};
    /// When it was last claimed, or the claim renewed.
    std::optional<std::chrono::sys_seconds> delivered_at{};
};

/// The rows of the queue that meet every condition given. With none, that is all of them.
struct Selection {
    /// An empty list selects nothing.
    std::optional<std::vector<RowId>> ids{};
    /// The whole type, as `messenger::history_of` finds it.
    std::optional<std::string> type{};
    /// No later row. `Counts::last_id` here confines a call to the rows that were counted.
    std::optional<RowId> last_id{};
    /// Any part of the last error's text or class, in either case.
    std::optional<std::string> error{};
    std::optional<std::string> message_id{};
    /// By `Row::created_at`.
    std::optional<std::chrono::sys_seconds> before{};
    std::optional<std::chrono::sys_seconds> since{};
};

struct Page {
    /// In the order of their ids.
    std::vector<Row> rows{};
    /// The `after` of the next page, which may be empty. Nothing on the last page.
    std::optional<RowId> next{};
};

struct Counts {
    std::size_t ready = 0;
    std::size_t delayed = 0;
    std::size_t claimed = 0;
    /// The highest id among them, or 0.
    RowId last_id = 0;

    [[nodiscard]] std::size_t total() const noexcept { return ready + delayed + claimed; }
};

using Group = messenger::FailureGroup;
using Groups = messenger::FailureGroups;

/// What `remove` or `send_back` did with the selected rows.
struct BulkResult {
    std::size_t removed = 0;
    /// Left because a worker holds them.
    std::size_t claimed = 0;
    /// Left because the callback of `send_back` returned false.
    std::size_t declined = 0;
};

/// Called between pages, on the calling thread, with the number of rows dealt with so far.
using Progress = std::function<void(std::size_t rows)>;

struct BulkOptions {
    /// Take rows that are claimed too, as those of a worker that is known to be dead.
    bool take_claimed = false;
    Progress progress{};
};

} // namespace consoomer::sql
