#include "connection.hpp"
#include "platform/network.hpp"
#include "postgres_login.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace consoomer::sql::detail {

namespace {

using Reply = std::unique_ptr<PGresult, void (*)(PGresult*)>;

constexpr ErrorTraits outcome_unknown{.retryable = true, .may_have_arrived = true};

Result cells_of(const PGresult* reply) {
    Result result;
    for (int row = 0; row < PQntuples(reply); ++row) {
        Cells& cells = result.emplace_back();
        for (int column = 0; column < PQnfields(reply); ++column) {
            cells.emplace_back(PQgetvalue(reply, row, column));
        }
    }
    return result;
}

class Postgres final : public Connection {
public:
    Postgres(const Options& options, const std::stop_token& stop) : options_{options}, session_{log_in(options, stop)} {
        PQsetnonblocking(session(), 1);
        PQsetNoticeProcessor(session(), [](void*, const char*) {}, nullptr); // libpq would print them
    }

    ~Postgres() override {
        if (!in_step_) {
            cancel_statement();
            // So that the goodbye cannot wait behind unsent bytes.
            consoomer::detail::platform::shut_down_socket(PQsocket(session()));
        }
    }

    Result run(const std::string& sql, const Parameters& parameters, const std::stop_token& stop) override {
        throw_if_stopped(options_, stop);
        const auto deadline = deadline_after(options_.query_timeout);
        const std::stop_callback on_stop{stop, [this] { stopped_.signal(); }};
        in_step_ = false;
        submit(sql, parameters);
        while (flush()) {
            read_some(Wakeup::Until::readable_or_writable, deadline, stop);
        }
        Result result;
        Reply failure{nullptr, PQclear};
        while (Reply reply = next_reply(deadline, stop)) {
            if (PQresultStatus(reply.get()) != PGRES_FATAL_ERROR) {
                result = cells_of(reply.get());
                rows_changed_ = std::strtoull(PQcmdTuples(reply.get()), nullptr, 10);
            } else if (!failure) {
                failure = std::move(reply);
            }
        }
        in_step_ = true;
        if (failure) {
            throw_for(failure.get());
        }
        collect_notifications();
        return result;
    }

    // The server must not keep rows locked for a client that the network has cut off.
    void begin(const std::stop_token& stop) override {
        const auto limit = std::chrono::ceil<std::chrono::milliseconds>(
            std::clamp<Duration>(options_.query_timeout, std::chrono::seconds{5}, std::chrono::hours{24}));
        run(fmt::format("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {}",
                        limit.count()),
            {}, stop);
    }

    [[nodiscard]] std::size_t rows_changed() const override { return rows_changed_; }

    // A server speaks unasked only to say goodbye.
    [[nodiscard]] bool reusable() const override {
        return in_step_ && PQtransactionStatus(session()) == PQTRANS_IDLE &&
               stopped_.wait(Clock::now(), PQsocket(session())) != Wakeup::Cause::socket;
    }

    void watch(const std::stop_token& stop) override {
        if (options_.use_notify) {
            run("LISTEN " + enclose(options_.table_name), {}, stop);
        }
    }

    bool wait(const Wakeup& wakeup, Clock::time_point deadline, const std::stop_token& /*stop*/) override {
        if (!notified_ && wakeup.wait(deadline, PQsocket(session())) == Wakeup::Cause::socket) {
            consume_input();
            collect_notifications();
        }
        return std::exchange(notified_, false);
    }

private:
    [[nodiscard]] PGconn* session() const { return session_.get(); }

    // A server that waits for a lock does not notice that its client has gone. Each abandoned statement would keep a
    // connection, and take effect once the lock is free. PQcancel blocks, so nobody waits for it.
    void cancel_statement() const noexcept {
        if (PQtransactionStatus(session()) != PQTRANS_ACTIVE) {
            return;
        }
        try {
            start_thread("consoomer-sql", Log{options_.logger},
                         [request = std::shared_ptr<PGcancel>{PQgetCancel(session()), PQfreeCancel}] {
                             std::array<char, 256> ignored{};
                             PQcancel(request.get(), ignored.data(), static_cast<int>(ignored.size()));
                         })
                .detach();
        } catch (const std::exception&) { // with no thread to spare, the statement runs on
        }
    }

    void submit(const std::string& sql, const Parameters& parameters) {
        std::vector<const char*> values;
        for (const std::string& value : parameters) {
            values.push_back(value.c_str());
        }
        // Only the simple form takes several statements.
        const int accepted = values.empty() ? PQsendQuery(session(), sql.c_str())
                                            : PQsendQueryParams(session(), sql.c_str(), static_cast<int>(values.size()),
                                                                nullptr, values.data(), nullptr, nullptr, 0);
        if (accepted == 0) {
            throw_lost();
        }
    }

    /// True while there is more to write.
    bool flush() {
        const int state = PQflush(session());
        if (state < 0) {
            throw_lost();
        }
        return state > 0;
    }

    Reply next_reply(Clock::time_point deadline, const std::stop_token& stop) {
        while (PQisBusy(session()) != 0) {
            read_some(Wakeup::Until::readable, deadline, stop);
        }
        return {PQgetResult(session()), PQclear};
    }

    void read_some(Wakeup::Until until, Clock::time_point deadline, const std::stop_token& stop) {
        if (stop.stop_requested()) {
            throw Cancelled{"stopped while waiting for " + to_string(options_.database), {.may_have_arrived = true}};
        }
        if (Clock::now() >= deadline) {
            throw Timeout{fmt::format("{} did not answer for table {} within query_timeout ({} s)",
                                      to_string(options_.database), in_quotes(options_.table_name),
                                      std::chrono::duration<double>{options_.query_timeout}.count()),
                          outcome_unknown};
        }
        if (stopped_.wait(deadline, PQsocket(session()), until) == Wakeup::Cause::socket) {
            consume_input();
        }
    }

    void consume_input() {
        if (PQconsumeInput(session()) == 0) {
            throw_lost();
        }
    }

    // Symfony's trigger announces our own claims too.
    void collect_notifications() {
        while (const std::unique_ptr<PGnotify, void (*)(void*)> notice{PQnotifies(session()), PQfreemem}) {
            notified_ =
                notified_ || (notice->be_pid != PQbackendPID(session()) && notice->extra == options_.queue_name);
        }
    }

    [[noreturn]] void throw_lost() {
        in_step_ = false;
        throw ConnectionError{
            fmt::format("lost the connection to {}: {}", to_string(options_.database), last_error(session())),
            ConnectStage::established, outcome_unknown};
    }

    [[noreturn]] void throw_for(const PGresult* failure) {
        const char* const code = PQresultErrorField(failure, PG_DIAG_SQLSTATE);
        const char* const words = PQresultErrorField(failure, PG_DIAG_MESSAGE_PRIMARY);
        if (code == nullptr || words == nullptr || PQstatus(session()) != CONNECTION_OK) {
            throw_lost();
        }
        if (std::string_view{code} == "42P01") {
            throw MissingTable{options_, printable(words)};
        }
        const bool transient = is_transient_sqlstate(code);
        in_step_ = !transient; // a new connection may reach a better server
        throw DatabaseError{fmt::format("{} refused a statement on table {}: {} (SQLSTATE {})",
                                        to_string(options_.database), in_quotes(options_.table_name), printable(words),
                                        printable(code)),
                            {.retryable = transient}};
    }

    const Options& options_;
    Wakeup stopped_;
    Session session_;
    std::size_t rows_changed_ = 0;
    /// Every statement sent has been answered.
    bool in_step_ = true;
    bool notified_ = false;
};

} // namespace

bool is_transient_sqlstate(std::string_view sqlstate) {
    constexpr std::array<std::string_view, 7> prefixes{"08", "40", "53", "55P03", "57", "58", "25006"};
    return std::ranges::any_of(prefixes, [sqlstate](std::string_view prefix) { return sqlstate.starts_with(prefix); });
}

std::unique_ptr<Connection> connect_postgres(const Options& options, const std::stop_token& stop) {
    return std::make_unique<Postgres>(options, stop);
}

} // namespace consoomer::sql::detail
