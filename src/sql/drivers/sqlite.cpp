#include "connection.hpp"

#include "platform/path.hpp"

#include <consoomer/retry_policy.hpp>

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

namespace consoomer::sql::detail {

namespace {

using namespace std::chrono_literals;

/// SQLite announces nothing, but can say in microseconds whether anybody has written.
constexpr Duration change_check_interval = 200ms;

void check_path(const Options& options, IfMissing if_missing) {
    namespace fs = std::filesystem;
    using consoomer::detail::platform::to_text;
    const fs::path path = consoomer::detail::platform::to_path(options.database.name);
    std::error_code unknown;
    if (fs::exists(path, unknown) || unknown) {
        return;
    }
    if (path.has_root_directory() && !path.has_root_name() && fs::is_regular_file(path.relative_path(), unknown)) {
        throw InvalidArgument{fmt::format("there is no file {}, but there is {}, which Doctrine would open; write "
                                          "sqlite:///./ before a relative path",
                                          in_quotes(to_text(path)), in_quotes(to_text(path.relative_path())))};
    }
    if (path.has_parent_path() && !fs::is_directory(path.parent_path(), unknown)) {
        throw ConnectionError{fmt::format("cannot open {}: there is no directory {}", to_string(options.database),
                                          in_quotes(to_text(path.parent_path()))),
                              ConnectStage::vhost,
                              {}};
    }
    if (if_missing == IfMissing::fail) {
        throw MissingTable{options, "there is no such file"};
    }
}

class Sqlite final : public Connection {
public:
    Sqlite(const Options& options, IfMissing if_missing) : options_{options} {
        check_sqlite_version(sqlite3_libversion_number());
        check_path(options, if_missing);
        const bool create = if_missing == IfMissing::create;
        sqlite3* opened = nullptr;
        const int code = sqlite3_open_v2(options.database.name.c_str(), &opened,
                                         SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0), nullptr);
        database_.reset(opened);
        if (code != SQLITE_OK) {
            const bool passing = code == SQLITE_NOMEM || lacks_descriptors(code);
            throw ConnectionError{fmt::format("cannot open {}: {}; {}", to_string(options.database),
                                              sqlite3_errmsg(opened),
                                              passing ? "the process is short of memory or file descriptors"
                                                      : "check the path and its permissions"),
                                  ConnectStage::vhost,
                                  {.retryable = passing}};
        }
        // Without it, a commit on macOS stays in the drive's cache. It reads nothing, so it cannot be busy.
        sqlite3_exec(opened, "PRAGMA fullfsync = ON", nullptr, nullptr, nullptr);
        sqlite3_progress_handler(
            opened, 10'000, [](void* self) { return static_cast<Sqlite*>(self)->must_end() ? 1 : 0; }, this);
    }

    Result run(const std::string& sql, const Parameters& parameters, const std::stop_token& stop) override {
        const bool writes = sql.starts_with("INSERT") || sql.starts_with("UPDATE") || sql.starts_with("DELETE");
        if (!writes || sqlite3_get_autocommit(database_.get()) == 0) {
            return run_when_free(sql, parameters, stop);
        }
        begin(stop); // on its own, it would take the weaker lock
        try {
            Result result = run_when_free(sql, parameters, stop);
            run_when_free("COMMIT", {}, {});
            return result;
        } catch (...) {
            sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
            throw;
        }
    }

    // Symfony's worker reads and then writes in one transaction, and gives up if it could read while we were writing.
    // So it must wait for us before it reads, which it would not after BEGIN IMMEDIATE, nor in a file in WAL mode.
    void begin(const std::stop_token& stop) override { run_when_free("BEGIN EXCLUSIVE", {}, stop); }

    [[nodiscard]] std::size_t rows_changed() const override {
        return static_cast<std::size_t>(sqlite3_changes(database_.get()));
    }

    [[nodiscard]] bool reusable() const override { return sqlite3_get_autocommit(database_.get()) != 0; }

    void watch(const std::stop_token& stop) override { changed(stop); }

    bool wait(const Wakeup& wakeup, Clock::time_point deadline, const std::stop_token& stop) override {
        wakeup.wait(std::min(deadline, next_check_));
        return Clock::now() >= next_check_ && changed(stop);
    }

private:
    // No busy handler, which SQLite skips at times. We only ever wait at a point where the statement can be repeated:
    // outside a transaction, at BEGIN, or at COMMIT.
    Result run_when_free(const std::string& sql, const Parameters& parameters, const std::stop_token& stop) {
        throw_if_stopped(options_, stop);
        deadline_ = deadline_after(options_.query_timeout);
        stop_ = stop;
        for (;;) {
            Result result;
            const int code = attempt(sql, parameters, result);
            if (code == SQLITE_DONE) {
                return result;
            }
            if (code != SQLITE_BUSY || must_end()) {
                throw_for(code);
            }
            std::this_thread::sleep_for(1ms + (10ms * consoomer::detail::random_fraction()));
        }
    }

    bool changed(const std::stop_token& stop) {
        next_check_ = deadline_after(change_check_interval);
        const Result version = run("PRAGMA data_version", {}, stop);
        return std::exchange(version_, version) != version;
    }

    [[nodiscard]] bool must_end() const { return stop_.stop_requested() || Clock::now() >= deadline_; }

    [[nodiscard]] bool lacks_descriptors(int code) const {
        const int cause = code == SQLITE_CANTOPEN ? sqlite3_system_errno(database_.get()) : 0;
        return cause == EMFILE || cause == ENFILE;
    }

    int attempt(const std::string& sql, const Parameters& parameters, Result& result) {
        sqlite3_stmt* statement = nullptr;
        int code = sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &statement, nullptr);
        const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> finalizer{statement, sqlite3_finalize};
        for (std::size_t i = 0; code == SQLITE_OK && i < parameters.size(); ++i) {
            const std::string& value = parameters[i];
            const int index = sqlite3_bind_parameter_index(statement, fmt::format("${}", i + 1).c_str());
            code = sqlite3_bind_text64(statement, index, value.data(), value.size(), SQLITE_STATIC, SQLITE_UTF8);
        }
        if (code != SQLITE_OK) {
            return code;
        }
        while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
            Cells& cells = result.emplace_back();
            for (int column = 0; column < sqlite3_column_count(statement); ++column) {
                const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
                cells.emplace_back(bytes, bytes + sqlite3_column_bytes(statement, column));
            }
        }
        return code;
    }

    [[noreturn]] void throw_for(int code) const {
        const std::string reason = printable(sqlite3_errmsg(database_.get()));
        const std::string where = to_string(options_.database);
        if (code == SQLITE_BUSY || code == SQLITE_INTERRUPT) {
            throw_if_stopped(options_, stop_);
            throw Timeout{fmt::format("{} did not answer for table {} within query_timeout ({} s): {}", where,
                                      in_quotes(options_.table_name),
                                      std::chrono::duration<double>{options_.query_timeout}.count(), reason)};
        }
        if (reason.starts_with("no such table")) {
            throw MissingTable{options_, reason};
        }
        const bool transient = code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_NOMEM ||
                               code == SQLITE_PROTOCOL || code == SQLITE_LOCKED || lacks_descriptors(code);
        throw DatabaseError{
            fmt::format("{} refused a statement on table {}: {}", where, in_quotes(options_.table_name), reason),
            {.retryable = transient, .may_have_arrived = code == SQLITE_IOERR}};
    }

    const Options& options_;
    Clock::time_point deadline_;
    std::stop_token stop_;
    Result version_;
    Clock::time_point next_check_ = Clock::time_point::max();
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close};
};

} // namespace

void check_sqlite_version(int version) {
    constexpr int first_with_returning = 3'035'000;
    if (version < first_with_returning) {
        throw DatabaseError{fmt::format("this program runs with SQLite {}.{}.{}, and the SQL transport needs 3.35 or "
                                        "later; upgrade the SQLite library",
                                        version / 1'000'000, version / 1000 % 1000, version % 1000)};
    }
}

std::unique_ptr<Connection> connect_sqlite(const Options& options, IfMissing if_missing, const std::stop_token& stop) {
    throw_if_stopped(options, stop);
    return std::make_unique<Sqlite>(options, if_missing);
}

} // namespace consoomer::sql::detail
