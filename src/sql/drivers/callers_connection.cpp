#include "callers_connection.hpp"

#include "sql/config/dsn.hpp"
#ifdef CONSOOMER_WITH_POSTGRESQL
#include "postgres_login.hpp"
#endif

#include <fmt/format.h>
#include <sqlite3.h>
#ifdef CONSOOMER_WITH_MYSQL
#include <errmsg.h>
#include <mysql.h>
#include <mysqld_error.h>
#endif

#include <algorithm>

namespace consoomer::sql {

namespace {

using detail::Parameters;

/// What a client library said. `CallersConnection` adds the table, and what to do.
struct RefusedInsert {
    std::string reason{};
    /// Whether the whole transaction may succeed if it is run again.
    bool transient = false;
    bool table_missing = false;
};

template <class Handle>
Handle* not_null(Handle* connection) {
    if (connection == nullptr) {
        throw InvalidArgument{"the database connection is null; pass the one on which the transaction is open"};
    }
    return connection;
}

#ifdef CONSOOMER_WITH_POSTGRESQL

std::int64_t insert_with_libpq(PGconn* connection, const std::string& sql, const Parameters& parameters) {
    std::vector<const char*> values;
    for (const std::string& value : parameters) {
        values.push_back(value.c_str());
    }
    const std::unique_ptr<PGresult, void (*)(PGresult*)> reply{PQexecParams(connection, sql.c_str(),
                                                                            static_cast<int>(values.size()), nullptr,
                                                                            values.data(), nullptr, nullptr, 0),
                                                               PQclear};
    if (PQresultStatus(reply.get()) == PGRES_COMMAND_OK) {
        return std::stoll(PQcmdTuples(reply.get()));
    }
    const char* const code = PQresultErrorField(reply.get(), PG_DIAG_SQLSTATE);
    const char* const words = PQresultErrorField(reply.get(), PG_DIAG_MESSAGE_PRIMARY);
    if (code == nullptr || words == nullptr) {
        throw RefusedInsert{detail::last_error(connection), PQstatus(connection) != CONNECTION_OK};
    }
    throw RefusedInsert{fmt::format("{} (SQLSTATE {})", words, code), detail::is_transient_sqlstate(code),
                        std::string_view{code} == "42P01"};
}

#endif

std::int64_t insert_with_sqlite(sqlite3* connection, const std::string& sql, const Parameters& parameters) {
    const sqlite3_int64 callers_row = sqlite3_last_insert_rowid(connection);
    sqlite3_stmt* statement = nullptr;
    int code = sqlite3_prepare_v2(connection, sql.c_str(), -1, &statement, nullptr);
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> finalizer{statement, sqlite3_finalize};
    for (std::size_t i = 0; code == SQLITE_OK && i < parameters.size(); ++i) {
        code = sqlite3_bind_text64(statement, static_cast<int>(i + 1), parameters[i].data(), parameters[i].size(),
                                   SQLITE_STATIC, SQLITE_UTF8);
    }
    if (code == SQLITE_OK) {
        code = sqlite3_step(statement);
    }
    if (code != SQLITE_DONE) {
        const std::string reason = sqlite3_errmsg(connection);
        const int kind = code & 0xFF; // the caller may have turned extended codes on
        throw RefusedInsert{kind == SQLITE_BUSY ? reason + "; use BEGIN IMMEDIATE and sqlite3_busy_timeout()" : reason,
                            kind == SQLITE_BUSY || kind == SQLITE_LOCKED || kind == SQLITE_FULL || kind == SQLITE_IOERR,
                            reason.starts_with("no such table")};
    }
    sqlite3_set_last_insert_rowid(connection, callers_row);
    return sqlite3_changes(connection);
}

#ifdef CONSOOMER_WITH_MYSQL

RefusedInsert refusal_by_mysql(unsigned code, const char* words) {
    return {fmt::format("{} (error {})", words, code),
            code == ER_LOCK_DEADLOCK || code == ER_LOCK_WAIT_TIMEOUT || code == ER_SERVER_SHUTDOWN ||
                code == CR_SERVER_GONE_ERROR || code == CR_SERVER_LOST,
            code == ER_NO_SUCH_TABLE};
}

/// The server answers a larger packet by closing the connection, which ends the transaction and looks like an outage.
void check_packet_size(MYSQL* connection, const Parameters& parameters) {
    constexpr std::size_t worth_asking = std::size_t{1} << 20U;
    std::size_t size = 128; // the packet's own fields
    for (const std::string& value : parameters) {
        size += value.size();
    }
    if (size < worth_asking) {
        return;
    }
    const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> result{
        mysql_query(connection, "SELECT @@max_allowed_packet") == 0 ? mysql_store_result(connection) : nullptr,
        mysql_free_result};
    const char* const* row = result ? mysql_fetch_row(result.get()) : nullptr;
    if (row == nullptr) {
        throw refusal_by_mysql(mysql_errno(connection), mysql_error(connection));
    }
    if (size > std::stoull(row[0])) {
        throw InvalidArgument{fmt::format("the message's row takes {} bytes, and the database accepts {}; raise the "
                                          "server's max_allowed_packet",
                                          size, row[0])};
    }
}

std::int64_t insert_with_mysql(MYSQL* connection, const std::string& sql, const Parameters& parameters) {
    check_packet_size(connection, parameters);
    const std::unique_ptr<MYSQL_STMT, decltype(&mysql_stmt_close)> statement{mysql_stmt_init(connection),
                                                                             mysql_stmt_close};
    if (!statement) {
        throw refusal_by_mysql(mysql_errno(connection), mysql_error(connection));
    }
    std::vector<MYSQL_BIND> values(parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        values[i].buffer_type = MYSQL_TYPE_STRING;
        values[i].buffer = const_cast<char*>(parameters[i].data());
        values[i].buffer_length = parameters[i].size();
    }
    if (mysql_stmt_prepare(statement.get(), sql.data(), sql.size()) != 0 ||
        mysql_stmt_bind_param(statement.get(), values.data()) != 0 || mysql_stmt_execute(statement.get()) != 0) {
        throw refusal_by_mysql(mysql_stmt_errno(statement.get()), mysql_stmt_error(statement.get()));
    }
    return static_cast<std::int64_t>(mysql_stmt_affected_rows(statement.get()));
}

#endif

std::string with_question_marks(std::string_view sql) {
    std::string result;
    for (std::size_t mark = sql.find('$'); mark != std::string_view::npos; mark = sql.find('$')) {
        result.append(sql.substr(0, mark)).push_back('?');
        sql.remove_prefix(std::min(sql.find_first_not_of("0123456789", mark + 1), sql.size()));
    }
    return result.append(sql);
}

} // namespace

#ifdef CONSOOMER_WITH_POSTGRESQL
ConnectionRef::ConnectionRef(pg_conn* connection)
    : run_{std::bind_front(insert_with_libpq, not_null(connection))}, driver_{Driver::postgresql},
      commits_each_statement_{[connection] { return PQtransactionStatus(connection) == PQTRANS_IDLE; }} {}
#else
ConnectionRef::ConnectionRef(pg_conn* /*connection*/) {
    detail::require_postgres_driver();
}
#endif

ConnectionRef::ConnectionRef(sqlite3* connection)
    : run_{std::bind_front(insert_with_sqlite, not_null(connection))}, driver_{Driver::sqlite},
      commits_each_statement_{[connection] { return sqlite3_get_autocommit(connection) != 0; }} {}

#ifdef CONSOOMER_WITH_MYSQL
ConnectionRef::ConnectionRef(st_mysql* connection)
    : run_{std::bind_front(insert_with_mysql, not_null(connection))}, driver_{Driver::mysql},
      commits_each_statement_{[connection] {
          unsigned status = 0;
          mariadb_get_infov(connection, MARIADB_CONNECTION_SERVER_STATUS, &status);
          return (status & SERVER_STATUS_AUTOCOMMIT) != 0 && (status & SERVER_STATUS_IN_TRANS) == 0;
      }} {}
#else
ConnectionRef::ConnectionRef(st_mysql* /*connection*/) {
    throw InvalidArgument{"this consoomer was built without MySQL; configure it with -DCONSOOMER_WITH_MYSQL=ON"};
}
#endif

namespace detail {

CallersConnection::CallersConnection(const ConnectionRef& connection, const Options& options)
    : connection_{connection}, options_{options} {
    if (connection.driver_ && *connection.driver_ != options.database.driver) {
        throw InvalidArgument{fmt::format("table {} is in {}, but the connection is to another kind of database",
                                          in_quotes(options.table_name), to_string(options.database))};
    }
}

bool CallersConnection::commits_each_statement() const {
    return connection_.commits_each_statement_ && connection_.commits_each_statement_();
}

std::int64_t CallersConnection::insert(const std::string& sql, const Parameters& parameters) const {
    try {
        return connection_.run_(options_.database.driver == Driver::postgresql ? sql : with_question_marks(sql),
                                parameters);
    } catch (const RefusedInsert& refused) {
        throw DatabaseError{fmt::format("the insert into table {} failed: {}; {}", in_quotes(options_.table_name),
                                        printable(refused.reason),
                                        refused.table_missing
                                            ? "create it with setup(), or 'consoomer setup DATABASE --outbox --inbox'"
                                            : "roll the transaction back"),
                            {.retryable = refused.transient}};
    }
}

} // namespace detail

} // namespace consoomer::sql
