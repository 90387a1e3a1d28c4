#pragma once

#include "sql/drivers/connection.hpp"

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace consoomer::sql::detail {

/// The few connections that callers' threads share, opened on demand. Thread-safe.
class Pool {
public:
    struct GiveBack {
        Pool* pool = nullptr;
        void operator()(Connection* connection) const noexcept { pool->give_back(connection); }
    };
    using Lease = std::unique_ptr<Connection, GiveBack>;

    explicit Pool(const Options& options);

    /// Waits up to `query_timeout` for its turn, and then connects if need be.
    Lease lease(IfMissing if_missing, const std::stop_token& stop);

    void disconnect();

    /// Adds its reconnects. `connected` is left alone if no connection was ever needed.
    void report(Metrics& metrics, std::optional<bool>& connected) const;

private:
    void give_back(Connection* returned) noexcept;

    const Options& options_;
    mutable std::mutex mutex_;
    std::condition_variable_any room_;
    std::vector<std::unique_ptr<Connection>> idle_;
    std::size_t vacancies_;
    std::optional<bool> connected_;
    std::size_t lost_ = 0;
    std::uint64_t reconnects_ = 0;
};

} // namespace consoomer::sql::detail
