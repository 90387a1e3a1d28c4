#pragma once

#include <consoomer/sql/connection_ref.hpp>
#include <consoomer/sql/options.hpp>

#ifndef CONSOOMER_TEST_WITHOUT_POSTGRESQL
#include <libpq-fe.h>
#endif
#include <sqlite3.h>
#ifdef CONSOOMER_WITH_MYSQL
#include <mysql.h>
#endif

#include <memory>
#include <stdexcept>
#include <string>

namespace consoomer::testing {

/// An application's own connection, on the database's client library. On a server it speaks Latin-1, so that text
/// which depends on the character set is found out.
class AppConnection {
public:
    explicit AppConnection(const std::string& dsn) {
        const sql::Database database = sql::parse_dsn(dsn).database;
        if (database.driver == sql::Driver::sqlite) {
            sqlite3* opened = nullptr;
            sqlite3_open(database.name.c_str(), &opened);
            sqlite_.reset(opened);
            sqlite3_busy_timeout(opened, 30'000);
        } else if (database.driver == sql::Driver::postgresql) {
#ifndef CONSOOMER_TEST_WITHOUT_POSTGRESQL
            postgres_.reset(PQconnectdb((dsn.substr(0, dsn.find('?')) + "?client_encoding=LATIN1").c_str()), PQfinish);
#endif
        } else {
#ifdef CONSOOMER_WITH_MYSQL
            mysql_.reset(mysql_init(nullptr));
            mysql_options(mysql_.get(), MYSQL_SET_CHARSET_NAME, "latin1");
            mysql_real_connect(mysql_.get(), database.host.c_str(), database.user.c_str(), database.password.c_str(),
                               database.name.c_str(), static_cast<unsigned>(std::stoi(database.port)), nullptr,
                               CLIENT_FOUND_ROWS);
#endif
        }
    }

    [[nodiscard]] sql::ConnectionRef ref() const {
#ifdef CONSOOMER_WITH_MYSQL
        if (mysql_) {
            return mysql_.get();
        }
#endif
        return sqlite_ ? sql::ConnectionRef{sqlite_.get()} : sql::ConnectionRef{postgres_.get()};
    }
    [[nodiscard]] sqlite3* sqlite() const { return sqlite_.get(); }

    /// Throws if it fails.
    void run(const std::string& statement) const {
        bool done = false;
        if (sqlite_) {
            done = sqlite3_exec(sqlite_.get(), statement.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK;
        } else if (postgres_) {
#ifndef CONSOOMER_TEST_WITHOUT_POSTGRESQL
            const std::unique_ptr<PGresult, void (*)(PGresult*)> reply{PQexec(postgres_.get(), statement.c_str()),
                                                                       PQclear};
            done = PQresultStatus(reply.get()) == PGRES_COMMAND_OK;
#endif
        } else {
#ifdef CONSOOMER_WITH_MYSQL
            done = mysql_query(mysql_.get(), statement.c_str()) == 0;
#endif
        }
        if (!done) {
            throw std::runtime_error{"the database refused " + statement};
        }
    }
    void begin() const { run(sqlite_ ? "BEGIN IMMEDIATE" : "BEGIN"); }

private:
    std::shared_ptr<pg_conn> postgres_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> sqlite_{nullptr, sqlite3_close};
#ifdef CONSOOMER_WITH_MYSQL
    std::unique_ptr<MYSQL, decltype(&mysql_close)> mysql_{nullptr, mysql_close};
#endif
};

} // namespace consoomer::testing
