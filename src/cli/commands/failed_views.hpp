#pragma once

#include "arguments.hpp"

#include <consoomer/messenger/stamps.hpp>
#include <consoomer/sql/row.hpp>

#include <functional>
#include <optional>
#include <stop_token>

// What `failed` prints, for rows and for RabbitMQ's messages alike.
namespace consoomer::cli {

struct FailedEntry {
    std::int64_t id = 0;
    Envelope envelope{};
    messenger::History history{};
    sql::RowState state = sql::RowState::ready;
    std::optional<std::chrono::sys_seconds> created_at{};
    std::optional<std::chrono::sys_seconds> available_at{};
};

FailedEntry entry_of(const sql::Row& row);

using EntryVisitor = std::function<void(const FailedEntry&)>;
/// Visits the first `limit` of the selected messages.
using EntrySource = std::function<void(std::size_t limit, const EntryVisitor& visit)>;

/// `total` is the number of selected messages, if it is known.
void list_entries(const EntrySource& source, std::optional<std::size_t> total, const FailedArguments& arguments,
                  const std::stop_token& stop);
void list_groups(messenger::FailureGroups found, const FailedArguments& arguments, const std::stop_token& stop);
void show_entries(const EntrySource& source, bool json, const std::stop_token& stop);

} // namespace consoomer::cli
