#pragma once

#include "sql/dialects/dialect.hpp"
#include "sql/drivers/connection.hpp"
#include "sql/queue/codec.hpp"
#include "support/catch.hpp"
#include "support/mysql.hpp"
#include "support/postgres.hpp"
#include "support/wait.hpp"

#include <consoomer/sql/sql.hpp>

#include <fmt/format.h>

#include <string>
#include <vector>

namespace consoomer::testing {

/// A table that does not exist yet, and plain SQL to go behind the transport's back.
class TestTable {
public:
    /// `database` is "postgresql", "mysql" or "sqlite".
    explicit TestTable(const std::string& database)
        : dsn_{database == "sqlite"  ? "sqlite://" + folder_.file("messages.db") + "?table_name=" + unique_table()
               : database == "mysql" ? mysql_dsn()
                                     : postgres_dsn()} {}
    explicit TestTable(const Postgres& server) : dsn_{server.url() + "?table_name=" + unique_table()} {}
    explicit TestTable(const Mysql& server) : dsn_{server.url() + "?table_name=" + unique_table()} {}

    [[nodiscard]] std::string dsn(const std::string& query = {}) const { return dsn_ + '&' + query; }
    /// The server's port, and the DSN with another in its place, such as a `Relay`'s.
    [[nodiscard]] std::uint16_t port() const { return static_cast<std::uint16_t>(std::stoi(options_.database.port)); }
    [[nodiscard]] std::string dsn_at(std::uint16_t other_port, const std::string& query = {}) const {
        const std::string own = ':' + options_.database.port + '/';
        return dsn(query).replace(dsn_.find(own), own.size(), fmt::format(":{}/", other_port));
    }
    [[nodiscard]] const std::string& name() const { return options_.table_name; }
    [[nodiscard]] const TempDir& folder() const { return folder_; }

    /// `$T` stands for the table. One string a row, with '|' between the columns.
    std::vector<std::string> sql(std::string statement, const std::vector<std::string>& values = {}) const {
        if (const std::size_t at = statement.find("$T"); at != std::string::npos) {
            statement.replace(at, 2, sql::detail::table_identifier(options_));
        }
        std::vector<std::string> rows;
        for (const auto& cells : connect()->run(statement, values, {})) {
            std::string& row = rows.emplace_back();
            for (const std::string& cell : cells) {
                row += &cell == cells.data() ? cell : '|' + cell;
            }
        }
        return rows;
    }

    [[nodiscard]] std::unique_ptr<sql::detail::Connection> connect() const {
        return sql::detail::connect(options_, sql::detail::IfMissing::create, {});
    }

    [[nodiscard]] int count(const std::string& condition = "1 = 1") const {
        return std::stoi(sql("SELECT count(*) FROM $T WHERE " + condition).at(0));
    }

    /// Adds old rows to a queue, with the bodies 1 to `rows`.
    void fill(int rows, const std::string& headers, const std::string& queue = "default") const {
        sql::Transport{dsn()}.setup();
        if (options_.database.driver == sql::Driver::mysql) {
            fill_on_mysql(rows, headers, queue);
            return;
        }
        sql(fmt::format("WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"
                        " INSERT INTO $T (body, headers, queue_name, created_at, available_at)"
                        " SELECT n, $1, $2, '2020-01-02 03:04:05', '2020-01-02 03:04:05' FROM numbers",
                        rows),
            {headers, queue});
    }

private:
    // INSERT with SELECT would leave gaps in the ids, and a recursion ends at 1000 rows.
    void fill_on_mysql(int rows, const std::string& headers, const std::string& queue) const {
        const auto connection = connect();
        connection->run("SET @h = $1, @q = $2, @t = '2020-01-02 03:04:05'", {headers, queue}, {});
        for (int body = 1; body <= rows;) {
            std::string insert = "INSERT INTO " + sql::detail::table_identifier(options_) +
                                 " (body, headers, queue_name, created_at, available_at) VALUES ";
            for (const int last = std::min(rows, body + 9999); body <= last; ++body) {
                insert += '(' + std::to_string(body) + (body < last ? ",@h,@q,@t,@t)," : ",@h,@q,@t,@t)");
            }
            connection->run(insert, {}, {});
        }
    }

    TempDir folder_;
    std::string dsn_;
    sql::Options options_ = sql::parse_dsn(dsn_);
};

#define ON_EACH_DATABASE(table) ON_DATABASES(table, EACH_DATABASE)
#define ON_EACH_SERVER(table) ON_DATABASES(table, EACH_SERVER)
#define ON_DATABASES(table, ...)                                                                                       \
    const std::string database = GENERATE(as<std::string>{}, __VA_ARGS__);                                             \
    CAPTURE(database);                                                                                                 \
    const TestTable table(database)

/// The next message; throws if there is none.
inline Envelope next_message(sql::Transport& transport) {
    return transport.get(patience).at(0);
}

inline std::vector<Envelope> next_messages(sql::Transport& transport, std::size_t count) {
    std::vector<Envelope> all;
    while (all.size() < count) {
        const auto batch = transport.get(patience);
        REQUIRE_FALSE(batch.empty());
        all.insert(all.end(), batch.begin(), batch.end());
    }
    return all;
}

/// What `call` throws.
template <class Expected, class Call>
Expected thrown_by(Call call) {
    try {
        call();
    } catch (const Expected& error) {
        return error;
    }
    throw std::logic_error{"nothing was thrown"};
}

} // namespace consoomer::testing
