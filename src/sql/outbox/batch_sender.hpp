#pragma once

#include "outbox_table.hpp"
#include "relay_target.hpp"

#include <exception>
#include <functional>

namespace consoomer::sql::detail {

struct RefusedRow {
    const WaitingRow* row = nullptr;
    std::string error_class{};
    std::string error{};
};

/// A row that is in neither list stays in the outbox.
struct BatchOutcome {
    std::vector<RowKey> confirmed{};
    std::vector<RefusedRow> refused{};
    /// What stopped the batch, through no fault of a row.
    std::exception_ptr failure{};
};

/// Sends the rows in order without waiting in between, for as long as `may_send()` holds, and then waits for every
/// outcome. `abort` ends the waits.
BatchOutcome send_batch(RelayTarget& target, std::span<const WaitingRow> rows, const std::function<bool()>& may_send,
                        const std::stop_token& abort);

} // namespace consoomer::sql::detail
