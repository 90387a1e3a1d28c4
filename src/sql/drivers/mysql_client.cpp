#include "connection.hpp"
#include "mysql_session.hpp"
#include "mysql_text.hpp"

#include "amqp/config/dsn_text.hpp"

#include <errmsg.h>
#include <fmt/format.h>
#include <mysql.h>
#include <mysqld_error.h>

#include <algorithm>
#include <initializer_list>

namespace consoomer::sql::detail {

namespace {

/// The longest that every server takes. An idle session of ours is no forgotten one.
constexpr int longest_wait_timeout = 2'147'483;

// MySQL's numbers, which MariaDB's header lacks or gives another meaning.
constexpr unsigned mysql_account_locked = 3118;
constexpr unsigned mysql_needs_tls = 3159;
constexpr unsigned mysql_closed_idle_session = 4031;

bool is_one_of(unsigned error, std::initializer_list<unsigned> errors) {
    return std::ranges::find(errors, error) != errors.end();
}

bool is_client_error(unsigned error) {
    return (error >= CR_MIN_ERROR && error <= CR_MAX_ERROR) || (error >= CER_MIN_ERROR && error <= CER_MAX_ERROR);
}

bool ends_session(unsigned error) {
    return is_client_error(error) ||
           is_one_of(error, {ER_SERVER_SHUTDOWN, ER_CONNECTION_KILLED, ER_NET_READ_ERROR, ER_NET_READ_INTERRUPTED,
                             ER_NET_ERROR_ON_WRITE, ER_NET_WRITE_INTERRUPTED, mysql_closed_idle_session});
}

/// A lack of resources, an operator, a replica that may yet be promoted, or a Galera node that is not ready.
bool may_pass(unsigned error) {
    return is_one_of(error, {ER_DISK_FULL, ER_RECORD_FILE_FULL, ER_OUTOFMEMORY, ER_OUT_OF_RESOURCES, ER_GET_ERRNO,
                             ER_LOCK_TABLE_FULL, ER_TOO_MANY_CONCURRENT_TRXS, ER_USER_LIMIT_REACHED,
                             ER_QUERY_INTERRUPTED, ER_STATEMENT_TIMEOUT, ER_TABLE_DEF_CHANGED, ER_CHECKREAD,
                             ER_ERROR_DURING_COMMIT, ER_OPTION_PREVENTS_STATEMENT, ER_READ_ONLY_MODE,
                             ER_OPEN_AS_READONLY, ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION, ER_UNKNOWN_COM_ERROR});
}

std::string reason_of(const MysqlReply& reply) {
    return fmt::format("{} (error {})", reply.error == CR_OUT_OF_MEMORY ? "out of memory" : printable(reply.reason),
                       reply.error);
}

ConnectionError cannot_connect(const Options& options, const std::string& reason, ConnectStage stage, bool retryable) {
    return ConnectionError{
        fmt::format("cannot connect to {}: {}", to_string(options.database), reason), stage, {.retryable = retryable}};
}

ConnectionError refused_login(const Options& options, const MysqlReply& reply) {
    const auto failed_at = [&](ConnectStage stage, bool retryable) {
        return cannot_connect(options, reason_of(reply), stage, retryable);
    };
    if (reply.error == CR_UNKNOWN_HOST) {
        return failed_at(ConnectStage::lookup, true);
    }
    if (is_one_of(reply.error, {CR_SSL_CONNECTION_ERROR, mysql_needs_tls})) {
        // One number stands for a bad certificate and for a handshake that was cut.
        const auto says = [&reply](std::string_view words) { return consoomer::detail::dsn::has(reply.reason, words); };
        return failed_at(
            ConnectStage::tls,
            reply.error == CR_SSL_CONNECTION_ERROR &&
                std::ranges::none_of(std::array{"ertificate", "not support", "file", "key", "cipher", "PEM"}, says));
    }
    if (is_one_of(reply.error, {ER_ACCESS_DENIED_ERROR, ER_ACCESS_DENIED_NO_PASSWORD_ERROR, ER_HOST_NOT_PRIVILEGED,
                                ER_NOT_SUPPORTED_AUTH_MODE, ER_MUST_CHANGE_PASSWORD, ER_MUST_CHANGE_PASSWORD_LOGIN,
                                ER_ACCOUNT_HAS_BEEN_LOCKED, mysql_account_locked, CR_AUTH_PLUGIN_CANNOT_LOAD})) {
        return failed_at(ConnectStage::login, false);
    }
    if (is_one_of(reply.error, {ER_BAD_DB_ERROR, ER_DBACCESS_DENIED_ERROR, ER_WRONG_DB_NAME})) {
        return failed_at(ConnectStage::vhost, false);
    }
    return failed_at(is_client_error(reply.error) ? ConnectStage::tcp : ConnectStage::login, true);
}

class Mysql final : public Connection {
public:
    Mysql(const Options& options, const std::stop_token& stop) : options_{options}, session_{Log{options.logger}} {
        const auto deadline = deadline_after(options.connect_timeout);
        while_connecting(session_.log_in(options, deadline, stop), stop);
        check_mysql_version(mysql_get_server_info(session_.handle()), mysql_get_server_version(session_.handle()));
        const Result limit = while_connecting(session_.query(session_settings(), deadline, stop), stop);
        longest_statement_ = std::stoull(limit.at(0).at(0)) - 2; // the packet also holds the command's code
    }

    Result run(const std::string& sql, const Parameters& parameters, const std::stop_token& stop) override {
        const auto deadline = deadline_after(options_.query_timeout);
        for (;;) {
            throw_if_stopped(options_, stop);
            MysqlReply reply = exchange(statement_for(sql, parameters), deadline, stop);
            if (reply.error == 0) {
                in_transaction_ = reply.in_transaction;
                rows_changed_ = reply.rows_changed;
                inserted_id_ = reply.inserted_id;
                return std::move(reply.rows);
            }
            // Outside a transaction a deadlock has undone this statement alone.
            if (reply.error != ER_LOCK_DEADLOCK || in_transaction_) {
                throw_for(reply);
            }
        }
    }

    // The server must not keep rows locked for a client that the network has cut off.
    void begin(const std::stop_token& stop) override {
        run(fmt::format("START TRANSACTION; SET wait_timeout = {}", std::max<std::int64_t>(query_seconds(), 5)), {},
            stop);
    }

    void commit(const std::stop_token& stop) override {
        run(fmt::format("COMMIT; SET wait_timeout = {}", longest_wait_timeout), {}, stop);
    }

    [[nodiscard]] std::size_t rows_changed() const override { return rows_changed_; }
    [[nodiscard]] std::int64_t inserted_id() const override { return inserted_id_; }

    // A server speaks unasked only to say goodbye.
    [[nodiscard]] bool reusable() const override {
        return in_step_ && !in_transaction_ &&
               never_signalled_.wait(Clock::now(), session_.socket()) != Wakeup::Cause::socket;
    }

    // The server has no way to announce a row.
    void watch(const std::stop_token& /*stop*/) override {}

    bool wait(const Wakeup& wakeup, Clock::time_point deadline, const std::stop_token& /*stop*/) override {
        if (wakeup.wait(deadline, session_.socket()) == Wakeup::Cause::socket) {
            throw_lost("the server closed it");
        }
        return false;
    }

private:
    [[nodiscard]] std::int64_t query_seconds() const {
        return std::chrono::ceil<std::chrono::seconds>(
                   std::min<Duration>(options_.query_timeout, std::chrono::hours{24}))
            .count();
    }

    // Whatever the server's defaults are: it must never cut a value short in silence, it takes no gap locks, which
    // would hold senders up, and it ends a wait for a lock when we do, since it does not notice that a client has gone.
    [[nodiscard]] std::string session_settings() const {
        return fmt::format("SET NAMES utf8mb4; SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',"
                           " autocommit = 1, completion_type = 0, sql_safe_updates = 0, sql_auto_is_null = 0,"
                           " time_zone = '+00:00', wait_timeout = {0}, innodb_lock_wait_timeout = {1},"
                           " lock_wait_timeout = {1}; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;"
                           " SELECT @@max_allowed_packet",
                           longest_wait_timeout, query_seconds());
    }

    Result while_connecting(std::optional<MysqlReply> reply, const std::stop_token& stop) const {
        if (!reply) {
            throw_if_stopped(options_, stop);
            throw cannot_connect(options_,
                                 fmt::format("no answer within connect_timeout ({} s)",
                                             std::chrono::duration<double>{options_.connect_timeout}.count()),
                                 ConnectStage::tcp, true);
        }
        if (reply->error != 0) {
            throw refused_login(options_, *reply);
        }
        return std::move(reply->rows);
    }

    // The server answers a longer statement by closing the connection, which would look like an outage.
    [[nodiscard]] std::string statement_for(const std::string& sql, const Parameters& parameters) {
        if (!in_step_) {
            throw_lost("an earlier statement failed");
        }
        std::string statement = with_literals(session_.handle(), sql, parameters);
        if (statement.size() > longest_statement_) {
            throw InvalidArgument{fmt::format("a row for table {} takes {} bytes, and {} accepts {}; raise the "
                                              "server's max_allowed_packet",
                                              in_quotes(options_.table_name), statement.size(),
                                              to_string(options_.database), longest_statement_)};
        }
        return statement;
    }

    MysqlReply exchange(std::string statement, Clock::time_point deadline, const std::stop_token& stop) {
        in_step_ = false;
        std::optional<MysqlReply> reply = session_.query(std::move(statement), deadline, stop);
        if (!reply && stop.stop_requested()) {
            throw Cancelled{"stopped while waiting for " + to_string(options_.database), {.may_have_arrived = true}};
        }
        if (!reply) {
            throw Timeout{no_answer(), {.retryable = true, .may_have_arrived = true}};
        }
        in_step_ = true;
        return std::move(*reply);
    }

    [[nodiscard]] std::string no_answer() const {
        return fmt::format("{} did not answer for table {} within query_timeout ({} s)", to_string(options_.database),
                           in_quotes(options_.table_name),
                           std::chrono::duration<double>{options_.query_timeout}.count());
    }

    [[noreturn]] void throw_lost(const std::string& reason) {
        in_step_ = false;
        throw ConnectionError{fmt::format("lost the connection to {}: {}", to_string(options_.database), reason),
                              ConnectStage::established,
                              {.retryable = true, .may_have_arrived = true}};
    }

    [[noreturn]] void throw_for(const MysqlReply& reply) {
        if (ends_session(reply.error)) {
            throw_lost(reason_of(reply));
        }
        if (reply.error == ER_NO_SUCH_TABLE) {
            throw MissingTable{options_, printable(reply.reason)};
        }
        if (reply.error == ER_LOCK_WAIT_TIMEOUT) {
            throw Timeout{no_answer() + ": " + reason_of(reply)};
        }
        std::string text = fmt::format("{} refused a statement on table {}: {}", to_string(options_.database),
                                       in_quotes(options_.table_name), reason_of(reply));
        if (reply.error == ER_LOCK_DEADLOCK) {
            in_transaction_ = false;
            throw Deadlock{text};
        }
        if (reply.error == ER_TRUNCATED_WRONG_VALUE_FOR_FIELD) {
            text +=
                "; if the table cannot hold these characters, run ALTER TABLE with CONVERT TO CHARACTER SET utf8mb4";
        }
        const bool transient = may_pass(reply.error);
        in_step_ = !transient; // a new connection may reach a better server
        throw DatabaseError{text, {.retryable = transient, .may_have_arrived = reply.error == ER_ERROR_DURING_COMMIT}};
    }

    const Options& options_;
    Wakeup never_signalled_;
    MysqlSession session_;
    std::size_t longest_statement_ = 0;
    std::size_t rows_changed_ = 0;
    std::int64_t inserted_id_ = 0;
    /// Every statement sent has been answered.
    bool in_step_ = true;
    bool in_transaction_ = false;
};

} // namespace

void check_mysql_version(std::string_view name, std::uint64_t version) {
    const std::uint64_t first_with_skip_locked = consoomer::detail::dsn::has(name, "MariaDB") ? 100'600 : 80'001;
    if (version < first_with_skip_locked) {
        throw DatabaseError{fmt::format("the server's version is {}, and the SQL transport needs MySQL 8 or MariaDB "
                                        "10.6, or later; upgrade the server",
                                        printable(name))};
    }
}

std::unique_ptr<Connection> connect_mysql(const Options& options, const std::stop_token& stop) {
    throw_if_stopped(options, stop);
    return std::make_unique<Mysql>(options, stop);
}

} // namespace consoomer::sql::detail
