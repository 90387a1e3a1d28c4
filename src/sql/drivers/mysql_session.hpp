#pragma once

#include "connection.hpp"

#include <cstdint>
#include <functional>
#include <optional>
#include <thread>

struct st_mysql;

namespace consoomer::sql::detail {

/// How a call of the client library ended.
struct MysqlReply {
    /// Zero, or the number of the client's or the server's error.
    unsigned error = 0;
    std::string reason{};
    Result rows{};
    std::size_t rows_changed = 0;
    std::int64_t inserted_id = 0;
    bool in_transaction = false;
};

/// A handle of MariaDB Connector/C, and the thread that makes its blocking calls. The caller can walk away from one at
/// any moment. The library's non-blocking calls would not do: they still block in the name lookup, raise SIGPIPE under
/// TLS, and switch stacks behind the sanitizers' backs. For one thread at a time.
class MysqlSession {
public:
    explicit MysqlSession(const Log& log);
    MysqlSession(const MysqlSession&) = delete;
    MysqlSession& operator=(const MysqlSession&) = delete;
    ~MysqlSession();

    /// These return nothing at the deadline or on a stop. The session is then of no more use.
    std::optional<MysqlReply> log_in(const Options& options, Clock::time_point deadline, const std::stop_token& stop);
    /// `sql` may hold several statements. The reply is that of the last, or of the first that failed.
    std::optional<MysqlReply> query(std::string sql, Clock::time_point deadline, const std::stop_token& stop);

    /// These two are for use between calls, after the login.
    [[nodiscard]] st_mysql* handle() const;
    [[nodiscard]] int socket() const { return socket_; }

private:
    struct Shared;
    /// The login sets the handle.
    using Call = std::function<MysqlReply(st_mysql*&)>;

    static void serve(Shared& shared);
    std::optional<MysqlReply> perform(Call call, Clock::time_point deadline, const std::stop_token& stop);

    std::shared_ptr<Shared> shared_;
    std::thread thread_;
    /// Our own descriptor, since the library closes its one whenever it meets an error.
    int socket_ = -1;
    bool abandoned_ = false;
};

} // namespace consoomer::sql::detail
