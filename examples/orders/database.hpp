#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>

namespace orders {

/// The service's own connection, for one thread at a time. consoomer needs only `handle()`.
class Database {
public:
    explicit Database(const std::string& path) {
        sqlite3* opened = nullptr;
        const int code = sqlite3_open(path.c_str(), &opened);
        connection_.reset(opened);
        check(code == SQLITE_OK);
        sqlite3_busy_timeout(opened, 30'000); // the relay writes to the file too
    }

    [[nodiscard]] sqlite3* handle() const { return connection_.get(); }

    /// Returns the first column of the first row, or 0.
    std::int64_t run(const char* sql, std::initializer_list<std::int64_t> values = {}) {
        sqlite3_stmt* statement = nullptr;
        check(sqlite3_prepare_v2(handle(), sql, -1, &statement, nullptr) == SQLITE_OK);
        const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> finalizer{statement, sqlite3_finalize};
        for (int index = 0; const std::int64_t value : values) {
            sqlite3_bind_int64(statement, ++index, value);
        }
        const int code = sqlite3_step(statement);
        check(code == SQLITE_ROW || code == SQLITE_DONE);
        return code == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    }

    /// Commits what `work` does, or rolls it back if that throws.
    template <class Work>
    void transaction(Work work) {
        run("BEGIN IMMEDIATE");
        try {
            work();
            run("COMMIT");
        } catch (...) {
            sqlite3_exec(handle(), "ROLLBACK", nullptr, nullptr, nullptr);
            throw;
        }
    }

private:
    void check(bool succeeded) const {
        if (!succeeded) {
            throw std::runtime_error{sqlite3_errmsg(handle())};
        }
    }

    std::unique_ptr<sqlite3, decltype(&sqlite3_close)> connection_{nullptr, sqlite3_close};
};

} // namespace orders
