#pragma once

#include "outbox_row.hpp"
#include "read_position.hpp"
#include "schema.hpp"

#include <consoomer/sql/outbox.hpp>

namespace consoomer::sql::detail {

/// The most that a batch of several rows holds.
inline constexpr std::size_t batch_bytes = std::size_t{32} << 20U;

/// What names one row for good. An id alone may name another after a failover or a restore, which is then younger.
struct RowKey {
    RowId id = 0;
    std::int64_t created_ms = 0;
};

struct WaitingRow {
    RowKey key{};
    OutboxRow row{};
};

struct Insert {
    std::string sql{};
    Parameters parameters{};
};

/// For any connection, whatever its character set.
Insert insert_of(OutboxRow row, const Options& options);

/// The statements that read and delete an outbox's rows. A short-lived view of its arguments.
class OutboxTable {
public:
    OutboxTable(Connection& connection, const Options& options, std::stop_token stop);

    /// The first committed rows that `position` covers, by id: up to `limit`, and `batch_bytes` or one larger row.
    std::vector<WaitingRow> read(const ReadPosition& position, std::size_t limit);
    void remove(std::span<const RowKey> rows);
    /// Adds the row to the table of those that are set aside, unless it has gone meanwhile.
    void copy_to_failed(const WaitingRow& waiting, std::string_view error_class, std::string_view error);

    /// Whether a reader should keep a `ReadPosition` on this database.
    [[nodiscard]] bool needs_position() const noexcept { return !dialect_.transaction_numbers.empty(); }
    /// Drops the gaps that nobody can fill any more. If a row is out of its reach, as after the sequence was set back,
    /// the position starts again.
    void review(ReadPosition& position);

    OutboxBacklog backlog();

private:
    Result run(const std::string& sql) { return connection_.run(sql, {}, stop_); }
    /// It leaves out the body and headers of a row that is larger than its share of `batch_bytes`.
    Result select(const std::string& condition, std::size_t limit);
    std::vector<RowId> late_ids(const ReadPosition& position, std::size_t limit);
    void read_large(std::vector<WaitingRow>& rows, const std::vector<RowId>& ids);

    Connection& connection_;
    const Options& options_;
    std::stop_token stop_;
    std::string table_;
    const OutboxDialect& dialect_;
};

} // namespace consoomer::sql::detail
